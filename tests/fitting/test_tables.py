import pytest

from analyzers.models import load_model
from analyzers.rules import PUBLISHED_POINTS
from harness.errors import BadInput
from harness.evaluating.cache import Workers
from harness.evaluating.evaluate import rule_figures
from harness.evaluating.scores import score_set
from harness.fitting.tables import COMMIT_BUDGETS, EAGER_BUDGETS, RULES_WITH_EAGER, fit_tables
from scenarios.sets import ScenarioSet, load_bundled_set
from tests.standins import model_folder


def test_fitted_tables_replace_the_cards_own_and_keep_the_rest(tmp_path):
    model = load_model(model_folder(tmp_path, {0.2: 0.1, 0.5: 0.9}, about={"trained": "elsewhere"}))
    card = fit_tables(model, load_bundled_set("bundled-dev").limited(8), Workers(1))
    assert (list(card.commit), list(card.eager)) == (list(model.card.commit), list(model.card.eager))
    # Every silence scores the same, so only a threshold above that spares the pauses.
    assert card.commit["far5"][:2] == (0.12, 0.9)
    assert (card.heads, card.about["trained"]) == (model.card.heads, "elsewhere")
    assert "bundled-dev (synthetic speech): 4 turn ends" in card.about["tables"]


def test_a_set_with_one_label_is_refused():
    with pytest.raises(BadInput, match="both turn ends and pauses"):
        fit_tables(load_model("frozen"), load_bundled_set("bundled-dev").limited(1))


def test_frozens_committed_tables_meet_their_budgets_on_the_dev_split():
    model, dev = load_model("frozen"), load_bundled_set("bundled-dev")
    pauses = ScenarioSet(dev.name, tuple(silence for silence in dev.silences if not silence.is_turn_end))
    scores = score_set(model, pauses, PUBLISHED_POINTS)
    # The int8 model's scores vary a little between processors.
    slack = 3 / len(pauses.silences)
    for name, budget in COMMIT_BUDGETS.items():
        assert rule_figures(scores, model.rule(name), 0.8)["far"] == pytest.approx(budget, abs=slack)
    for name in RULES_WITH_EAGER:
        for table, budget in EAGER_BUDGETS.items():
            calls = rule_figures(scores, model.rule(name, table), 0.8)["generation_rate"]
            assert calls == pytest.approx(budget, abs=slack)
