"""Where a page may be written."""

import os
from pathlib import Path

from harness.errors import BadInput

_SIGNATURE = b'<meta name="generator" content="turn-replay'


def check_destination(path: Path) -> None:
    """An earlier report may be replaced, and no other file."""
    if path.exists() and not _is_report(path):
        raise BadInput(f"{path} exists and is not a report; give --out another file name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"can't write to {folder}; choose another --out")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
