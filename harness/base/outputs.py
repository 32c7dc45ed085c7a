"""What every `--out` needs: to be writable before work starts, and to lose nothing that was there."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from harness.errors import BadInput, RunFailed
from scenarios import files


def check_output(
    path: Path, kind: str = "", *, suffix: str = "", recognise: Callable[[Path], object] | None = None
) -> None:
    """Refuse unless the path can be written, with any folders that it lacks.

    Args:
        path: The file or folder to be written.
        kind: What it will be, such as "a rule file".
        suffix: The ending that its name must have.
        recognise: Whether what is there is an earlier one of that kind, and so may be replaced; a
            ValueError means that it is not. Without this, nothing may be replaced.
    """
    if suffix and path.suffix.lower() != suffix:
        raise BadInput(f"--out {path} must name a {suffix} file, as {kind} is")
    if os.path.lexists(path):
        if recognise is None:
            raise BadInput(f"{path} already exists; remove it or give another --out")
        if not _is_recognised(path, recognise):
            raise BadInput(f"{path} exists and is not {kind}; give another --out")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"can't write in {folder}, which is not a writable folder; give another --out")


def write_output(path: Path, content: bytes, *, keep_earlier: bool = False) -> Path | None:
    """Write the file in one step. Returns where other content that it held was kept: `rule.1.json`, say."""
    kept = None
    if keep_earlier and path.exists() and (earlier := path.read_bytes()) != content:
        names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        write_output(kept, earlier)
    with writing_to(path), files.drafted(path) as draft:
        draft.write_bytes(content)
    return kept


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A hidden path to write a new file or folder at. It never replaces one that appears meanwhile."""
    with writing_to(path), files.drafted(path) as draft:
        yield draft
        check_output(path)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Explains a write that fails once work has started, as on a full disk."""
    try:
        yield
    except OSError as error:
        # Windows won't replace a file that another program has open.
        fix = "close it or make it writable" if isinstance(error, PermissionError) else "make room"
        raise RunFailed(f"can't write to {path} ({error.strerror}); {fix}, and try again") from error


def _is_recognised(path: Path, recognise: Callable[[Path], object]) -> bool:
    with suppress(ValueError, OSError):
        return bool(recognise(path))
    return False
