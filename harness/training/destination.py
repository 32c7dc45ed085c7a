"""Writing a file or folder whole, and never over another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.errors import BadInput


def check_new(out: Path) -> None:
    if os.path.lexists(out):
        raise BadInput(f"{out} already exists; remove it or give another --out")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"can't write {out}, as {folder} is not a writable folder; give another --out")


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `out` if the block ends well."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".", suffix=".partial") as scratch:
        draft = Path(scratch, out.name)
        yield draft
        check_new(out)
        draft.rename(out)
