"""The four operating points of LiveKit's eot-bench, by its own policy grid.

A policy decides at min(max(delay, first score above the threshold), timeout). As there, the best policy is
picked on the very silences that it is reported on, so these figures are optimistic.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np

from harness.offline.scores import LIVE_POINTS, Numbers, Scores

_THRESHOLDS = np.arange(101) / 100
_DELAYS_S = np.arange(2, 11) / 10
_TIMEOUTS_S = np.arange(2, 8) / 2
_TIMERS_S = np.arange(2, 36) / 10
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 5.0
LATENCY_BUDGETS_S = (0.3, 0.6)
CUTOFF_BUDGETS = (0.05, 0.1)


def operating_points(scores: Scores) -> dict[str, Any]:
    """For the model at every live point, the frozen classifier asked once, and silence alone."""
    in_range = (scores.lasts_s >= _SHORTEST_PAUSE_S) & (scores.lasts_s <= _LONGEST_PAUSE_S)
    scores = scores.rows(scores.is_end | in_range).at(LIVE_POINTS)
    timers = np.broadcast_to(_TIMERS_S[:, None], (len(_TIMERS_S), len(scores.is_end)))
    policies = {
        "model": _policies(scores.p_end),
        "frozen": _policies(scores.p_base[:, :1]),
        "silence": [timers],
    }
    return {"n_incomplete": int((~scores.is_end).sum())} | {
        name: _best(decisions, scores) for name, decisions in policies.items()
    }


def _policies(p: Numbers) -> Iterator[Numbers]:
    """Decision times, as (thresholds, silences), for each delay and timeout."""
    points = np.array(LIVE_POINTS[: p.shape[1]])
    fired_s = np.where(p > _THRESHOLDS[:, None, None], points, np.inf).min(axis=-1)
    return (fired_s.clip(delay, timeout) for delay, timeout in product(_DELAYS_S, _TIMEOUTS_S))


def _best(policies: Iterable[Numbers], scores: Scores) -> dict[str, Any]:
    """None where no policy is within the budget, or a label is missing."""
    ends, pauses = scores.is_end, ~scores.is_end
    latency_s = cutoffs = np.empty(0)
    if ends.any() and pauses.any():
        figures = [
            (decided_s[:, ends].mean(axis=1), (decided_s[:, pauses] < scores.lasts_s[pauses]).mean(axis=1))
            for decided_s in policies
        ]
        latency_s, cutoffs = np.concatenate(figures, axis=1).round(9)
    return {
        "cutoff_rate_at_latency": {f"{s:g}": _least(cutoffs[latency_s <= s]) for s in LATENCY_BUDGETS_S},
        "latency_s_at_cutoff": {f"{rate:g}": _least(latency_s[cutoffs <= rate]) for rate in CUTOFF_BUDGETS},
    }


def _least(values: Numbers) -> float | None:
    return min(values.tolist(), default=None)
