"""Fills runs with the silences that they still lack."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from harness.events import Event, labelled
from harness.plan.configurations import Configuration
from harness.running.cost import measure_cost, warm_up
from harness.running.pool import Pool, Task, core_count, local_pool
from harness.running.work import replay_fast, replay_overlapped
from harness.store.writer import RunWriter
from scenarios.silence import Silence

Job = tuple[Configuration, RunWriter]
Advance = Callable[[], None]

# A frame this late (99th percentile) is about to be overtaken by the next.
LATE_MS = 15.0
_MOST_OVERLAP = 6
_PACED_PER_CORE = 3
_PACED_STAGGER_S = 0.317
# For a worker to start and load models, or for one silence to play, on a busy machine.
_PATIENCE_S = 45.0


def run_fast_clock(jobs: Sequence[Job], silences: Sequence[Silence], pool: Pool, advance: Advance) -> None:
    """Saved in manifest order, so that the log is the same whatever the number of workers."""
    planned: deque[tuple[int, list[RunWriter]]] = deque()

    def tasks() -> Iterator[Task[list[list[Event]]]]:
        for index, silence in enumerate(silences):
            if lacking := [job for job in jobs if index not in job[1].done]:
                configurations = [configuration for configuration, _ in lacking]
                planned.append((index, [writer for _, writer in lacking]))
                about = _about(configurations, [silence])
                yield Task(
                    partial(replay_fast, configurations, silence), about, _PATIENCE_S + 5 * len(lacking)
                )

    for logs in pool.in_order(tasks()):
        index, writers = planned.popleft()
        for writer, events in zip(writers, logs, strict=True):
            writer.append(labelled(index, silences[index], events))
            advance()


def run_real_clock(job: Job, silences: Sequence[Silence], pool: Pool, advance: Advance) -> None:
    """Overlaps silences in each worker. One whose frames ran late is played again with less beside it."""
    configuration, writer = job
    waiting = deque(index for index in range(len(silences)) if index not in writer.done)
    overlap = _MOST_OVERLAP // 2
    while waiting:
        wave = [waiting.popleft() for _ in range(min(len(waiting), overlap * pool.size))]
        shares = [wave[worker :: pool.size] for worker in range(min(pool.size, len(wave)))]
        started = []
        for share in shares:
            chosen = [silences[index] for index in share]
            work = partial(replay_overlapped, configuration, chosen)
            started.append(pool.submit(Task(work, _about([configuration], chosen), _patience(configuration))))
        on_time = True
        for share, result in zip(shares, started, strict=True):
            for index, events in zip(share, result(), strict=True):
                late = events[-1]["late_ms_p99"] > LATE_MS
                on_time = on_time and not late
                if late and len(share) > 1:
                    waiting.appendleft(index)
                else:
                    writer.append(labelled(index, silences[index], events))
                    advance()
        overlap = min(overlap + 1, _MOST_OVERLAP) if on_time else max(1, overlap // 2)


def run_paced(jobs: Sequence[Job], chosen: dict[int, Silence], advance: Advance) -> None:
    """Measures each configuration in a process of its own, side by side, once all have started up."""
    silences = list(chosen.values())
    at_once = _PACED_PER_CORE * core_count()
    for first in range(0, len(jobs), at_once):
        batch = jobs[first : first + at_once]
        with ExitStack() as stack:
            pools = [stack.enter_context(local_pool(1)) for _ in batch]
            warming = [
                pool.submit(
                    Task(partial(warm_up, each, silences[0]), _about([each], silences[:1]), 2 * _PATIENCE_S)
                )
                for pool, (each, _) in zip(pools, batch, strict=True)
            ]
            for warmed in warming:
                warmed()
            measuring = []
            for position, (pool, (each, _)) in enumerate(zip(pools, batch, strict=True)):
                work = partial(measure_cost, each, silences, position * _PACED_STAGGER_S)
                measuring.append(
                    pool.submit(Task(work, _about([each], silences), _patience(each, len(silences))))
                )
            for (configuration, writer), result in zip(batch, measuring, strict=True):
                cost, logs = result()
                paced = {
                    index: labelled(index, chosen[index], log)
                    for index, log in zip(chosen, logs, strict=True)
                }
                for index in paced.keys() - writer.done if configuration.clock == "real" else ():
                    writer.append(paced[index])
                writer.save_cost(cost, paced.values())
                advance()


def _patience(configuration: Configuration, silences: int = 1) -> float:
    return _PATIENCE_S + silences * (15 + configuration.after_s + configuration.llm_latency)


def _about(configurations: Sequence[Configuration], silences: Sequence[Silence]) -> str:
    names = " or ".join(configuration.name for configuration in configurations)
    return f"{names} on silence {' or '.join(silence.id for silence in silences)}"
