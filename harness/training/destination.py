"""Writing a file or folder whole, and never over another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.destinations import check_writable, writing_to
from harness.errors import BadInput


def check_new(out: Path) -> None:
    if os.path.lexists(out):
        raise BadInput(f"{out} already exists; remove it or give another --out")
    check_writable(out)


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `out` if the block ends well."""
    with writing_to(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out.parent, prefix=".", suffix=".partial") as scratch:
            draft = Path(scratch, out.name)
            yield draft
            check_new(out)
            draft.rename(out)
