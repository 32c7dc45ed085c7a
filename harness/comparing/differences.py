"""How a run differs from its baseline in each metric, and whether that is more than noise."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Literal, NotRequired, TypedDict

import numpy as np

from harness.scoring.intervals import Interval, Resamples, Values
from harness.scoring.metrics import METRICS, Metric
from harness.scoring.outcomes import Outcome

# Compute is charged, so the same analyzer on a busier machine is this much later in every silence.
JITTER_S = 0.05


class Difference(TypedDict):
    """The run's figure less the baseline's, with its 95 % interval.

    `low` and `high` are None where the silences are too few for one; the verdict is then `noise`.
    `conversations_needed` is about how many more would settle a difference that is noise, were it real.
    """

    value: float
    low: float | None
    high: float | None
    verdict: Literal["better", "worse", "noise"]
    conversations_needed: NotRequired[int]


def outcome_differences(
    baseline: Sequence[Outcome],
    run: Sequence[Outcome],
    shifts: Mapping[str, float] | None = None,
    keys: Iterable[str] = METRICS,
) -> dict[str, Difference]:
    """By metric, for the same silences in the same order. One that either run lacks is left out.

    `shifts` move differences that are known to flatter one side.
    """
    if [outcome.id for outcome in baseline] != [outcome.id for outcome in run]:
        raise ValueError("differences need the same silences on both sides; get the runs from load_runs")
    found = {}
    for metric in map(METRICS.__getitem__, keys):
        if not (metric.part and metric.paired):
            continue
        parts = np.array([list(map(metric.part, outcomes)) for outcomes in (baseline, run)], dtype=float)
        if not np.isnan(parts).all(axis=1).any():
            counted = np.flatnonzero(~np.isnan(parts).all(axis=0))
            resamples = Resamples([baseline[position].group for position in counted.tolist()])
            change, interval = _change(metric, resamples, *parts[:, counted])
            shift = (shifts or {}).get(metric.key, 0)
            moved = interval and (interval[0] + shift, interval[1] + shift)
            found[metric.key] = _judged(metric, change + shift, moved, resamples)
    return found


def _change(
    metric: Metric, resamples: Resamples, before: Values, after: Values
) -> tuple[float, Interval | None]:
    if share := metric.percentile:
        shift = np.nanquantile(after, share) - np.nanquantile(before, share)
        return float(shift), resamples.percentile_change(before, after, share)
    change = float(np.nanmean(after) - np.nanmean(before))
    if metric.unit == "rate":
        interval = resamples.mean_change(before, after, span=1)
        return change, interval and (max(-1, interval[0]), min(1, interval[1]))
    span = float(np.nanmax([before, after]) - np.nanmin([before, after]))
    return change, resamples.mean_change(before, after, span)


def _judged(metric: Metric, change: float, interval: Interval | None, resamples: Resamples) -> Difference:
    value = round(change, 6)
    if interval is None:
        return Difference(value=value, low=None, high=None, verdict="noise")
    low, high = (round(float(end), 6) for end in interval)
    found = Difference(value=value, low=low, high=high, verdict="noise")
    if value == 0 or (metric.unit == "s" and abs(value) < JITTER_S):
        return found
    if low <= 0 <= high:
        return {**found, "conversations_needed": resamples.more_needed(value, (low, high))}
    return {**found, "verdict": "better" if (value > 0) == metric.higher_is_better else "worse"}


def changed_silences(baseline: Sequence[Outcome], run: Sequence[Outcome]) -> int:
    """How many a caller would live through differently, or would cost the bot another LLM call."""

    def changed(before: Outcome, after: Outcome) -> bool:
        flags = attrgetter("split", "talk_over", "generation", "unanswered", "cut_short")
        return flags(before) != flags(after) or abs((before.wait_s or 0) - (after.wait_s or 0)) >= JITTER_S

    return sum(map(changed, baseline, run))
