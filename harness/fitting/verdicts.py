"""Whether held-out results can tell the fitted rule from its rivals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.scoring.metrics import RATES, TIMES
from harness.scoring.outcomes import Outcome

_RESAMPLES = 2000
# Resampling fewer conversations than this gives intervals that are far too narrow.
_MIN_GROUPS = 5
# One audio frame.
_SAME_SPEED_S = 0.02


def compare(fitted: Sequence[Outcome], rival: Sequence[Outcome], over_budget: bool) -> dict[str, Any]:
    """The fitted rule's mean commit latency and split rate less the rival's, and what they amount to.

    The verdict is `better` or `worse` (clearly so in one figure, and not clearly the reverse in the other),
    `trade_off`, `as_good` (the rival is no slower and splits no more) or `unclear`. A rule that is
    `over_budget` loses on splits to any rival with fewer, clearly or not: that is how it bought its speed.
    """
    changes = {
        name: _change(
            [(ours.group, figure(ours), figure(theirs)) for ours, theirs in zip(fitted, rival, strict=True)]
        )
        for name, figure in (("commit_s", TIMES["commit_s"]), ("split_rate", RATES["split_rate"]))
    }
    intervals = [change["interval"] for change in changes.values() if change["interval"]]
    slower_s, more_splits = changes["commit_s"]["change"], changes["split_rate"]["change"]
    gains = any(high < 0 for _, high in intervals)
    losses = any(low > 0 for low, _ in intervals) or (gains and over_budget and more_splits > 0)
    if slower_s >= -_SAME_SPEED_S and more_splits >= 0:
        verdict = "as_good"
    elif gains and losses:
        verdict = "trade_off"
    else:
        verdict = "better" if gains else "worse" if losses else "unclear"
    return changes | {"verdict": verdict}


def _change(pairs: Sequence[tuple[str, float | None, float | None]]) -> dict[str, Any]:
    """The mean difference, with a 95 % interval from resampling whole conversations."""
    kept = [
        (group, ours - theirs) for group, ours, theirs in pairs if ours is not None and theirs is not None
    ]
    groups, differences = zip(*kept, strict=True)
    _, members = np.unique(groups, return_inverse=True)
    totals, counts = np.bincount(members, differences), np.bincount(members)
    interval = None
    if len(counts) >= _MIN_GROUPS:
        random = np.random.default_rng(0)
        draws = (random.integers(len(counts), size=len(counts)) for _ in range(_RESAMPLES))
        means = [totals[drawn].sum() / counts[drawn].sum() for drawn in draws]
        interval = np.quantile(means, [0.025, 0.975]).round(4).tolist()
    return {"change": round(float(np.mean(differences)), 4), "interval": interval}
