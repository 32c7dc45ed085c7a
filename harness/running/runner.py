"""Fills runs with the silences that they still lack."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from harness.events import Event, labelled
from harness.plan.configurations import Configuration
from harness.running.fresh import in_fresh_processes
from harness.running.pool import Pool, Task
from harness.running.work import PATIENCE_S, about, replay_fast, replay_measured, replay_overlapped
from harness.store.writer import RunWriter
from scenarios.silence import Silence
from scenarios.window import BEFORE_S

Job = tuple[Configuration, RunWriter]
Advance = Callable[[], None]

# A frame this late (99th percentile) is about to be overtaken by the next.
LATE_MS = 15.0
_MOST_OVERLAP = 6


def run_fast_clock(jobs: Sequence[Job], silences: Sequence[Silence], pool: Pool, advance: Advance) -> None:
    """Saved in manifest order, so that the log is the same whatever the number of workers."""
    planned: deque[tuple[int, list[RunWriter]]] = deque()

    def tasks() -> Iterator[Task[list[list[Event]]]]:
        for index, silence in enumerate(silences):
            if lacking := [job for job in jobs if index not in job[1].done]:
                configurations = [configuration for configuration, _ in lacking]
                planned.append((index, [writer for _, writer in lacking]))
                work = partial(replay_fast, configurations, silence)
                yield Task(work, about(configurations, [silence]), PATIENCE_S + 5 * len(lacking))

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
            started.append(
                pool.submit(
                    Task(work, about([configuration], chosen), PATIENCE_S + _longest_replay_s(configuration))
                )
            )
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
    """Measures cost. On the real clock those replays count as outcomes too."""
    configurations = [configuration for configuration, _ in jobs]
    step_s = len(chosen) * max(map(_longest_replay_s, configurations))
    results = in_fresh_processes(configurations, list(chosen.values()), [replay_measured], step_s)
    for (configuration, writer), (_, (cost, logs)) in zip(jobs, results, strict=True):
        paced = {index: labelled(index, chosen[index], log) for index, log in zip(chosen, logs, strict=True)}
        if configuration.clock == "real":
            for index in paced.keys() - writer.done:
                writer.append(paced[index])
        writer.save_cost(cost, paced.values())
        advance()


def _longest_replay_s(configuration: Configuration) -> float:
    return BEFORE_S + configuration.after_s + configuration.llm_latency + 5
