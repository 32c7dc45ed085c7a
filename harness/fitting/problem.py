"""What every search solves: thresholds that make turn ends cheapest while few enough pauses fire.

A silence fires at the first point where its score reaches the threshold. Commit and eager thresholds differ
only in what firing costs, and in which pauses are lost already.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyzers.rules import NEVER, Rule, decide
from harness.offline.scores import Decisions, Numbers, Scores

Integers = NDArray[np.int64]

STEPS = np.arange(51) / 50
THRESHOLDS = np.append(STEPS, NEVER)


@dataclass(frozen=True)
class Problem:
    """A level counts the `THRESHOLDS` that a score reaches: it fires under those with a lower index.

    Attributes:
        end_levels: (turn ends, points).
        end_costs: (turn ends, points + 1): milliseconds if it fires at each point, or at none. Whole
            numbers, so that ties are exact.
        pause_levels: (pauses not lost already, points).
        allowed: How many of those may fire. Negative if the budget is spent before any does.
    """

    end_levels: Integers
    end_costs: Integers
    pause_levels: Integers
    allowed: int


def commit_problem(scores: Scores, budget: float, backstop_s: float, *, backstop_splits: bool) -> Problem:
    """Least commit latency with at most `budget` of the pauses split."""
    lost = scores.lasts_s > backstop_s if backstop_splits else np.zeros_like(scores.is_end)
    latency_s = np.tile([*scores.points, backstop_s], (len(scores.is_end), 1))
    return _problem(scores, latency_s, lost, budget)


def eager_problem(scores: Scores, rule: Rule, budget: float, llm_latency: float) -> Problem:
    """Least response time under `rule` with the LLM called in at most `budget` of the pauses."""
    decided = scores.decided_by(rule)
    eager_s = np.array([*scores.points, np.inf])
    response_s = Decisions(decided.model_s[:, None], decided.commit_s[:, None], eager_s).response_s(
        llm_latency
    )
    return _problem(scores, response_s, decided.commit_s < scores.lasts_s, budget)


def allowance(budget: float, pauses: int) -> int:
    """The most pauses within a budget. Rounded first, since 0.29 * 100 falls just short of 29."""
    return math.floor(round(budget * pauses, 6))


def _problem(scores: Scores, costs_s: Numbers, lost: NDArray[np.bool_], budget: float) -> Problem:
    levels = decide(scores.p_end[..., None], STEPS, NEVER)[0].sum(axis=-1)
    is_pause = ~scores.is_end
    return Problem(
        end_levels=levels[scores.is_end],
        end_costs=np.rint(costs_s[scores.is_end] * 1000).astype(np.int64),
        pause_levels=levels[is_pause & ~lost],
        allowed=allowance(budget, int(is_pause.sum())) - int((is_pause & lost).sum()),
    )
