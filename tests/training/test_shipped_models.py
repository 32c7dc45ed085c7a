import pytest

from analyzers.models import load_model
from harness.evaluating.cache import Workers, conversation_marks
from harness.evaluating.scores import auc, score_set
from harness.options import DataOptions
from harness.sources.lookup import find_model
from scenarios.sets import load_manifest_set


def test_the_offline_default_is_conversation():
    assert find_model(DataOptions()).name == "conversation"


@pytest.mark.parametrize(("name", "synthetic"), [("bundled", True), ("conversation", False)])
def test_each_is_small_has_every_table_and_says_what_it_heard(name, synthetic):
    model, published = load_model(name), load_model("published").card
    assert (model.folder / model.card.heads).stat().st_size < 1_000_000
    assert (set(model.card.commit), set(model.card.eager)) == (set(published.commit), set(published.eager))
    assert [each["synthetic_speech"] for each in model.card.about["trained_on"]] == [synthetic]


def test_conversation_knows_its_training_interviews_and_beats_its_classifier_on_others(
    real_data,
):
    model = load_model("conversation")
    trained_on, others = (load_manifest_set(real_data / f"interviews/{name}.csv") for name in ("fit", "test"))
    assert set(conversation_marks(trained_on.silences)) == set(model.card.conversations)
    assert not set(conversation_marks(others.silences)) & set(model.card.conversations)
    scores = score_set(model, others.limited(60), (0.2,), Workers(1))
    assert auc(scores.p_end[:, 0], scores.is_end) > auc(scores.p_base[:, 0], scores.is_end) + 0.03


def test_on_real_calls_bundled_ranks_about_as_well_as_its_encoders_classifier(real_data):
    calls = load_manifest_set(real_data / "calls/silences.csv")
    scores = score_set(load_model("bundled"), calls, (0.2, 0.5), Workers(1))
    for ours, frozen in zip(scores.p_end.T, scores.p_base.T, strict=True):
        assert auc(ours, scores.is_end) >= auc(frozen, scores.is_end) - 0.03
