"""What every `--out` needs: to be writable before work starts, and to lose nothing that was there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from analyzers.files import write_atomically
from harness.errors import BadInput, RunFailed


def check_writable(path: Path) -> None:
    """Refuse unless the path can be made, with any folders that it lacks."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"can't write in {folder}, which is not a writable folder; give another --out")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Explains a write that fails once work has started, as on a full disk."""
    try:
        yield
    except OSError as error:
        raise RunFailed(
            f"can't write to {path} ({error.strerror}); make room, and run the same command again"
        ) from error


def replace_keeping_earlier(path: Path, content: bytes) -> Path | None:
    """Write the file. If it held something else, that is now in the returned one: `rule.1.json`, say."""
    kept = None
    if path.exists() and (earlier := path.read_bytes()) != content:
        names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        with writing_to(kept):
            write_atomically(kept, earlier)
    with writing_to(path):
        write_atomically(path, content)
    return kept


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
