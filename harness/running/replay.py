"""The main job, from options to finished runs."""

from contextlib import ExitStack, nullcontext
from pathlib import Path

from harness.errors import BadInput
from harness.plan.checks import check_jobs, check_range
from harness.plan.configurations import plan_configurations
from harness.plan.data import find_set
from harness.plan.options import ReplayOptions
from harness.progress import Progress, no_progress
from harness.running.pool import local_pool
from harness.running.runner import Job, run_fast_clock, run_paced, run_real_clock
from harness.store.records import SetRecord
from harness.store.runs import Run
from harness.store.writer import new_record, open_run
from scenarios.sets import ScenarioSet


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
    records = [new_record(configuration, scenarios, len(paced)) for configuration in configurations]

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
