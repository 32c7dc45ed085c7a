"""How a run differs from its baseline in each metric, and whether that is more than noise."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np

from harness.scoring.intervals import Interval, Resamples, Values
from harness.scoring.metrics import METRICS, Metric
from harness.scoring.outcomes import Outcome

# Compute is charged, so the same analyzer on a busier machine is this much later in every silence.
JITTER_S = 0.05


class Difference(TypedDict):
    """The run's figure less the baseline's, with its 95 % interval.

    `low` and `high` are None where the silences are too few for one; the verdict is then `noise`.
    """

    value: float
    low: float | None
    high: float | None
    verdict: Literal["better", "worse", "noise"]


def outcome_differences(baseline: Sequence[Outcome], run: Sequence[Outcome]) -> dict[str, Difference]:
    """By metric, for the same silences in the same order. One that either run lacks is left out."""
    if [outcome.id for outcome in baseline] != [outcome.id for outcome in run]:
        raise ValueError("differences need the same silences on both sides; get the runs from load_runs")
    found = {}
    for metric in METRICS.values():
        if not (metric.part and metric.paired):
            continue
        parts = np.array([list(map(metric.part, outcomes)) for outcomes in (baseline, run)], dtype=float)
        if not np.isnan(parts).all(axis=1).any():
            counted = np.flatnonzero(~np.isnan(parts).all(axis=0))
            resamples = Resamples([baseline[position].group for position in counted.tolist()])
            found[metric.key] = _judged(metric, *_change(metric, resamples, *parts[:, counted]))
    return found


def _change(
    metric: Metric, resamples: Resamples, before: Values, after: Values
) -> tuple[float, Interval | None]:
    if share := metric.percentile:
        shift = np.nanquantile(after, share) - np.nanquantile(before, share)
        return float(shift), resamples.percentile_interval(before, after, share)
    change = float(np.nanmean(after) - np.nanmean(before))
    if metric.unit == "rate":
        interval = resamples.mean_interval(before, after, span=1)
        return change, interval and (max(-1, interval[0]), min(1, interval[1]))
    span = float(np.nanmax([before, after]) - np.nanmin([before, after]))
    return change, resamples.mean_interval(before, after, span)


def _judged(metric: Metric, change: float, interval: Interval | None) -> Difference:
    value = round(change, 6)
    if interval is None:
        return Difference(value=value, low=None, high=None, verdict="noise")
    low, high = (round(float(end), 6) for end in interval)
    if low <= 0 <= high or (metric.unit == "s" and abs(value) < JITTER_S):
        return Difference(value=value, low=low, high=high, verdict="noise")
    better = (value > 0) == metric.higher_is_better
    return Difference(value=value, low=low, high=high, verdict="better" if better else "worse")
