"""A set of outcomes as figures. To add a metric, add its row here; docs/metrics.md defines each."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, get_args

import numpy as np

from harness.scoring.intervals import mean_interval, percentile_interval, rate_interval
from harness.scoring.outcomes import EndedBy, Outcome

# Each gives a silence's part in the figure, or None where the silence is not in its denominator.
RATES: dict[str, Callable[[Outcome], bool | None]] = {
    "split_rate": lambda outcome: outcome.split,
    "effective_split_rate": lambda outcome: outcome.effective_split,
    "talk_over_rate": lambda outcome: outcome.talk_over,
    "generation_rate": lambda outcome: outcome.generation,
    "model_commit_rate": lambda outcome: outcome.ended_by == "model" if outcome.is_turn_end else None,
}
TIMES: dict[str, Callable[[Outcome], float | None]] = {
    "commit_s": lambda outcome: outcome.latency_s if outcome.is_turn_end else None,
    "response_s": lambda outcome: outcome.wait_s if outcome.is_turn_end else None,
    "commit_from_vad_s": lambda outcome: (
        outcome.commit_s - outcome.vad_offset_s
        if outcome.is_turn_end and outcome.commit_s is not None and outcome.vad_offset_s is not None
        else None
    ),
}
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


def measure(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Every rate and time, with `counts` and `intervals` under the same names. No denominator gives None."""
    ends = [outcome for outcome in outcomes if outcome.is_turn_end]
    pauses = [outcome for outcome in outcomes if not outcome.is_turn_end]
    figures: dict[str, Any] = {"n_complete": len(ends), "n_incomplete": len(pauses)}
    counts: dict[str, list[int]] = {}
    intervals: dict[str, Any] = {}
    for name, happened in RATES.items():
        flags = [flag for flag in map(happened, outcomes) if flag is not None]
        counts[name] = [sum(flags), len(flags)]
        figures[name] = sum(flags) / len(flags) if flags else None
        intervals[name] = rate_interval(*counts[name]) if flags else None
    for name, seconds in TIMES.items():
        figures[name], intervals[name] = _spread(
            [value for value in map(seconds, outcomes) if value is not None]
        )
    # Not among TIMES: two analyzers talk over different pauses, so these can't be compared in pairs.
    figures["talk_over_s"], intervals["talk_over_s"] = _spread(
        [outcome.talk_over_s for outcome in pauses if outcome.talk_over_s is not None]
    )
    started, used = sum(each.llm_calls for each in outcomes), sum(each.llm_calls_used for each in outcomes)
    lateness = [outcome.late_ms for outcome in outcomes if outcome.late_ms is not None]
    return figures | {
        "ended_by": {"complete": _endings(ends), "incomplete": _endings(pauses)},
        "llm_calls": {"started": started, "used": used, "wasted": started - used},
        "premature_stops": sum(outcome.premature for outcome in outcomes),
        "stale_decisions": sum(outcome.stale for outcome in outcomes),
        "server_failures": sum(outcome.server_failures for outcome in outcomes),
        "late_ms_p99": max(lateness, default=None),
        "counts": counts,
        "intervals": intervals,
    }


def time_figures(seconds: Sequence[float]) -> dict[str, float | None]:
    """The percentiles and the mean, or None for each if there are no times."""
    if not seconds:
        return dict.fromkeys([*PERCENTILES, "mean"])
    figures = {name: np.quantile(seconds, share) for name, share in PERCENTILES.items()}
    return {name: round(float(value), 4) for name, value in (figures | {"mean": np.mean(seconds)}).items()}


def _spread(values: list[float]) -> tuple[dict[str, Any], dict[str, Any]]:
    figures = time_figures(values)
    if not values:
        return figures, dict.fromkeys(figures)
    intervals = {name: percentile_interval(values, share) for name, share in PERCENTILES.items()}
    return figures, intervals | {"mean": mean_interval(values)}


def _endings(outcomes: Sequence[Outcome]) -> dict[str, int]:
    seen = Counter(outcome.ended_by for outcome in outcomes)
    return {ending: seen[ending] for ending in get_args(EndedBy)}


# Less than the distance between two decision points, and well above scheduling noise.
_SAME_DECISION_S = 0.15


def check_clocks(fast: Sequence[Outcome], real: Sequence[Outcome]) -> dict[str, Any]:
    """Two silences end the same way if the same thing ended them, at the same decision point."""
    by_id = {outcome.id: outcome for outcome in fast}
    pairs = [(by_id[outcome.id], outcome) for outcome in real]
    gaps = {
        a.id: abs(a.commit_s - b.commit_s)
        for a, b in pairs
        if a.commit_s is not None and b.commit_s is not None
    }
    return {
        "silences": len(pairs),
        "differing": [
            a.id for a, b in pairs if a.ended_by != b.ended_by or gaps.get(a.id, 0) > _SAME_DECISION_S
        ],
        "median_commit_gap_s": round(median(gaps.values()), 4) if gaps else None,
    }
