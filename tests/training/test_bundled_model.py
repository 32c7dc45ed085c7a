from analyzers.models import load_model
from harness.evaluating.cache import Workers
from harness.evaluating.scores import auc, score_set
from harness.options import DataOptions
from harness.sources.lookup import find_model
from scenarios.sets import load_manifest_set


def test_it_is_the_default_is_small_and_has_every_table():
    model, published = find_model(DataOptions()), load_model("published").card
    assert model.name == "bundled"
    assert (model.folder / model.card.heads).stat().st_size < 1_000_000
    assert (set(model.card.commit), set(model.card.eager)) == (set(published.commit), set(published.eager))
    assert [each["synthetic_speech"] for each in model.card.about["trained_on"]] == [True]


def test_on_real_calls_it_ranks_about_as_well_as_its_encoders_classifier(real_data):
    calls = load_manifest_set(real_data / "calls/silences.csv")
    scores = score_set(load_model("bundled"), calls, (0.2, 0.5), Workers(1))
    for ours, frozen in zip(scores.p_end.T, scores.p_base.T, strict=True):
        assert auc(ours, scores.is_end) >= auc(frozen, scores.is_end) - 0.03
