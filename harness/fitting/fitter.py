"""Puts learning and the search together into a rule, and judges that on conversations it has not seen."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from analyzers.models import Model
from analyzers.rules import PUBLISHED_BACKSTOP_S, FittedVad, Rule
from harness.errors import BadInput
from harness.evaluating.scores import Flags, Numbers, Scores
from harness.fitting import search_published
from harness.fitting.hearing import Heard, Indices
from harness.fitting.learning import Learner, Without, find_start
from harness.fitting.search import Search, budgets_for
from harness.scoring.outcomes import Outcome

# Words must save this much of the mean wait to be worth needing an STT for.
_WORDS_GAIN_S = 0.01
_MOST_WEIGHT = 5


@dataclass(frozen=True)
class Goal:
    """What a rule must keep to, and may use.

    Attributes:
        max_split: By tag, with "" for all pauses.
        labelled: Scores timed from the labels, if the published search is to be used.
    """

    max_split: dict[str, float]
    max_generations: float | None = None
    max_backstop_s: float = 5.0
    learn: bool = True
    words: bool = True
    labelled: Scores | None = None


class Judged(NamedTuple):
    """Held-out rows.

    Attributes:
        outcomes: Of the `baseline`, the best `timer` and the `fitted` rule.
        ranked: For their VAD stops: the score that was started from, the rule's, and the label.
        splits: By budget, whether each of its pauses was split.
    """

    outcomes: dict[str, list[Outcome]]
    ranked: Numbers
    splits: dict[str, list[bool]]


class Choice(NamedTuple):
    """A rule, its mean wait on the rows that it was fitted on, and scores that are out of sample for all."""

    fitter: "Fitter"
    rule: Rule
    wait_s: float
    scores: Numbers
    without: Without

    def timer(self) -> Rule:
        """The best timer, fitted in the same way."""
        return self.fitter.search.timer(self.fitter.rows(self.without), self.fitter.budgets).rule

    def judge(self, other: Heard | None = None) -> Judged:
        """On another set, or else on the folds that it was fitted without."""
        fitter, heard = self.fitter, other or self.fitter.heard
        start = expit(find_start(fitter.model, heard).odds)
        if other:
            rows = np.ones(len(other.silences), bool)
            scores = other.scores(self.rule, start if fitter.model.card.folds else None)
        else:
            rows, scores = ~fitter.rows(self.without), self.scores
        fitted = heard.outcomes(self.rule, scores, rows)
        outcomes = {
            "baseline": list(compress(heard.baseline, rows)),
            "timer": heard.outcomes(self.timer(), scores[:, :0], rows),
            "fitted": fitted,
        }
        splits = {
            budget.name: [
                each.split for each in compress(fitted, budget.rows[rows]) if each.split is not None
            ]
            for budget in budgets_for(heard, fitter.goal.max_split)
        }
        ranked = np.array([start, scores[:, -1 if self.rule.ask_once else 0], heard.stops.is_end])
        return Judged(outcomes, ranked[:, rows[heard.row] & heard.labelled], splits)

    def require_within_reach(self) -> None:
        """Where no rule keeps to the budgets, this is the one that comes nearest."""
        commit_s, vad = self.fitter.heard.decisions(self.rule, self.scores)[0], self.fitter.heard.vad
        # No backstop helps where Pipecat ends the turn itself, which the report tells of.
        heard = ~np.isin(np.arange(len(commit_s)), list(self.fitter.heard.unheard))
        for name, share, rows in self.fitter.budgets:
            splits = (vad.splits(commit_s) & heard)[rows & vad.judged(commit_s)]
            if splits.sum() > search_published.allowance(share, len(splits)):
                raise BadInput(
                    f"{splits.mean():.1%} of the {f'{name} pauses'.strip()} outlast a "
                    f"{self.fitter.goal.max_backstop_s:g} s backstop, which is over the budget "
                    "whatever the score; raise --max-split or --max-backstop"
                )


class Fitter:
    """Fits rules behind one VAD setting. `folds` has an entry for each silence of the set."""

    def __init__(self, model: Model, heard: Heard, folds: Indices, goal: Goal) -> None:
        self.model, self.heard, self.goal = model, heard, goal
        self.budgets = budgets_for(heard, goal.max_split)
        backstops_s = sorted({min(PUBLISHED_BACKSTOP_S, goal.max_backstop_s), goal.max_backstop_s})
        self.search = Search(heard, np.resize(folds, len(heard.silences)), backstops_s)
        self._learner = None
        if goal.learn:
            # A pause under a tighter budget costs more to get wrong. A silence's variants count as one.
            tighter = [
                min(goal.max_split[""] / max(budget.share, 1e-9), _MOST_WEIGHT) * budget.rows
                for budget in self.budgets
            ]
            weights = (np.max(tighter, axis=0) * ~heard.vad.is_end).clip(1) * len(folds) / len(heard.silences)
            self._learner = Learner(model, heard, self.search.points, self.search.folds, weights)

    def rows(self, without: Without) -> Flags:
        return ~np.isin(self.search.folds, list(without))

    def fit(self, without: Without = frozenset()) -> Choice:
        rows, goal = self.rows(without), self.goal
        if goal.labelled:
            scores = goal.labelled.rows(rows[: len(goal.labelled.is_end)])
            rule = search_published.fit_commit(scores, goal.max_split[""])
            if goal.max_generations is not None:
                llm_s = self.heard.configuration.llm.mean
                rule = search_published.fit_eager(scores, rule, goal.max_generations, llm_s)
            return Choice(self, rule, 0.0, self.heard.p_end, without)

        if self._learner:
            candidates = list(self._learner.candidates(without, goal.words))
        else:
            candidates = [find_start(self.model, self.heard).unlearned(len(self.search.points))]
        found = [self.search.commit(each.odds, rows, self.budgets) for each in candidates]
        best = int(np.argmin([each.wait_s + _WORDS_GAIN_S * place for place, each in enumerate(found)]))
        (rule, wait_s), learned = found[best], candidates[best]
        if goal.max_generations is not None:
            calls = budgets_for(self.heard, {"": goal.max_generations})
            rule = self.search.eager(rule, learned.odds, rows, calls)
        vad = FittedVad(**self.heard.configuration.vad._asdict())
        rule = rule.model_copy(update={"scorer": learned.scorer, "vad": vad})
        return Choice(self, rule, wait_s, expit(learned.odds[:, : len(rule.points)]), without)
