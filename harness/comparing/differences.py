"""How a run differs from its baseline in each metric, and whether that is more than noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.scoring.intervals import Interval, Resamples, Values
from harness.scoring.metrics import PERCENTILES, RATES, TIMES
from harness.scoring.outcomes import Outcome
from harness.store.read import Run

Verdict = Literal["better", "worse", "noise"]

HIGHER_IS_BETTER = {"model_commit_rate"}
# Compute is charged, so the same analyzer on a busier machine is this much later in every silence.
JITTER_S = 0.05


@dataclass(frozen=True)
class Difference:
    """The run's figure less the baseline's, with its 95 % interval.

    `low` and `high` are None where the silences are too few for one; the verdict is then `noise`.
    """

    value: float
    low: float | None
    high: float | None
    verdict: Verdict


def differences(baseline: Run, run: Run) -> dict[str, Difference]:
    """By dotted metric, such as `response_s.p50`. One that either run did not measure is left out."""
    return outcome_differences(baseline.outcomes, run.outcomes)


def outcome_differences(baseline: Sequence[Outcome], run: Sequence[Outcome]) -> dict[str, Difference]:
    """Both hold the same silences in the same order."""
    if [outcome.id for outcome in baseline] != [outcome.id for outcome in run]:
        raise ValueError("differences need the same silences on both sides; get the runs from load_runs")
    found = {}
    for name, part_of in (RATES | TIMES).items():
        before, after = _parts(baseline, part_of), _parts(run, part_of)
        if np.isnan(before).all() or np.isnan(after).all():
            continue
        counted = np.flatnonzero(~(np.isnan(before) & np.isnan(after)))
        before, after = before[counted], after[counted]
        resamples = Resamples([baseline[position].group for position in counted.tolist()])
        change = float(np.nanmean(after) - np.nanmean(before))
        if name in RATES:
            interval = resamples.mean_interval(before, after, span=1)
            found[name] = _judged(name, change, interval and (max(-1, interval[0]), min(1, interval[1])))
            continue
        for statistic, share in PERCENTILES.items():
            shift = float(np.nanquantile(after, share) - np.nanquantile(before, share))
            interval = resamples.percentile_interval(before, after, share)
            found[f"{name}.{statistic}"] = _judged(name, shift, interval)
        span = float(np.nanmax([before, after]) - np.nanmin([before, after]))
        found[f"{name}.mean"] = _judged(name, change, resamples.mean_interval(before, after, span))
    return found


def _parts(outcomes: Sequence[Outcome], part_of: Callable[[Outcome], float | None]) -> Values:
    return np.array([part_of(outcome) for outcome in outcomes], dtype=float)


def _judged(name: str, change: float, interval: Interval | None) -> Difference:
    value = round(change, 6)
    if interval is None:
        return Difference(value, None, None, "noise")
    low, high = (round(float(end), 6) for end in interval)
    if low <= 0 <= high or (name in TIMES and abs(value) < JITTER_S):
        return Difference(value, low, high, "noise")
    return Difference(value, low, high, "better" if (value > 0) == (name in HIGHER_IS_BETTER) else "worse")
