"""Results that are slow to compute and safe to lose, kept on disk up to a size limit."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from diskcache import Cache, JSONDisk

from analyzers.errors import AnalyzerError
from analyzers.files import cache_dir, sha256_of, writing_to_cache
from harness.errors import BadInput

# The entries that were stored longest ago make room for new ones.
MAX_BYTES = 2 * 10**9
_QUICK_TO_HASH_BYTES = 1 << 20


@lru_cache(1)
def _opened(folder: Path) -> Cache:
    """Kept open, since opening it takes many times as long as a look-up."""
    return Cache(folder, disk=JSONDisk, size_limit=MAX_BYTES)


@contextmanager
def open_cache() -> Iterator[Cache]:
    """A mapping whose keys and values are JSON. Several commands can use it at once."""
    folder = cache_dir() / "computed"
    try:
        with writing_to_cache():
            cache = _opened(folder)
        yield cache
    except sqlite3.Error as error:
        raise BadInput(f"can't use the cache ({error}); delete {folder}, or set REPLAY_CACHE") from error


def remembered(key: Sequence[object], compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as JSON. A replay needs no cache, so one that can't be used only costs time."""
    unusable = (BadInput, AnalyzerError, OSError)
    with suppress(*unusable), open_cache() as cache:
        if (found := cache.get(key)) is not None:
            return found
    found = compute()
    with suppress(*unusable), open_cache() as cache:
        cache[key] = found
    return found


def recording_hash(path: Path) -> str:
    """SHA-256 of a recording. A long one is read again only if the file system says that it changed."""
    try:
        stat = path.stat()
        if stat.st_size <= _QUICK_TO_HASH_BYTES:
            return sha256_of(path)
        key = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        return remembered(key, lambda: sha256_of(path))
    except OSError as error:
        raise BadInput(f"can't read the recording {str(path)!r}: {error.strerror}") from error
