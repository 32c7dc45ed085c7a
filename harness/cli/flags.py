"""Flags that mean the same in every command."""

from typing import Annotated

from cyclopts import Parameter

# Marks an options dataclass whose fields become flags.
FLATTENED = Parameter(name="*")

Json = Annotated[bool, Parameter(help="Print JSON instead of a table.", show_default=False)]
