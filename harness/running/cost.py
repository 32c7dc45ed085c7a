"""The one measurement of cost: clips played in real time, in a fresh process. A replay's paced pass and
`replay profile` both use it. This is the side that starts the processes; `meter` runs inside them.
"""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import TypedDict, TypeVar

import psutil

from harness.base.pool import Pool, Task, core_count, local_pool
from harness.pipeline.clip import Blocks, Clip
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration
from harness.running.worker import PATIENCE_S, blamed_on, load_pipecat

Result = TypeVar("Result")

CAN_PIN = hasattr(psutil.Process, "cpu_affinity")
# A paced call takes a few per cent of a core.
_PER_CORE = 3
# So that processes playing the same audio don't decide at the same moment.
_STAGGER_S = 0.107


class Milliseconds(TypedDict):
    p50: float | None
    p99: float | None
    max: float | None


class Breakdown(TypedDict):
    """The figures that only a profile shows; see docs/reference/profiling.md. Shares are of one core."""

    detector_share: float
    stage_share: dict[str, float]
    frame_ms: Milliseconds
    late_ms: Milliseconds
    decision_delay_ms: Milliseconds
    queue_ms: Milliseconds
    inference_ms: Milliseconds
    decisions: int
    load_s: float
    blas_threads: int | None


class Trial(Breakdown):
    """What one process's calls cost."""

    core_share: float
    rss_mb: float
    rss_added_mb: float
    frame_ms_p99: float | None
    late_ms_p99: float | None
    stale_decisions: int


@dataclass(frozen=True)
class Bench:
    """One process's work: a call for each clip, all at once. `about` names it in errors.

    `later` are clips for a step that follows the trial.
    """

    configuration: Configuration
    clips: Sequence[Clip]
    about: str
    later: Sequence[Clip] = ()


class Batch:
    """Fresh processes side by side. None starts a step until all have finished the one before, so that
    one's start-up never disturbs another's measurement.
    """

    def __init__(self, benches: Sequence[Bench], pools: Sequence[Pool]) -> None:
        self._processes = list(zip(benches, pools, strict=True))
        self._warming_up = self._start(_warm_up, PATIENCE_S, stagger_s=0)

    @property
    def import_s(self) -> list[float]:
        return [result() for result in self._warming_up]

    def trials(self) -> list[tuple[Trial, list[Blocks]]]:
        """Each process's figures, and the blocks of each of its calls."""
        # An overloaded trial runs long, and stock loads a model for each call.
        longest_s = max(4 * bench.clips[0].duration_s + len(bench.clips) for bench, _ in self._processes)
        return self.run(_trial, longest_s + max(bench.configuration.llm.high for bench, _ in self._processes))

    def run(self, step: Callable[[Bench], Result], longest_s: float) -> list[Result]:
        for warmed_up in self._warming_up:
            warmed_up()
        return [result() for result in self._start(step, PATIENCE_S + longest_s, _STAGGER_S)]

    def _start(
        self, step: Callable[[Bench], Result], timeout_s: float, stagger_s: float
    ) -> list[Callable[[], Result]]:
        return [
            pool.submit(Task(partial(_take_step, step, bench, position * stagger_s), bench.about, timeout_s))
            for position, (bench, pool) in enumerate(self._processes)
        ]


@contextmanager
def fresh_processes(benches: Iterable[Bench], *, alone: bool = False) -> Iterator[Iterator[Batch]]:
    """A process for each bench, a few at a time or each `alone` on the machine.

    The first batch starts up at once, and each later one when it is asked for.
    """
    waiting, size = iter(benches), 1 if alone else _PER_CORE * core_count()
    with ExitStack() as running:

        def batches() -> Iterator[Batch]:
            while batch := list(islice(waiting, size)):
                yield Batch(batch, [running.enter_context(local_pool(1)) for _ in batch])
                running.close()

        later = batches()
        yield chain(list(islice(later, 1)), later)


# The rest runs in the fresh processes.


def _take_step(step: Callable[[Bench], Result], bench: Bench, delay_s: float) -> Result:
    time.sleep(delay_s)
    with blamed_on(bench.about):
        return step(bench)


def _warm_up(bench: Bench) -> float:
    """Run the pipeline once with no model, so that what is added later is the analyzer's and filter's."""
    if len(bench.clips) > 1 and CAN_PIN:
        # Threads that start later inherit this.
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    began = time.perf_counter()
    load_pipecat()
    import_s = time.perf_counter() - began
    from harness.pipeline.call import Call
    from harness.pipeline.fast_clock import run_fast
    from harness.pipeline.patches import only_the_vad, reusing_sessions

    plain = replace(bench.configuration, analyzer=Timer("timer", 1.0), audio_filter=None, clock="fast")
    clip = bench.clips[0]
    with reusing_sessions(only_the_vad):
        run_fast(Call(plain, Clip(clip.frames[:700], clip.sample_rate)).replay())
    gc.collect()
    return import_s


def _trial(bench: Bench) -> tuple[Trial, list[Blocks]]:
    from harness.running.meter import play_metered

    return play_metered(replace(bench.configuration, clock="real"), bench.clips)
