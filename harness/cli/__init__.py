"""The `replay` command line, and the flags that mean the same in every command.

Modules here import little until a command runs, to keep `--help` quick.
"""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from harness.options import By

# Marks an options dataclass whose fields become flags.
FLATTENED = Parameter(name="*")

Json = Annotated[bool, Parameter(help="Print JSON instead of a table.", show_default=False)]

Slices = Annotated[tuple[By, ...], Parameter(help="Also measure slices of the silences. Repeatable.")]

Tags = Annotated[Sequence[str], Parameter(help="Take only the silences that have this tag. Repeatable.")]

Require = Annotated[
    Sequence[str],
    Parameter(
        help="Exit 1 unless a metric of the JSON keeps to a limit, such as 'split_rate<=10%'. "
        "The baseline is checked only when it is alone. Repeatable."
    ),
]
