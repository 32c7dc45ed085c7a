"""The cache folder, and writing and hashing files safely."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from analyzers.errors import AnalyzerError


def cache_dir() -> Path:
    """Where downloads and derived files are kept. `REPLAY_CACHE` moves it."""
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


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
