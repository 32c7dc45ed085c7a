"""Slow work on silences, done in worker processes and kept under a hash of all that it depends on."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from harness.base.cache import open_cache, recording_hash
from harness.base.pool import Task, core_count, local_pool
from harness.base.progress import Progress, no_progress
from harness.base.software import software, source_hash
from scenarios.silence import Silence

Json = TypeVar("Json")


@dataclass(frozen=True)
class Workers:
    """How many processes to use, by default one for each core, and whom to tell of progress."""

    jobs: int | None = None
    progress: Progress = no_progress

    def cached(
        self,
        stage: str,
        depends_on: Sequence[object],
        parts: Sequence[tuple[Sequence[Silence], Callable[[], Json]]],
    ) -> list[Json]:
        """The result of each part's work on its silences.

        Each is stored as it arrives, so a command that is killed resumes, and two can run at once.
        """
        shared = [software(), source_hash("harness/evaluating"), *depends_on]
        hash_of = cache(recording_hash)

        def key(silences: Sequence[Silence]) -> str:
            heard = [replace(each, audio=Path(hash_of(each.audio)), group="", tags=()) for each in silences]
            return hashlib.sha256(repr([shared, heard]).encode()).hexdigest()

        keys = [key(silences) for silences, _ in parts]
        with open_cache() as stored:
            results = [stored.get(each) for each in keys]
            if missing := [index for index, result in enumerate(results) if result is None]:
                advance = self.progress(stage, len(missing))
                tasks = (Task(parts[index][1], f"silence {parts[index][0][0].id}") for index in missing)
                with local_pool(min(self.jobs or core_count(), len(missing))) as pool:
                    for index, result in zip(missing, pool.in_order(tasks), strict=True):
                        results[index] = stored[keys[index]] = result
                        advance()
        return results

    def each_silence(
        self,
        stage: str,
        depends_on: Sequence[object],
        work: Callable[[Silence], Json],
        silences: Sequence[Silence],
    ) -> list[Json]:
        return self.cached(stage, depends_on, [([each], partial(work, each)) for each in silences])


def conversation_marks(silences: Sequence[Silence]) -> list[str]:
    """What a rule file or a model card knows each silence's recording by, under any name."""
    hash_of = cache(recording_hash)
    return [hash_of(silence.audio)[:16] for silence in silences]
