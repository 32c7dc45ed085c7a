"""The quickest thresholds within a budget that will also hold on other conversations.

A rule has three numbers: the log-odds that commit at once, how fast that falls as the silence grows, and the
backstop. So the surer the score, the shorter the wait.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from analyzers.rules import NEVER, Rule, Thresholds
from analyzers.scorer import SUREST, log_odds
from harness.evaluating.scores import Flags, Numbers, timer
from harness.fitting.hearing import Heard, Indices
from harness.scoring.replies import heard_at

HOLD_S = 0.8
_STEP_S = 0.1
# Seconds more to wait for each unit of log-odds less.
_WAITS_S = (0.12, 0.22, 0.4)
# The shares of the pauses that a level lets through, closest where budgets are.
_SHARES = np.linspace(0, 1, 80) ** 2
# In standard errors of the budget's own count.
_MARGINS = (0.7, 1.0, 1.5, 2.0)
# What a turn end that gets no answer counts as.
_UNANSWERED_S = 10.0


class Budget(NamedTuple):
    """At most `share` of the pauses among `rows`."""

    name: str
    share: float
    rows: Flags


def budgets_for(heard: Heard, shares: Mapping[str, float]) -> list[Budget]:
    """From shares by tag, with "" for all pauses. Each must hold in every variant."""
    variants = heard.variants
    tagged = {
        tag: np.array([not tag or tag in map(str.lower, silence.all_tags) for silence in heard.silences])
        for tag in shares
    }
    return [
        Budget(f"{tag} {variant}".strip(), share, tagged[tag] & (variants == variant))
        for tag, share in shares.items()
        for variant in dict.fromkeys(variants.tolist())
    ]


class Found(NamedTuple):
    """A rule, and its mean wait in seconds on the rows that it was chosen on."""

    rule: Rule
    wait_s: float


def points_between(vad_stop_s: float, backstop_s: float) -> tuple[float, ...]:
    later = (round(step * _STEP_S, 6) for step in range(1, math.ceil(backstop_s / _STEP_S)))
    return (vad_stop_s, *(point for point in later if vad_stop_s < point < backstop_s))


class Search:
    """`folds` has an entry for each row of `heard`. Each method looks only at the rows that it is given."""

    def __init__(self, heard: Heard, folds: Indices, backstops_s: Sequence[float]) -> None:
        self.heard, self.folds, self.backstops_s = heard, folds, backstops_s
        self.points = points_between(heard.configuration.vad.stop_secs, max(backstops_s))
        self._time = cache(lambda due_s, hold_s: heard.times(np.full(len(heard.row), due_s), hold_s))

    def timer(self, rows: Flags, budgets: Sequence[Budget]) -> Found:
        seconds = [*self.points, max(self.backstops_s)]
        commit_s = self.heard.earliest(self._times(seconds, 0.0))
        best, wait_s = self._choose(commit_s, self.heard.vad.splits(commit_s), commit_s, rows, budgets)
        return Found(timer(seconds[best]), wait_s)

    def commit(self, odds: Numbers, rows: Flags, budgets: Sequence[Budget]) -> Found:
        """The least mean commit latency."""
        at_points, at_backstops = self._times(self.points, HOLD_S), self._times(self.backstops_s, HOLD_S)
        shapes, commits = list[tuple[float, float, float]](), []
        for wait_s in _WAITS_S:
            levels, due = self._levels(odds, wait_s, at_points, rows)
            for backstop_s, at_backstop in zip(self.backstops_s, at_backstops, strict=True):
                times = np.vstack([at_points[: bisect_left(self.points, backstop_s)], at_backstop])
                commits.append(self.heard.earliest(_at(times, due.clip(0, len(times) - 1))))
                shapes += product(levels, [wait_s], [backstop_s])
        commit_s = np.vstack(commits)
        best, mean_s = self._choose(commit_s, self.heard.vad.splits(commit_s), commit_s, rows, budgets)
        level, wait_s, backstop_s = shapes[best]
        points = self.points[: max(1, bisect_left(self.points, backstop_s))]
        commit = _thresholds(level, wait_s, points)
        return Found(
            Rule(points=points, commit=commit, backstop_s=backstop_s, ask_once=True, hold_s=HOLD_S), mean_s
        )

    def eager(self, rule: Rule, odds: Numbers, rows: Flags, budgets: Sequence[Budget]) -> Rule:
        """Add the eager thresholds with the least mean response. The budgets are for LLM calls."""
        odds, vad = odds[:, : len(rule.points)], self.heard.vad
        commit_s = self.heard.decisions(rule, expit(odds))[0]
        commits_at = np.searchsorted(rule.points, rule.decision_times(expit(odds))[0])
        times = self._times([*rule.points, math.inf], rule.hold_s)
        shapes, eagers = list[tuple[float, float]](), []
        for wait_s in _WAITS_S:
            levels, due = self._levels(odds, wait_s, times[:-1], rows)
            eagers.append(self.heard.earliest(np.where(due < commits_at, _at(times, due), np.inf)))
            shapes += product(levels, [wait_s])
        called_s = np.minimum(np.vstack(eagers), commit_s)
        commit_s = np.broadcast_to(commit_s, called_s.shape)
        response_s = heard_at(called_s, commit_s, self.heard.configuration.llm.mean)
        calls = vad.judged(commit_s) & np.isfinite(called_s) & (called_s <= vad.heard_again_s)
        best, _ = self._choose(commit_s, calls, response_s, rows, budgets)
        return rule.model_copy(update={"eager": _thresholds(*shapes[best], rule.points)})

    def _times(self, due_s: Sequence[float], hold_s: float) -> Numbers:
        return np.array([self._time(each, hold_s) for each in due_s])

    def _levels(
        self, odds: Numbers, wait_s: float, times: Numbers, rows: Flags
    ) -> tuple[list[float], Indices]:
        """Levels just above those that split some pause and, as (levels, stops), where each is met."""
        points = np.array(self.points[: len(times)])
        reached = np.maximum.accumulate(odds.clip(*log_odds([0, 1])) + points / wait_s, axis=1)
        harmful = self.heard.stops.splits(times).T & rows[self.heard.row, None]
        critical = np.where(harmful, reached, -np.inf).max(axis=1)
        critical = np.append(critical[np.isfinite(critical)], reached.min() - 1)
        levels = np.append(np.unique(np.quantile(critical, 1 - _SHARES, method="nearest")) + 0.01, np.inf)
        # How many of a stop's points fall short of each level.
        met = np.zeros((len(levels) + 1, len(odds)), np.intp)
        for column in np.searchsorted(levels, reached, "right").T:
            met[column, np.arange(len(odds))] += 1
        return levels.tolist(), met.cumsum(axis=0)[:-1]

    def _choose(
        self, commit_s: Numbers, spent: Flags, wait_s: Numbers, rows: Flags, budgets: Sequence[Budget]
    ) -> tuple[int, float]:
        """The best of some candidates and its mean wait, from arrays of (candidates, rows).

        A new pause is as likely as each of these to be the worst, so one more is counted than was seen.
        Choosing among candidates flatters them further, so the budgets are then tightened by the least
        margin with which this same choice keeps to them on folds that it leaves out.
        """
        in_fold = (self.folds[:, None] == np.unique(self.folds[rows])) & rows[:, None]
        in_budget = np.hstack([in_fold & budget.rows[:, None] for budget in budgets]).astype(np.float32)
        counts, pauses = (
            (flags.astype(np.float32) @ in_budget).reshape(len(spent), len(budgets), -1)
            for flags in (spent, self.heard.vad.judged(commit_s))
        )
        ends = self.heard.vad.is_end
        waits = np.nan_to_num(wait_s[:, ends], posinf=_UNANSWERED_S) @ in_fold[ends]
        shares = np.array([budget.share for budget in budgets])

        def best(folds: Flags, margin: float) -> int:
            expected = shares * (pauses @ folds + 1)
            allowed = (expected - 1 - margin * np.sqrt(expected * (1 - shares))).round(4).clip(0)
            excess = (counts @ folds - allowed).clip(0).sum(axis=1)
            return int(np.lexsort((counts[:, 0] @ folds, (waits @ folds).round(6), excess))[0])

        each_fold = np.eye(in_fold.shape[1], dtype=bool)
        for margin in _MARGINS if len(each_fold) > 1 else _MARGINS[:1]:
            held_out = ([best(~fold, margin) for fold in each_fold], slice(None), np.arange(len(each_fold)))
            if (counts[held_out].sum(axis=0) <= shares * pauses[held_out].sum(axis=0)).all():
                break
        chosen = best(np.ones(len(each_fold), bool), margin)
        return chosen, float(waits[chosen].sum() / max(1, in_fold[ends].sum()))


def _at(times: Numbers, due: Indices) -> Numbers:
    """From (points, stops), each stop's time at its own point. Twice as quick as take_along_axis."""
    return times.T.take(due + np.arange(times.shape[1]) * len(times))


def _thresholds(level: float, wait_s: float, points: Sequence[float]) -> Thresholds:
    scores = expit(level - np.array(points) / wait_s)
    return tuple(np.select([scores > 1 - SUREST, scores < SUREST], [NEVER, 0.0], scores.round(7)).tolist())
