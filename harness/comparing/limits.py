"""Limits for CI: `--require` and `--fail-on-regression`."""

import operator
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches

from harness.comparing.figures import figures_of
from harness.errors import BadInput
from harness.reports.summary import Summary

# What a caller notices or pays for. The other metrics explain these, or repeat them.
GUARDED = (
    "split_rate",
    "talk_over_rate",
    "generation_rate",
    "response_s.p50",
    "response_s.p90",
    "response_s.mean",
)

_TESTS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
_LIMIT = re.compile(
    rf"\s*(.+?)\s*({'|'.join(_TESTS)})\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{{1,2}})?)\s*(%?)\s*", re.ASCII
)
_RATE = re.compile(r"(?<!\w)(?<!counts\.)\w+_rate\b")
_SHARE = re.compile(r"_share\b")


@dataclass(frozen=True)
class Limit:
    text: str
    path: str
    test: str
    bound: float

    def miss(self, run: Summary) -> str | None:
        """How the run misses this limit, if it does."""
        value = figures_of(run).get(self.path)
        if value is None:
            return f"{run['name']} misses {self.text}: {self.path} was not measured"
        if _TESTS[self.test](value, self.bound):
            return None
        return f"{run['name']} misses {self.text}: {self.path} is {value:g}"


def parse_limits(texts: Sequence[str], paths: Collection[str]) -> list[Limit]:
    """`paths` are the metrics that the command has."""
    return [_parse(text, paths) for text in dict.fromkeys(texts)]


def missed_limits(limits: Sequence[Limit], runs: Sequence[Summary]) -> list[str]:
    return [miss for run in runs for limit in limits if (miss := limit.miss(run))]


def on_trial(runs: Sequence[Summary], baseline: str) -> list[Summary]:
    """The runs of a replay or profile that limits apply to: not the baseline's, unless there is no other."""
    exempt = None if baseline.lower() == "none" else runs[0]["settings"]["analyzer"]["name"]
    return [run for run in runs if run["settings"]["analyzer"]["name"] != exempt] or list(runs)


def regressions(runs: Sequence[Summary]) -> Iterator[str]:
    """For runs that have `differences`."""
    for run in runs:
        guarded = {path: found for path, found in run["differences"].items() if path in GUARDED}
        if all(found["low"] is None for found in guarded.values()):
            yield f"{run['name']} has too few silences to be checked against {run['baseline']}"
        for path, found in guarded.items():
            if found["verdict"] == "worse":
                yield (
                    f"{run['name']} is worse than {run['baseline']}: {path} changed by {found['value']:+.3g} "
                    f"({found['low']:+.3g} to {found['high']:+.3g})"
                )


def _parse(text: str, paths: Collection[str]) -> Limit:
    if not (parts := _LIMIT.fullmatch(text)):
        raise BadInput(
            f"--require {text!r} is not a limit; give a metric, one of {' '.join(_TESTS)} and a number, "
            "in quotes, as in --require 'split_rate<=0.10'"
        )
    path, test, number, percent = parts.groups()
    if path not in paths:
        inside = sorted(each for each in paths if each.startswith(f"{path}."))
        near = inside[:8] or get_close_matches(path, sorted(paths), cutoff=0.7)
        fix = f"did you mean {' or '.join(near)}?" if near else "use a name from --json, such as core_share"
        raise BadInput(f"--require: there is no metric {path!r}; {fix}")
    # Decimal, because 1.1 / 100 is not the float 0.011.
    bound = float(Decimal(number) / (100 if percent else 1))
    if percent and not (_RATE.search(path) or _SHARE.search(path)):
        raise BadInput(f"--require {text!r}: {path} is not a rate or a share; leave out the %")
    if _RATE.search(path) and abs(bound) > 1:
        raise BadInput(f"--require {text!r}: a rate is at most 1; write 10 per cent as 0.10 or 10%")
    return Limit(text.strip(), path, test, bound)
