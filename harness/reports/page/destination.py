"""Where a page may be written."""

from pathlib import Path

from harness.destinations import check_writable
from harness.errors import BadInput

_SIGNATURE = b'<meta name="generator" content="turn-replay'


def check_destination(path: Path) -> None:
    """An earlier report may be replaced, and no other file."""
    if path.exists() and not _is_report(path):
        raise BadInput(f"{path} exists and is not a report; give --out another file name")
    check_writable(path)


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
