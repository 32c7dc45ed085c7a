"""A model's named commit and eager tables.

`python -m harness.fitting.tables frozen` fits a model's tables again on `bundled-dev`, in its own folder.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from analyzers.models import CARD_NAME, Model, ModelCard, load_model
from analyzers.rules import PUBLISHED_BACKSTOP_S, PUBLISHED_POINTS, Rule
from harness.base.outputs import write_output
from harness.evaluating.cache import Workers
from harness.evaluating.scores import score_set
from harness.fitting import search_published
from harness.fitting.folds import deal_folds, require_both_labels
from harness.fitting.hearing import NO_BASELINE, hear_set
from harness.fitting.learning import find_start
from harness.fitting.search import Budget, Search
from harness.plan.grid import Configuration, on_set
from scenarios.conditions import parse_condition
from scenarios.sets import ScenarioSet, load_bundled_set

COMMIT_BUDGETS = {"far5": 0.05, "far10": 0.10, "far15": 0.15}
EAGER_BUDGETS = {"gen20": 0.2, "gen30": 0.3, "gen40": 0.4, "gen50": 0.5}
RULES_WITH_EAGER = ("far10", "far15")
_LINES = ("clean", "phone+noise:20")

# For a budget of splits; for a rule and a budget of LLM calls; and how they work, in words.
Searches = tuple[Callable[[float], Rule], Callable[[Rule, float], Rule], str]


def fit_tables(model: Model, found: ScenarioSet, workers: Workers = Workers()) -> ModelCard:
    """The model's card with every table fitted on a set: as `fit` does if it has folds, else as published."""
    require_both_labels(found)
    search = _behind_the_vad if model.card.folds else _as_published
    fit_commit, fit_eager, how = search(model, found, workers)
    rules = {name: fit_commit(budget) for name, budget in COMMIT_BUDGETS.items()}
    ends = sum(silence.is_turn_end for silence in found.silences)
    note = (
        f"Fitted {how} on {found.name}{' (synthetic speech)' if found.synthetic else ''}: "
        f"{ends} turn ends and {len(found.silences) - ends} pauses."
    )
    tables = {
        **rules["far10"].model_dump(include={"ask_once", "hold_s"}),
        "points": rules["far10"].points,
        "commit": {name: rule.commit for name, rule in rules.items()},
        "eager": {
            f"{name}_{table}": fit_eager(rules[name], budget).eager_or_never
            for name in RULES_WITH_EAGER
            for table, budget in EAGER_BUDGETS.items()
        },
    }
    return model.card.model_copy(update={**tables, "about": model.card.about | {"tables": note}})


def _as_published(model: Model, found: ScenarioSet, workers: Workers) -> Searches:
    scores = score_set(model, found, PUBLISHED_POINTS, workers)
    commit, eager = partial(search_published.fit_commit, scores), partial(search_published.fit_eager, scores)
    return commit, eager, "by the published search"


def _behind_the_vad(model: Model, found: ScenarioSet, workers: Workers) -> Searches:
    grid = [Configuration(NO_BASELINE, condition=parse_condition(each), cpu_scale=0) for each in _LINES]
    heard = hear_set(model, found, on_set(grid, found, ()), workers=workers)
    search = Search(heard, np.resize(deal_folds(found), len(heard.silences)), [PUBLISHED_BACKSTOP_S])
    odds, rows = find_start(model, heard).unlearned(len(search.points)).odds, search.folds >= 0
    return (
        lambda share: search.commit(odds, rows, [Budget("", share, rows)]).rule,
        lambda rule, share: search.eager(rule, odds, rows, [Budget("", share, rows)]),
        f"with held-out scores, as recorded and with {_LINES[1]},",
    )


if __name__ == "__main__":
    refitted = load_model(sys.argv[1])
    card = fit_tables(refitted, load_bundled_set("bundled-dev"))
    write_output(refitted.folder / CARD_NAME, card.encoded())
