"""Results for each silence, kept under a hash of everything that they depend on."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from analyzers.files import cache_dir, sha256_of, write_atomically, writing_to_cache
from harness.base.pool import Task, core_count, local_pool
from harness.base.progress import Progress
from harness.base.software import software
from scenarios.silence import Silence

_QUICK_TO_HASH_BYTES = 1 << 20


def for_each_silence(
    work: Callable[[Silence], Any],
    depends_on: Sequence[object],
    silences: Sequence[Silence],
    *,
    stage: str,
    jobs: int | None,
    progress: Progress,
) -> list[Any]:
    """The JSON that `work` gives for each silence. What is not cached is computed in worker processes.

    Each result is a file of its own, written whole: an interrupted run resumes, and runs can overlap.
    """
    shared = [software(), *depends_on]
    recordings = {path: recording_hash(path) for path in {silence.audio for silence in silences}}
    folder = cache_dir() / "scores"
    entries = [_entry(folder, [shared, recordings[each.audio], _labels(each)]) for each in silences]
    results = [_read(entry) for entry in entries]
    if missing := [index for index, result in enumerate(results) if result is None]:
        advance = progress(stage, len(missing))
        tasks = (Task(partial(work, silences[index]), f"silence {silences[index].id}") for index in missing)
        with local_pool(min(jobs or core_count(), len(missing))) as pool:
            for index, result in zip(missing, pool.in_order(tasks), strict=True):
                results[index] = _write(entries[index], result)
                advance()
    return results


def recording_hash(path: Path) -> str:
    """SHA-256 of a recording. A long one is read again only if the file system says that it changed."""
    stat = path.stat()
    if stat.st_size <= _QUICK_TO_HASH_BYTES:
        return sha256_of(path)
    identity = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    entry = _entry(cache_dir() / "scores", identity)
    return _read(entry) or _write(entry, sha256_of(path))


def _labels(silence: Silence) -> list[object]:
    """Those that shape the window. The id seeds its room tone."""
    return [silence.id, silence.t, silence.label, silence.gap_s, silence.b_onset_s, silence.channel]


def _entry(folder: Path, key: object) -> Path:
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    return folder / digest[:2] / f"{digest[2:]}.json"


def _read(entry: Path) -> Any:
    try:
        return json.loads(entry.read_bytes())
    except (OSError, ValueError):
        return None


def _write(entry: Path, result: Any) -> Any:
    with writing_to_cache():
        write_atomically(entry, json.dumps(result).encode())
    return result
