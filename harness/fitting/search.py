"""The wide search: a threshold at every point, and the backstop, whose hits on long pauses are splits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyzers.rules import NEVER, Rule, Thresholds, decide
from harness.evaluating.scores import LIVE_POINTS, Decisions, Numbers, Scores, timer

# What every search solves: thresholds that make turn ends cheapest while few enough pauses fire.
#
# A silence fires at the first point where its score reaches the threshold. Commit and eager thresholds differ
# only in what firing costs, and in which pauses are lost already.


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


# An exact search over any number of points, where trying every choice (52 ** 6) is out of reach.
#
# Raising a threshold never fires more pauses and never lowers the cost. So in a box of choices the top corner
# says whether any is within the budget, and the bottom corner bounds their cost. Boxes are shrunk by those
# two facts and halved, hundreds at a time, with sets of silences held as bits.


Bits = NDArray[np.uint64]

_BATCH = 512
_INDICES = np.arange(len(THRESHOLDS))


@dataclass(frozen=True)
class Solution:
    """A threshold for each point, and the turn ends' total cost."""

    thresholds: Thresholds
    cost: int


def solve(problem: Problem, to_beat: float = math.inf) -> Solution | None:
    """The cheapest thresholds within the budget, if any cost less than `to_beat`.

    None of them is lower than that cost needs.
    """
    if problem.allowed < 0:
        return None
    space, best = _Space(problem), None
    boxes = [space.whole()]
    while boxes:
        low, high = boxes.pop()
        if len(low) > _BATCH:
            boxes.append((low[_BATCH:], high[_BATCH:]))
        low, high = space.trimmed_to_budget(low[:_BATCH], high[:_BATCH])
        bounds = space.cost(low)
        order = np.argsort(bounds, kind="stable")
        order = order[bounds[order] < to_beat]
        if len(solved := order[space.is_within_budget(space.fired(low[order]))]):
            best, to_beat = low[solved[0]], bounds[solved[0]]
            order = order[bounds[order] < to_beat]
        if len(order):
            boxes.append(space.halved(low[order], high[order]))
    if best is None:
        return None
    return Solution(tuple(THRESHOLDS[space.raised(best)].tolist()), int(to_beat))


class _Space:
    """A choice is a row with an index into `THRESHOLDS` for each point; a box is a low and a high choice."""

    def __init__(self, problem: Problem) -> None:
        self._allowed = problem.allowed
        self._points = np.arange(problem.end_levels.shape[1])
        self._fired = _bits(problem.pause_levels.T[:, None] > _INDICES[:, None])
        self._fired_count = _count(self._fired)

        # Turn ends that cost the same share words, so that a cost is a weighted count of bits.
        self._least_cost = int(problem.end_costs[:, 0].sum())
        steps, kinds = np.unique(np.diff(problem.end_costs), axis=0, return_inverse=True)
        waiting = [
            _bits(problem.end_levels[kinds.ravel() == kind].T[:, None] <= _INDICES[:, None])
            for kind in range(len(steps))
        ]
        self._waiting = np.concatenate(waiting, axis=-1)
        self._word_steps = np.repeat(steps, [part.shape[-1] for part in waiting], axis=0).T.astype(np.float64)

        # Of thresholds that fire the same pauses, only the lowest needs trying.
        distinct = np.diff(self._fired_count, prepend=-1) != 0
        self._round_down = np.maximum.accumulate(np.where(distinct, _INDICES, 0), axis=1)
        backwards = np.where(distinct, _INDICES, _INDICES[-1])[:, ::-1]
        self._round_up = np.minimum.accumulate(backwards, axis=1)[:, ::-1]

    def whole(self) -> tuple[Integers, Integers]:
        high = self._round_down[None, :, -1]
        return np.zeros_like(high), high

    def cost(self, choices: Integers) -> NDArray[np.float64]:
        """A turn end that has not fired by a point pays for the step to the next."""
        total = np.full(len(choices), float(self._least_cost))
        waiting = ~np.uint64(0)
        for point in self._points:
            waiting = waiting & self._waiting[point, choices[:, point]]
            total += np.einsum("cw,w->c", np.bitwise_count(waiting), self._word_steps[point])
        return total

    def fired(self, choices: Integers) -> Bits:
        return np.bitwise_or.reduce(self._fired[self._points[:, None], choices.T])

    def is_within_budget(self, fired: Bits) -> NDArray[np.bool_]:
        return _count(fired) <= self._allowed

    def trimmed_to_budget(self, low: Integers, high: Integers) -> tuple[Integers, Integers]:
        """Drop boxes wholly over the budget, and bisect for how low each threshold can go in the rest."""
        certain = self.fired(high)
        kept = self.is_within_budget(certain)
        low, high, certain = low[kept], high[kept], certain[kept]
        passes = high.copy()
        while (unsettled := low < passes).any():
            box, point = np.nonzero(unsettled)
            middle = (low[unsettled] + passes[unsettled]) // 2
            within = self.is_within_budget(self._fired[point, middle] | certain[box])
            passes[box[within], point[within]] = middle[within]
            low[box[~within], point[~within]] = middle[~within] + 1
        return low, high

    def halved(self, low: Integers, high: Integers) -> tuple[Integers, Integers]:
        """Cut each box at the point where the most pauses are undecided."""
        point = (self._fired_count[self._points, low] - self._fired_count[self._points, high]).argmax(axis=1)
        box = np.arange(len(low))
        middle = (low[box, point] + high[box, point]) // 2
        low, high = low.repeat(2, axis=0), high.repeat(2, axis=0)
        high[2 * box, point] = self._round_down[point, middle]
        low[2 * box + 1, point] = self._round_up[point, middle + 1]
        return low, high

    def raised(self, choice: Integers) -> Integers:
        """Each threshold as high as it goes at no cost: safer on new pauses, and useless points drop out."""
        cost = self.cost(choice[None])
        for point in self._points[::-1]:
            tried = np.tile(choice, (len(_INDICES), 1))
            tried[:, point] = _INDICES
            choice = tried[self.cost(tried) == cost][-1]
        return choice


def _bits(flags: NDArray[np.bool_]) -> Bits:
    padded = np.pad(flags, [(0, 0), (0, 0), (0, -flags.shape[-1] % 64)])
    return np.ascontiguousarray(np.packbits(padded, axis=-1)).view(np.uint64)


def _count(bits: Bits) -> NDArray[np.int32]:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int32)
