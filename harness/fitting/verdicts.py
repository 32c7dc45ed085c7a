"""Whether held-out results can tell the fitted rule from its rivals."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from harness.comparing.differences import JITTER_S, outcome_differences
from harness.scoring.outcomes import Outcome


def compare(
    fitted: Sequence[Outcome], rival: Sequence[Outcome], over_budget: bool, rival_over_budget: bool
) -> dict[str, Any]:
    """The fitted rule's mean commit latency and split rate less the rival's, and what they amount to.

    The verdict is `better` or `worse` (clearly so in one figure, and not clearly the reverse in the other),
    `trade_off`, `as_good` (the rival is no slower and splits no more) or `unclear`. A rule that is
    `over_budget` loses on splits to any rival with fewer, clearly or not: that is how it bought its speed.
    The same goes for a rival.
    """
    differences = outcome_differences(rival, fitted)
    latency, splits = differences["commit_s.mean"], differences["split_rate"]
    gains = "better" in (latency.verdict, splits.verdict)
    losses = "worse" in (latency.verdict, splits.verdict) or (gains and over_budget and splits.value > 0)
    gains = gains or (losses and rival_over_budget and splits.value < 0)
    if latency.value > -JITTER_S and splits.value >= 0:
        verdict = "as_good"
    elif gains and losses:
        verdict = "trade_off"
    else:
        verdict = "better" if gains else "worse" if losses else "unclear"
    return {"commit_s": asdict(latency), "split_rate": asdict(splits), "verdict": verdict}
