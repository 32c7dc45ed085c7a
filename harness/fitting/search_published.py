"""The authors' search: every triple of thresholds at 0.2, 0.5 and 1.2 s, under a fixed 3 s backstop.

Cumulative histograms give the outcome of all triples at once, in one pass over the silences.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyzers.rules import NEVER, PUBLISHED_BACKSTOP_S, PUBLISHED_POINTS, Rule, Thresholds, decide
from harness.evaluating.scores import Decisions, Numbers, Scores

PUBLISHED_LLM_LATENCY_S = 0.8
STEPS = np.arange(51) / 50
THRESHOLDS = np.append(STEPS, NEVER)


Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Problem:
    """Thresholds that make turn ends cheapest while few enough pauses fire.

    A level counts the `THRESHOLDS` that a score reaches: it fires under those with a lower index.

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


def fit_commit(scores: Scores, max_false_alarms: float) -> Rule:
    """Least mean latency, then most recall, then the lowest thresholds. Backstop hits are not counted."""
    scores = scores.queried().at(PUBLISHED_POINTS)
    latency_s = np.tile([*PUBLISHED_POINTS, PUBLISHED_BACKSTOP_S], (len(scores.is_end), 1))
    problem = _problem(scores, latency_s, np.zeros_like(scores.is_end), max_false_alarms)
    searched = _triples([np.isin(THRESHOLDS, STEPS)] * len(PUBLISHED_POINTS))
    within = searched & (_fired(problem) <= problem.allowed)
    return Rule(commit=_best(within, _cost(problem), _unfired(problem.end_levels)))


def fit_eager(
    scores: Scores, rule: Rule, max_generations: float, llm_latency: float = PUBLISHED_LLM_LATENCY_S
) -> Rule:
    """Add eager thresholds: least mean response, then fewest LLM calls, then the lowest thresholds."""
    scores = scores.queried().at(PUBLISHED_POINTS)
    decided = scores.decided_by(rule)
    each_point = Decisions(
        decided.model_s[:, None], decided.commit_s[:, None], np.array([*scores.points, np.inf])
    )
    problem = _problem(
        scores, each_point.response_s(llm_latency), decided.commit_s < scores.lasts_s, max_generations
    )
    searched = _triples([(commit >= THRESHOLDS) | (THRESHOLDS == NEVER) for commit in rule.commit])
    fired = _fired(problem)
    eager = _best(searched & (fired <= problem.allowed), _cost(problem), fired)
    return rule.model_copy(update={"eager": eager})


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


def _triples(axes: list[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    first, second, third = axes
    return first[:, None, None] & second[:, None] & third


def _unfired(levels: Integers, weights: Integers | None = None) -> Numbers:
    """For each choice of thresholds, the total weight of the silences that fire at none of these points."""
    shape = (len(THRESHOLDS),) * levels.shape[1]
    cells = np.ravel_multi_index(tuple(levels.T), shape)
    totals = np.bincount(cells, weights, minlength=int(np.prod(shape))).reshape(shape).astype(np.float64)
    for axis in range(totals.ndim):
        totals = totals.cumsum(axis)
    return totals


def _fired(problem: Problem) -> Numbers:
    return len(problem.pause_levels) - _unfired(problem.pause_levels)


def _cost(problem: Problem) -> Numbers:
    """Less a constant. A turn end that has not fired by a point pays for the step to the next."""
    steps = np.diff(problem.end_costs).T
    first, second, third = (_unfired(problem.end_levels[:, : n + 1], step) for n, step in enumerate(steps))
    return first[:, None, None] + second[:, :, None] + third


def _best(within: NDArray[np.bool_], *criteria: Numbers) -> Thresholds:
    """The first triple that is least by each criterion in turn; never, if none is within the budget."""
    if not within.any():
        return (NEVER,) * within.ndim
    for criterion in criteria:
        within = within & (criterion == criterion[within].min())
    return tuple(THRESHOLDS[np.argwhere(within)[0]].tolist())
