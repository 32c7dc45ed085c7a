"""The authors' search: every triple of thresholds at 0.2, 0.5 and 1.2 s, under a fixed 3 s backstop.

Cumulative histograms give the outcome of all triples at once, in one pass over the silences.
"""

import numpy as np
from numpy.typing import NDArray

from analyzers.rules import NEVER, PUBLISHED_BACKSTOP_S, PUBLISHED_POINTS, Rule, Thresholds
from harness.evaluating.scores import Numbers, Scores
from harness.fitting.search import STEPS, THRESHOLDS, Integers, Problem, commit_problem, eager_problem

PUBLISHED_LLM_LATENCY_S = 0.8


def fit_commit(scores: Scores, max_false_alarms: float) -> Rule:
    """Least mean latency, then most recall, then the lowest thresholds. Backstop hits are not counted."""
    scores = scores.queried().at(PUBLISHED_POINTS)
    problem = commit_problem(scores, max_false_alarms, PUBLISHED_BACKSTOP_S, backstop_splits=False)
    searched = _triples([np.isin(THRESHOLDS, STEPS)] * len(PUBLISHED_POINTS))
    within = searched & (_fired(problem) <= problem.allowed)
    return Rule(commit=_best(within, _cost(problem), _unfired(problem.end_levels)))


def fit_eager(
    scores: Scores, rule: Rule, max_generations: float, llm_latency: float = PUBLISHED_LLM_LATENCY_S
) -> Rule:
    """Add eager thresholds: least mean response, then fewest LLM calls, then the lowest thresholds."""
    problem = eager_problem(scores.queried().at(PUBLISHED_POINTS), rule, max_generations, llm_latency)
    searched = _triples([(commit >= THRESHOLDS) | (THRESHOLDS == NEVER) for commit in rule.commit])
    fired = _fired(problem)
    eager = _best(searched & (fired <= problem.allowed), _cost(problem), fired)
    return rule.model_copy(update={"eager": eager})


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
