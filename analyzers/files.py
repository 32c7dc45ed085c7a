"""The cache folder, and writing and hashing files safely."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from analyzers.errors import AnalyzerError

Result = TypeVar("Result")


def cache_dir() -> Path:
    """Where downloads and derived files are kept. `REPLAY_CACHE` moves it."""
    from platformdirs import user_cache_path  # here, since a packed detector has no cache

    return Path(os.environ.get("REPLAY_CACHE") or user_cache_path("turn-replay")).expanduser().absolute()


@contextmanager
def writing_to_cache() -> Iterator[None]:
    """Explains a cache that is full or can't be written."""
    try:
        yield
    except OSError as error:
        raise AnalyzerError(
            f"can't write to {cache_dir()} ({error.strerror}); set REPLAY_CACHE to another folder"
        ) from error


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def until_file_changes(read: Callable[[Path], Result]) -> Callable[[Path], Result]:
    """Remembers what a function made of a file, so that a bot's later calls read nothing."""
    remembered = lru_cache(maxsize=256)(lambda path, *stamp: read(path))

    @wraps(read)
    def reading(path: Path) -> Result:
        stat = path.stat()
        return remembered(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    return reading


@until_file_changes
def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


@until_file_changes
def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
