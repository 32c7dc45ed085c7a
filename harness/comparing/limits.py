"""Limits for CI: `--require` and `--fail-on-regression`."""

import operator
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, NamedTuple, cast

from harness.base.settings import Situation
from harness.comparing.comparison import Compared
from harness.comparing.differences import Difference
from harness.errors import BadInput
from harness.scoring.metrics import METRICS, measure
from harness.store.record import Cost
from harness.store.summary import Summary, check_clocks, flattery

_TESTS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
_LIMIT = re.compile(
    rf"\s*(.+?)\s*({'|'.join(_TESTS)})\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{{1,2}})?)\s*(%?)\s*", re.ASCII
)
_RATE = re.compile(r"(?<!\w)(?<!counts\.)(?<!counts\.published\.)\w+_rate\b(?!\.conversations)")
_SHARE = re.compile(r"_share\b")


@dataclass(frozen=True)
class Limit:
    text: str
    path: str
    test: str
    bound: float

    def miss(self, run: Summary) -> str | None:
        """How the run misses this limit, if it does."""
        if (value := figures_of(run).get(self.path)) is None:
            return f"{run['name']} misses {self.text}: {self.path} was not measured"
        # An interval moves with its figure.
        if shift := flattery(run, re.sub(r"^intervals\.(.*)\.[01]$", r"\1", self.path)):
            value = round(value + shift, 12)
        if _TESTS[self.test](value, self.bound):
            return None
        return (
            f"{run['name']} misses {self.text}: {self.path} is {value:g}{' on held-out calls' * bool(shift)}"
        )


class Gate(NamedTuple):
    """Lines for the user. Any failure fails the command."""

    failures: list[str]
    notes: list[str]


def parse_limits(texts: Sequence[str], paths: Collection[str]) -> list[Limit]:
    """`paths` are the metrics that the command has."""
    return [_parse(text, paths) for text in dict.fromkeys(texts)]


def check(
    limits: Sequence[Limit], runs: Sequence[Summary], *, has_baseline: bool, regressions: bool = False
) -> Gate:
    """The baseline's run is first. Only runs that have been compared can be checked for `regressions`."""
    if not (limits or regressions):
        return Gate([], [])
    # A broken baseline fails too, since nothing can be measured against it.
    broken = {run["name"]: why["why"] for run in runs if (why := run.get("broken"))}
    failures = [f"{name} can't be judged, so it fails: {why}" for name, why in broken.items()]
    tried = on_trial(runs, has_baseline)
    sound = [run for run in tried if run["name"] not in broken]
    failures += [miss for run in sound for limit in limits if (miss := limit.miss(run))]
    if regressions:
        for run in cast(Sequence[Compared], runs):
            if (run in tried or run["side"] == "after") and not {run["name"], run["baseline"]} & {*broken}:
                failures += _regressions(run)
    notes = []
    if limits and not failures:
        notes.append(f"Limits met by {', '.join(run['name'] for run in tried)}.")
    if limits and (
        exempt := ", ".join(run["name"] for run in runs if not (run in tried or run.get("broken")))
    ):
        notes.append(f"Not held to the limits, as the baseline: {exempt}. --baseline none checks all.")
    return Gate(failures, notes)


def on_trial(runs: Sequence[Summary], has_baseline: bool) -> list[Summary]:
    """The runs that limits apply to: all but the baseline's in each setting, unless there is no other."""
    if after := [run for run in runs if run.get("side") == "after"]:
        runs = after
        has_baseline &= runs[0]["settings"]["analyzer"]["name"] == (runs[0]["replay_baseline"] or "stock")
    exempt: dict[object, Summary] = {}
    for run in runs if has_baseline else ():
        if (settings := run["settings"])["analyzer"] == runs[0]["settings"]["analyzer"]:
            exempt.setdefault((Situation.of(settings), *settings["vad"].values()), run)
    return [run for run in runs if run not in exempt.values()] or list(runs)


def _regressions(run: Compared) -> Iterator[str]:
    if not run["changed_silences"]:
        return
    guarded = {path: found for path, found in run["differences"].items() if METRICS[path].guarded}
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
    # A set's tags, and so its slices, are not known before it is replayed.
    sliced = path.startswith("slices.") and any(path.endswith(f".{each}") for each in paths)
    if path not in paths and not sliced:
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
    if _SHARE.search(path) and not percent and abs(bound) > 1:
        raise BadInput(
            f"--require {text!r}: that is {bound:.0%} of a core; write {number}% or, if so, {bound:.0%}"
        )
    return Limit(text.strip(), path, test, bound)


_NOT_FIGURES = {"name", "dir", "scenarios", "model", "clock", "baseline", "settings", "machine", "software"}
_TIMED = ("frame_ms", "late_ms", "decision_delay_ms", "queue_ms", "inference_ms")
# Measuring these imports Pipecat, so they are named here. A test holds the list to a real profile.
_PROFILED = [
    *Cost.model_fields,
    *("detector_share", "tight_loop_share", "further_call_mb", "import_s", "load_s", "blas_threads"),
    *("late_ms_p99", "decisions", "stale_decisions"),
    *(f"stage_share.{stage}" for stage in ("vad", "features", "encoder", "heads", "pipeline")),
    *(f"{timed}.{rank}" for timed in _TIMED for rank in ("p50", "p99", "max")),
]


def figures_of(run: Mapping[str, object]) -> dict[str, float | None]:
    """None where not measured. A list's items are numbered from 0, as in `intervals.split_rate.1`."""
    leaves = leaves_of({key: value for key, value in run.items() if key not in _NOT_FIGURES})
    return {path: value for path, value in leaves if not isinstance(value, str)}


def leaves_of(value: Any, *keys: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves_of(inner, *keys, str(key))
    else:
        yield ".".join(keys), value


def replay_paths() -> set[str]:
    clock_check = figures_of({"clock_check": check_clocks([], [])})
    paired = [key for key, metric in METRICS.items() if metric.part and metric.paired]
    ends = [
        f"differences.{key}.{end}" for key in paired for end in Difference.__annotations__ if end != "verdict"
    ]
    compared = (*ends, *(f"condition_effect.{end}" for end in ends), "changed_silences", "best_trade_off")
    return {*_scored_paths(), *Cost.model_fields, *clock_check, *compared}


def profile_paths() -> set[str]:
    spread = (f"spread.{path}.{end}" for path in _PROFILED for end in (0, 1))
    extras = ("soak.minutes", "soak.growth_mb", "soak.peak_mb", "capacity.calls")
    return {*_scored_paths(), *_PROFILED, *spread, *extras, "calls", "seconds", "repeats"}


def _scored_paths() -> Iterator[str]:
    for path in figures_of({**measure([]), "llm_latency": None, "synthetic": None}):
        yield from (f"{path}.0", f"{path}.1") if path.startswith("intervals.") else (path,)
