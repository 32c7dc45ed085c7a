"""Turns limits into a command's last lines and its exit code."""

from collections.abc import Sequence

from harness.cli.output import say
from harness.comparing.limits import Limit, missed_limits
from harness.reports.summary import Summary


def gate(limits: Sequence[Limit], runs: Sequence[Summary], regressions: Sequence[str] = ()) -> int:
    failures = [*missed_limits(limits, runs), *regressions]
    for failure in failures:
        say(f"replay: {failure}")
    if limits and not failures:
        say(f"Limits met by {', '.join(run['name'] for run in runs)}.")
    return 1 if failures else 0
