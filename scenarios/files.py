"""Writing a file or folder whole or not at all, and naming one file in another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A hidden path to write a file or folder at, which becomes `path` in one step if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".", suffix=".partial") as scratch:
        draft = Path(scratch, path.name)
        yield draft
        draft.replace(path)


def relative_to(file: Path, named: Path) -> str:
    """The path that `file` should hold for `named`, so that both can move together, or to another system."""
    located = named.parent.resolve() / named.name
    try:
        return Path(os.path.relpath(located, file.parent.resolve())).as_posix()
    except ValueError:  # on another of Windows' drives
        return located.as_posix()
