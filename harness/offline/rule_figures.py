"""A rule's figures on offline scores, defined as the authors define theirs."""

import math
from dataclasses import replace
from typing import Any

from analyzers.rules import Rule
from harness.offline.scores import Flags, Scores
from harness.scoring.metrics import time_figures

PAUSE_LENGTHS = {"<0.5": (0, 0.5), "0.5-1.5": (0.5, 1.5), ">=1.5": (1.5, math.inf)}


def rule_figures(scores: Scores, rule: Rule, llm_latency: float) -> dict[str, Any]:
    """Rates over all turn ends, or over the pauses that last past the first point; times over turn ends.

    `recall` and `far` count the model's commits alone; for a timer, which has no points, its expiry.
    `split_rate` counts the backstop too. A turn end that the model misses costs the backstop.
    """
    scores = scores.queried()
    decided = scores.decided_by(rule)
    if not rule.points:
        decided = replace(decided, model_s=decided.commit_s)
    ends, pauses, lasts_s = scores.is_end, ~scores.is_end, scores.lasts_s
    response_s = decided.response_s(llm_latency)
    committed = decided.model_s < lasts_s
    rates = {
        "recall": committed[ends],
        "far": committed[pauses],
        "split_rate": (decided.commit_s < lasts_s)[pauses],
        "generation_rate": (decided.generation_s < lasts_s)[pauses],
        "talk_over_rate": (response_s < lasts_s)[pauses],
    }
    by_length = {
        name: committed[pauses & (low <= lasts_s) & (lasts_s < high)]
        for name, (low, high) in PAUSE_LENGTHS.items()
    }
    return {
        **{name: _mean(flags) for name, flags in rates.items()},
        "far_by_pause": {name: _mean(flags) for name, flags in by_length.items()},
        "commit_s": time_figures(decided.commit_s[ends].tolist()),
        "response_s": time_figures(response_s[ends].tolist()),
        "counts": {name: [int(flags.sum()), len(flags)] for name, flags in (rates | by_length).items()},
    }


def _mean(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None
