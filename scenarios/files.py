"""Writing a file or folder whole or not at all, and naming one file in another."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A hidden path to write a file or folder at, which becomes `path` in one step if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name[:40]}.", suffix=".partial") as scratch:
        draft = Path(scratch, path.name)
        yield draft
        draft.replace(path)


def remove_drafts(path: Path) -> None:
    """Those that killed writers left. Only for a caller that knows itself to be the one writer."""
    for scratch in path.parent.glob(f".{glob.escape(path.name[:40])}.*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)


def relative_to(file: Path, named: Path) -> str:
    """The path that `file` should hold for `named`, so that both can move together, or to another system."""
    located = named.parent.resolve() / named.name
    try:
        return Path(os.path.relpath(located, file.parent.resolve())).as_posix()
    except ValueError:  # on another of Windows' drives
        return located.as_posix()
