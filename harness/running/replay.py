"""The main job, from options to finished runs."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

from harness.base.checks import check_jobs, check_range
from harness.base.events import Event, labelled
from harness.base.pool import Pool, Task, local_pool
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.options import ReplayOptions
from harness.plan.grid import Configuration, plan_configurations
from harness.running.worker import (
    PATIENCE_S,
    about,
    in_fresh_processes,
    replay_fast,
    replay_measured,
    replay_overlapped,
)
from harness.sources.lookup import find_set
from harness.store.read import Run
from harness.store.record import SetRecord
from harness.store.write import RunWriter, new_record, open_run
from scenarios.sets import ScenarioSet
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


def run_replay(options: ReplayOptions, progress: Progress = no_progress) -> list[Run]:
    """Check everything, replay what is not saved yet, and return the runs, the baseline first."""
    check_range("--paced", options.paced, 0, 1000)
    check_jobs(options.jobs)
    configurations = plan_configurations(options, options.clock, options.cpu_scale)
    found = find_set(options.scenarios, options.limit)
    silences = found.silences
    paced = _paced_positions(found, options.paced)
    scenarios = SetRecord(
        name=found.name, synthetic=found.synthetic, silences=len(silences), hash=found.fingerprint()
    )
    records = [
        new_record(each.name, each.detector.model_name, each.describe() | {"paced": len(paced)}, scenarios)
        for each in configurations
    ]

    out = Path(options.out).expanduser()
    with ExitStack() as stack:
        cluster = None
        if options.cluster:
            from harness.running.cluster import cluster_pool

            sent = [each for each in configurations if each.clock == "fast"]
            if not sent:
                raise BadInput("--cluster runs only the fast clock; leave it out, or give --clock fast")
            cluster = stack.enter_context(cluster_pool(options.cluster, sent, silences))
            for record in records:
                record.machine["cluster"] = {"workers": cluster.size, "cpus": cluster.cpus}
        writers = [
            stack.enter_context(open_run(out, record, reuse_finished=each.detector.is_fully_described))
            for each, record in zip(configurations, records, strict=True)
        ]
        jobs: list[Job] = list(zip(configurations, writers, strict=True))
        fast = [job for job in jobs if job[0].clock == "fast"]
        real = [job for job in jobs if job[0].clock == "real"]

        if lacking := _lacking(fast):
            with nullcontext(cluster) if cluster else local_pool(options.jobs) as pool:
                run_fast_clock(fast, silences, pool, progress(_stage("Replaying", fast), lacking))
        if unmeasured := [job for job in jobs if job[1].needs_cost]:
            advance = progress(f"Measuring cost in real time ({len(paced)} silences)", len(unmeasured))
            run_paced(unmeasured, {index: silences[index] for index in paced}, advance)
        if lacking := _lacking(real):
            advance = progress(_stage("Replaying in real time", real), lacking)
            with local_pool(options.jobs) as pool:
                for job in real:
                    run_real_clock(job, silences, pool, advance)
        return [writer.finish() for writer in writers]


def _paced_positions(found: ScenarioSet, count: int) -> list[int]:
    chosen = {silence.id for silence in found.limited(count).silences} if count else set()
    return [index for index, silence in enumerate(found.silences) if silence.id in chosen]


def _lacking(jobs: list[Job]) -> int:
    return sum(writer.record.scenarios.silences - len(writer.done) for _, writer in jobs)


def _stage(name: str, jobs: list[Job]) -> str:
    saved = sum(len(writer.done) for _, writer in jobs)
    return f"{name} (resumed after {saved} saved)" if saved else name
