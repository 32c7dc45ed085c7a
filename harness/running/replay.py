"""The main job, from options to finished runs."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness.base.cache import recording_hash
from harness.base.events import LATE_MS, labelled
from harness.base.pool import Pool, Task, local_pool
from harness.base.progress import Progress, no_progress, notify
from harness.options import ReplayOptions
from harness.pipeline.clip import Blocks, load_clip
from harness.plan.analyzers import Remote
from harness.plan.grid import Configuration, on_set
from harness.running.cost import Batch, Bench, fresh_processes
from harness.running.prepare import prepare_configurations, warn_of_placeholders
from harness.running.worker import PATIENCE_S, about, replay_fast, replay_overlapped
from harness.sources.fetch import fetch_set
from harness.store.read import Run
from harness.store.record import Cost, RunRecord, SetRecord
from harness.store.write import RunWriter, find_fitted_here, new_record, open_run
from scenarios.passes import Pass, plan_passes
from scenarios.sets import ScenarioSet

Advance = Callable[[], None]

_MOST_OVERLAP = 6


class Job(NamedTuple):
    configuration: Configuration
    writer: RunWriter

    def lacks(self, one_pass: Pass) -> bool:
        return not self.writer.done.issuperset(one_pass.indices)

    def save(self, one_pass: Pass, blocks: Blocks, advance: Advance, late_ms: float = math.inf) -> None:
        """Those of a pass's silences that the run lacks, unless their frames ran later than this."""
        for index, silence, events in zip(one_pass.indices, one_pass.silences, blocks, strict=True):
            end = events[-1]
            is_late = end["event"] == "end" and end.get("late_ms_p99", 0) > late_ms
            if index not in self.writer.done and not is_late:
                self.writer.append(labelled(index, silence, events))
                advance()


def run_replay(
    options: ReplayOptions,
    progress: Progress = no_progress,
    on_outcomes: Callable[[list[Run]], None] | None = None,
) -> list[Run]:
    """Check everything, replay what is not saved yet, and return the runs, the baseline first.

    If cost is still to be measured once the outcomes exist, `on_outcomes` is given the runs without it.
    """
    configurations = prepare_configurations(options, options.clock, options.cpu_scale)
    found = fetch_set(options.scenarios, options.limit, progress, options.tag)
    configurations = on_set(configurations, found, options.condition, options.isolated)
    passes = plan_passes(found.silences, options.isolated)
    paced = _paced_silences(found, passes, options.paced)
    warn_of_placeholders(configurations, found.silences)
    records = _new_records(configurations, found, len(paced), options)

    out = Path(options.out).expanduser()
    with ExitStack() as stack:
        cluster = None
        if options.cluster:
            from harness.running.cluster import cluster_pool

            cluster = stack.enter_context(cluster_pool(options.cluster, configurations, found.silences))
            for record in records:
                record.machine["cluster"] = {"workers": cluster.size, "cpus": cluster.cpus}
        jobs = []
        for each, record in zip(configurations, records, strict=True):
            run = open_run(out, record, reuse_finished=each.is_fully_described, fresh=options.fresh)
            jobs.append(Job(each, stack.enter_context(run)))
        real, fast = ([job for job in jobs if job.configuration.clock == each] for each in ("real", "fast"))
        unmeasured = [job for job in jobs if job.writer.needs_cost]

        if advance := _stage(progress, "Replaying in real time", real):
            if not options.clock and not any(isinstance(job.configuration.analyzer, Remote) for job in real):
                notify("If your code only computes, with no sockets or threads, --clock fast is much quicker")
            with local_pool(options.jobs) as pool:
                for job in real:
                    _run_real_clock(job, passes, pool, advance)
        # These start up beside the fast clock, which a busy machine doesn't disturb.
        benches = (_paced_bench(job.configuration, *place) for job, place in product(unmeasured, paced))
        batches = stack.enter_context(fresh_processes(benches))
        if advance := _stage(progress, "Replaying", fast):
            with nullcontext(cluster) if cluster else local_pool(options.jobs) as pool:
                _run_fast_clock(fast, passes, pool, advance)
        if unmeasured:
            if on_outcomes:
                on_outcomes([_without_cost(job.writer) for job in jobs])
            advance = progress(f"Measuring cost in real time ({len(paced)} silences)", len(unmeasured))
            _run_paced(unmeasured, paced, batches, advance)
        return [job.writer.finish() for job in jobs]


def _new_records(
    configurations: Sequence[Configuration], found: ScenarioSet, paced: int, options: ReplayOptions
) -> list[RunRecord]:
    scenarios = SetRecord(
        name=found.name,
        synthetic=found.synthetic,
        silences=len(found.silences),
        hash=found.fingerprint(recording_hash),
        tags=sorted({tag.lower() for tag in options.tag}),
        words=found.word_sources,
        words_hash=found.words_fingerprint(),
    )
    baseline = configurations[0].analyzer.name if options.has_baseline else None
    return [
        new_record(
            each.name,
            each.analyzer.model_name,
            each.describe() | {"paced": paced},
            scenarios,
            baseline=baseline,
            asked_as=each.analyzer.asked_as,
            fitted_here=find_fitted_here(
                each.analyzer.fitted_on, found, each.llm.mean, each.agent.stt.mean if each.agent else 0
            ),
        )
        for each in configurations
    ]


def _stage(progress: Progress, name: str, jobs: Sequence[Job]) -> Advance | None:
    """None if the jobs lack nothing."""
    saved = sum(len(job.writer.done) for job in jobs)
    lacking = sum(job.writer.record.scenarios.silences for job in jobs) - saved
    return progress(f"{name} (resumed after {saved} saved)" if saved else name, lacking) if lacking else None


def _run_fast_clock(jobs: Sequence[Job], passes: Sequence[Pass], pool: Pool, advance: Advance) -> None:
    """Saved in the order of the passes, so that the log is the same whatever the number of workers."""
    planned: deque[tuple[Pass, list[Job]]] = deque()

    def tasks() -> Iterator[Task[list[Blocks]]]:
        for one_pass in passes:
            if lacking := [job for job in jobs if job.lacks(one_pass)]:
                planned.append((one_pass, lacking))
                configurations = [job.configuration for job in lacking]
                timeout_s = PATIENCE_S + sum(each.playback.longest_s(one_pass) for each in configurations) / 2
                work = partial(replay_fast, configurations, one_pass)
                yield Task(work, about(configurations, [one_pass]), timeout_s)

    for results in pool.in_order(tasks()):
        one_pass, lacking = planned.popleft()
        for job, blocks in zip(lacking, results, strict=True):
            job.save(one_pass, blocks, advance)


def _run_real_clock(job: Job, passes: Sequence[Pass], pool: Pool, advance: Advance) -> None:
    """Overlaps passes in each worker. One whose frames ran late is played again with less beside it."""
    configuration, longest_s = job.configuration, job.configuration.playback.longest_s
    # A wave lasts as long as its longest pass, so those of like length go together.
    waiting = deque(sorted(filter(job.lacks, passes), key=longest_s, reverse=True))
    overlap = _MOST_OVERLAP // 2

    def task(share: list[Pass]) -> Task[list[Blocks]]:
        timeout_s = PATIENCE_S + max(map(longest_s, share)) + configuration.slowest_reply_s
        work = partial(replay_overlapped, configuration, share)
        return Task(work, about([configuration], share), timeout_s)

    while waiting:
        wave = [waiting.popleft() for _ in range(min(len(waiting), overlap * pool.size))]
        shares = [wave[worker :: pool.size] for worker in range(min(pool.size, len(wave)))]
        for share, results in zip(shares, pool.in_order(map(task, shares)), strict=True):
            for one_pass, blocks in zip(share, results, strict=True):
                job.save(one_pass, blocks, advance, late_ms=LATE_MS if len(share) > 1 else math.inf)
        late = list(filter(job.lacks, wave))
        waiting.extendleft(late)
        overlap = max(1, overlap // 2) if late else min(overlap + 1, _MOST_OVERLAP)


def _paced_silences(found: ScenarioSet, passes: Sequence[Pass], count: int) -> list[tuple[Pass, int]]:
    """Passes and positions in them. A pass is played up to there, so the earliest are taken."""
    places = {
        silence.id: (each, position) for each in passes for position, silence in enumerate(each.silences)
    }
    latest = max(sorted(position for _, position in places.values())[:count], default=-1)
    early = tuple(silence for silence in found.silences if places[silence.id][1] <= latest)
    chosen = replace(found, silences=early).limited(count).silences if count else ()
    return [places[silence.id] for silence in chosen]


def _paced_bench(configuration: Configuration, one_pass: Pass, position: int) -> Bench:
    clip = load_clip(one_pass, configuration.playback).up_to(position)
    return Bench(configuration, [clip], about([configuration], [Pass.of(one_pass.silences[position])]))


def _without_cost(writer: RunWriter) -> Run:
    settings = writer.record.settings | ({"paced": 0} if writer.needs_cost else {})
    record = writer.record.model_copy(update={"settings": settings})
    return Run(writer.folder, record, settings["llm_latency"])


def _run_paced(
    jobs: Sequence[Job], chosen: Sequence[tuple[Pass, int]], batches: Iterator[Batch], advance: Advance
) -> None:
    """A short profile: each silence is one repeat, and each figure the median of them."""
    measured = (each for batch in batches for each in batch.trials())
    for job in jobs:
        trials, calls = zip(*islice(measured, len(chosen)), strict=True)
        cost = Cost(**{name: median(trial[name] or 0 for trial in trials) for name in Cost.model_fields})
        blocks = [
            labelled(one_pass.indices[position], one_pass.silences[position], call[position])
            for (one_pass, position), [call] in zip(chosen, calls, strict=True)
        ]
        job.writer.save_cost(cost, blocks)
        advance()
