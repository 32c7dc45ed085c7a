"""What the benchmark noticed about its own timing."""

from collections.abc import Iterator

from harness.reports.summary import Summary
from harness.running.runner import LATE_MS


def timing_warnings(run: Summary) -> Iterator[str]:
    if (run["late_ms_p99"] or 0) > LATE_MS:
        yield (
            f"{run['name']}: paced frames ran {run['late_ms_p99']:.0f} ms late (p99), so the machine was "
            "busy or the analyzer blocks the loop; to measure again, close other work and give another --out"
        )
    if run["clock_check"] and (differing := run["clock_check"]["differing"]):
        yield (
            f"{run['name']}: silence {', '.join(differing)} ended differently in real time, most likely "
            "from a score near its threshold; --clock real replays every silence that way"
        )
