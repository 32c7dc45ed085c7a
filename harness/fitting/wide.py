"""The wide search: a threshold at every point, and the backstop, whose hits on long pauses are splits."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from analyzers.rules import NEVER, Rule
from harness.fitting.branch_and_bound import solve
from harness.fitting.problem import allowance, commit_problem, eager_problem
from harness.offline.scores import LIVE_POINTS, Scores, timer


def fit_commit(scores: Scores, max_split: float, max_backstop_s: float, points: Sequence[float]) -> Rule:
    """Least mean latency within the budget, then the shortest backstop. With no points, the best timer.

    Where nothing is within the budget, the rule that splits least: the longest backstop alone.
    """
    best, least = timer(max_backstop_s), math.inf
    for backstop_s in _backstops(scores, max_split, max_backstop_s):
        asked = tuple(point for point in points if point < backstop_s)
        problem = commit_problem(scores.at(asked), max_split, backstop_s, backstop_splits=True)
        if (unaided := int(problem.end_costs[:, -1].sum())) < least:
            best, least = timer(backstop_s), unaided
        if asked and (solution := solve(problem, least)):
            best, least = Rule(points=asked, commit=solution.thresholds, backstop_s=backstop_s), solution.cost
    return best


def fit_single_query(scores: Scores, max_split: float, max_backstop_s: float) -> Rule:
    """The best rule that asks the model once: its point, threshold and backstop."""
    rules = [fit_commit(scores, max_split, max_backstop_s, [point]) for point in scores.points]
    return min(rules, key=lambda rule: scores.decided_by(rule).commit_s[scores.is_end].sum().round(6))


def fit_eager(scores: Scores, rule: Rule, max_generations: float, llm_latency: float) -> Rule:
    """Add the eager thresholds with the least mean response time within the budget."""
    points = tuple(point for point in scores.points if point < rule.backstop_s)
    commit_at = dict(zip(rule.points, rule.commit, strict=True))
    commit = tuple(commit_at.get(point, NEVER) for point in points)
    solution = solve(eager_problem(scores.at(points), rule, max_generations, llm_latency)) if points else None
    if solution is None:
        return rule
    return Rule(points=points, commit=commit, eager=solution.thresholds, backstop_s=rule.backstop_s)


def _backstops(scores: Scores, max_split: float, longest_s: float) -> Iterator[float]:
    """Tenths of a second within the budget; of those that split the same pauses, only the shortest."""
    pauses_s = scores.lasts_s[~scores.is_end]
    tenths = np.arange(round(LIVE_POINTS[0] * 10), math.ceil(longest_s * 10)) / 10
    fewest = allowance(max_split, len(pauses_s)) + 1
    for backstop_s in [*tenths.tolist(), longest_s]:
        if (splits := int((pauses_s > backstop_s).sum())) < fewest:
            fewest = splits
            yield backstop_s
