"""The main job, from options to finished runs."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness.base.cache import recording_hash
from harness.base.events import Event, labelled
from harness.base.pool import Pool, Task, local_pool
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.options import ReplayOptions
from harness.pipeline.clip import load_clip
from harness.plan.grid import Configuration
from harness.running.cost import Batch, Bench, fresh_processes
from harness.running.prepare import prepare_configurations
from harness.running.worker import PATIENCE_S, about, replay_fast, replay_overlapped
from harness.sources.fetch import fetch_set
from harness.store.read import Run
from harness.store.record import Cost, SetRecord
from harness.store.write import RunWriter, new_record, open_run
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence
from scenarios.window import BEFORE_S

Advance = Callable[[], None]

# A frame this late (99th percentile) is about to be overtaken by the next.
LATE_MS = 15.0
_MOST_OVERLAP = 6


class Job(NamedTuple):
    configuration: Configuration
    writer: RunWriter


def run_replay(
    options: ReplayOptions,
    progress: Progress = no_progress,
    on_outcomes: Callable[[list[Run]], None] | None = None,
) -> list[Run]:
    """Check everything, replay what is not saved yet, and return the runs, the baseline first.

    If cost is still to be measured once the outcomes exist, `on_outcomes` is given the runs without it.
    """
    configurations = prepare_configurations(options, options.clock, options.cpu_scale)
    found = fetch_set(options.scenarios, options.limit, progress)
    silences = found.silences
    paced = _paced_positions(found, options.paced)
    scenarios = SetRecord(
        name=found.name,
        synthetic=found.synthetic,
        silences=len(silences),
        hash=found.fingerprint(recording_hash),
    )
    records = [
        new_record(each.name, each.analyzer.model_name, each.describe() | {"paced": len(paced)}, scenarios)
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
        jobs = [
            Job(
                each,
                stack.enter_context(open_run(out, record, reuse_finished=each.analyzer.is_fully_described)),
            )
            for each, record in zip(configurations, records, strict=True)
        ]
        real, fast = ([job for job in jobs if job.configuration.clock == each] for each in ("real", "fast"))
        unmeasured = [job for job in jobs if job.writer.needs_cost]

        if advance := _stage(progress, "Replaying in real time", real):
            with local_pool(options.jobs) as pool:
                for job in real:
                    _run_real_clock(job, silences, pool, advance)
        # These start up beside the fast clock, which a busy machine doesn't disturb.
        benches = [
            Bench(each, [load_clip(silences[index], each)], about([each], [silences[index]]))
            for (each, _), index in product(unmeasured, paced)
        ]
        batches = stack.enter_context(fresh_processes(benches))
        if advance := _stage(progress, "Replaying", fast):
            with nullcontext(cluster) if cluster else local_pool(options.jobs) as pool:
                _run_fast_clock(fast, silences, pool, advance)
        if unmeasured:
            if on_outcomes:
                on_outcomes([_without_cost(job.writer) for job in jobs])
            advance = progress(f"Measuring cost in real time ({len(paced)} silences)", len(unmeasured))
            _run_paced(unmeasured, {index: silences[index] for index in paced}, batches, advance)
        return [job.writer.finish() for job in jobs]


def _stage(progress: Progress, name: str, jobs: Sequence[Job]) -> Advance | None:
    """None if the jobs lack nothing."""
    saved = sum(len(job.writer.done) for job in jobs)
    lacking = sum(job.writer.record.scenarios.silences for job in jobs) - saved
    return progress(f"{name} (resumed after {saved} saved)" if saved else name, lacking) if lacking else None


def _run_fast_clock(jobs: Sequence[Job], silences: Sequence[Silence], pool: Pool, advance: Advance) -> None:
    """Saved in manifest order, so that the log is the same whatever the number of workers."""
    planned: deque[tuple[int, list[Job]]] = deque()

    def tasks() -> Iterator[Task[list[list[Event]]]]:
        for index, silence in enumerate(silences):
            if lacking := [job for job in jobs if index not in job.writer.done]:
                planned.append((index, lacking))
                configurations = [job.configuration for job in lacking]
                work = partial(replay_fast, configurations, silence)
                yield Task(work, about(configurations, [silence]), PATIENCE_S + 5 * len(lacking))

    for logs in pool.in_order(tasks()):
        index, lacking = planned.popleft()
        for job, events in zip(lacking, logs, strict=True):
            job.writer.append(labelled(index, silences[index], events))
            advance()


def _run_real_clock(job: Job, silences: Sequence[Silence], pool: Pool, advance: Advance) -> None:
    """Overlaps silences in each worker. One whose frames ran late is played again with less beside it."""
    configuration, writer = job
    waiting = deque(index for index in range(len(silences)) if index not in writer.done)
    timeout_s = PATIENCE_S + BEFORE_S + configuration.after_s + configuration.llm.high
    overlap = _MOST_OVERLAP // 2

    def task(share: list[int]) -> Task[list[list[Event]]]:
        chosen = [silences[index] for index in share]
        return Task(
            partial(replay_overlapped, configuration, chosen), about([configuration], chosen), timeout_s
        )

    while waiting:
        wave = [waiting.popleft() for _ in range(min(len(waiting), overlap * pool.size))]
        shares = [wave[worker :: pool.size] for worker in range(min(pool.size, len(wave)))]
        on_time = True
        for share, logs in zip(shares, pool.in_order(map(task, shares)), strict=True):
            for index, events in zip(share, logs, strict=True):
                late = events[-1]["event"] == "end" and events[-1]["late_ms_p99"] > LATE_MS
                on_time = on_time and not late
                if late and len(share) > 1:
                    waiting.appendleft(index)
                else:
                    writer.append(labelled(index, silences[index], events))
                    advance()
        overlap = min(overlap + 1, _MOST_OVERLAP) if on_time else max(1, overlap // 2)


def _paced_positions(found: ScenarioSet, count: int) -> list[int]:
    chosen = {silence.id for silence in found.limited(count).silences} if count else set()
    return [index for index, silence in enumerate(found.silences) if silence.id in chosen]


def _without_cost(writer: RunWriter) -> Run:
    settings = writer.record.settings | ({"paced": 0} if writer.needs_cost else {})
    return Run(
        writer.folder, writer.record.model_copy(update={"settings": settings}), settings["llm_latency"]
    )


def _run_paced(
    jobs: Sequence[Job], chosen: dict[int, Silence], batches: Iterator[Batch], advance: Advance
) -> None:
    """A short profile: each silence is one repeat, and each figure the median of them."""
    measured = (each for batch in batches for each in batch.trials())
    for job in jobs:
        trials, logs = zip(*(next(measured) for _ in chosen), strict=True)
        cost = Cost(**{name: median(trial[name] or 0 for trial in trials) for name in Cost.model_fields})
        job.writer.save_cost(
            cost, [labelled(index, chosen[index], log) for index, [log] in zip(chosen, logs, strict=True)]
        )
        advance()
