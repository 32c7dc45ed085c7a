"""A model's named commit and eager tables.

`python -m harness.fitting.tables frozen` fits a model's tables again on `bundled-dev`, in its own folder.
"""

import sys

from analyzers.models import CARD_NAME, Model, ModelCard, load_model
from analyzers.rules import PUBLISHED_POINTS
from harness.base.outputs import write_output
from harness.evaluating.cache import Workers
from harness.evaluating.scores import score_set
from harness.fitting.folds import require_both_labels
from harness.fitting.search_published import fit_commit, fit_eager
from scenarios.sets import ScenarioSet, load_bundled_set

COMMIT_BUDGETS = {"far5": 0.05, "far10": 0.10, "far15": 0.15}
EAGER_BUDGETS = {"gen20": 0.2, "gen30": 0.3, "gen40": 0.4, "gen50": 0.5}
RULES_WITH_EAGER = ("far10", "far15")


def fit_tables(model: Model, dev: ScenarioSet, workers: Workers = Workers()) -> ModelCard:
    """The model's card with every table fitted on `dev` by the published search."""
    require_both_labels(dev)
    scores = score_set(model, dev, PUBLISHED_POINTS, workers).queried()
    rules = {name: fit_commit(scores, budget) for name, budget in COMMIT_BUDGETS.items()}
    eager = {
        f"{name}_{table}": fit_eager(scores, rules[name], budget).eager_or_never
        for name in RULES_WITH_EAGER
        for table, budget in EAGER_BUDGETS.items()
    }
    note = (
        f"Fitted by the published search on {dev.name}{' (synthetic speech)' if dev.synthetic else ''}: "
        f"{scores.is_end.sum()} turn ends and {(~scores.is_end).sum()} pauses."
    )
    return model.card.model_copy(
        update={
            "commit": {name: rule.commit for name, rule in rules.items()},
            "eager": eager,
            "about": model.card.about | {"tables": note},
        }
    )


if __name__ == "__main__":
    refitted = load_model(sys.argv[1])
    card = fit_tables(refitted, load_bundled_set("bundled-dev"))
    write_output(refitted.folder / CARD_NAME, f"{card.model_dump_json(exclude_none=True)}\n".encode())
