"""Learning and the search, on made-up sets whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from threadpoolctl import threadpool_limits

from analyzers.models import Fold, load_model
from analyzers.network import Reading
from analyzers.scorer import Familiarity, Linear, Scorer, packed, word_features
from harness.evaluating.cache import conversation_marks
from harness.evaluating.scores import auc
from harness.fitting import learning
from harness.fitting.fitter import Fitter, Goal
from harness.fitting.learning import find_start
from tests.fitting.samples import made_up

TEN = {"": 0.1}


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def model_with(**card):
    model = load_model("frozen")
    return replace(model, card=model.card.model_copy(update=card))


def fitted(heard, goal=Goal(TEN), model=None):
    folds = np.array([int(silence.group) % 5 for silence in heard.silences])
    return Fitter(model or load_model("frozen"), heard, folds, goal).fit()


def replayed(rule, heard):
    """The share of pauses split, and the mean commit."""
    commit_s, _, _ = heard.decisions(rule, heard.scores(rule))
    return heard.vad.splits(commit_s)[~heard.vad.is_end].mean(), commit_s[heard.vad.is_end].mean()


def ranking(rule, heard):
    return auc(heard.scores(rule)[:, -1], heard.vad.is_end)


def telling(is_end, row):
    return "please" if is_end else "and"


def test_what_the_model_ignores_is_learned_and_shortens_the_wait_on_new_calls():
    heard, new = made_up(300, 1, hidden=1.2), made_up(600, 2, hidden=1.2)
    learned, plain = fitted(heard).rule, fitted(heard, Goal(TEN, learn=False)).rule
    assert plain.scorer is None
    assert ranking(learned, new) > ranking(plain, new) + 0.06
    assert replayed(learned, new)[1] < 0.75 * replayed(plain, new)[1]


@pytest.mark.parametrize("count", [40, 300])
def test_nothing_is_learned_from_vectors_and_words_that_say_nothing(count):
    assert fitted(made_up(count, 3, tell=lambda is_end, row: "abcde"[row // 2 % 5])).rule.scorer is None


def test_another_kind_of_speech_keeps_the_models_score_even_where_the_lesson_is_the_reverse():
    other = made_up(400, 5, hidden=-1.2, shift=8)
    heard = made_up(300, 4, hidden=1.2)
    rule = fitted(heard, model=model_with(kinds={"other": packed(other.pooled.mean(axis=0))})).rule
    assert ranking(rule, made_up(400, 6, hidden=1.2)) > 0.94
    assert ranking(rule, other) == pytest.approx(auc(other.p_base, other.vad.is_end), abs=0.005)
    unguarded = rule.model_copy(update={"scorer": rule.scorer.model_copy(update={"familiar": ()})})
    assert ranking(unguarded, other) < 0.6


@pytest.mark.parametrize(
    ("familiarity", "lowered", "raised"), [(-1, 0, 0), (0.5, -1, 0), (1, -2, 0.5), (1.75, -2, 2), (9, -2, 2)]
)
def test_a_score_is_raised_only_for_speech_more_familiar_than_is_needed_to_lower_it(
    familiarity, lowered, raised
):
    flat, reading = packed(np.zeros(384)), Reading(np.zeros(384, np.float32), 0.5, 0.5, 0.5)
    familiar = (Familiarity(weights=flat, bias=familiarity, margin=0.75),)
    scorers = (Scorer(audio=Linear(weights=flat, bias=bias), familiar=familiar) for bias in (-2, 2))
    assert [each.score(reading) for each in scorers] == pytest.approx(expit([lowered, raised]))


def test_callers_who_are_hard_to_tell_from_the_sets_own_are_cut_off_less_for_the_margin():
    other = made_up(1000, 5, hidden=-1.2, shift=2.5)
    model = model_with(kinds={"other": packed(other.pooled.mean(axis=0))})
    rule = fitted(made_up(300, 4, hidden=1.2), model=model).rule
    familiar = tuple(each.model_copy(update={"margin": 0}) for each in rule.scorer.familiar)
    even = rule.model_copy(update={"scorer": rule.scorer.model_copy(update={"familiar": familiar})})
    assert replayed(rule, other)[0] < replayed(even, other)[0] - 0.04


@pytest.mark.parametrize("share", [0.05, 0.1, 0.2])
def test_on_new_calls_splits_average_within_the_budget_without_leaving_it_unused(share):
    new = made_up(1000, 99)
    rules = [fitted(made_up(100, seed), Goal({"": share}, learn=False)).rule for seed in range(20)]
    assert share / 5 < np.mean([replayed(rule, new)[0] for rule in rules]) <= share


def test_a_tags_budget_holds_for_its_own_pauses():
    heard = made_up(600, 7)
    long = np.array(["long" in each.tags for each in heard.silences]) & ~heard.vad.is_end

    def split(shares):
        rule = fitted(heard, Goal(shares, learn=False)).rule
        return heard.vad.splits(heard.decisions(rule, heard.scores(rule))[0])[long].mean()

    assert split(TEN | {"long": 0.05}) <= 0.05 < 0.15 < split(TEN)


def test_eager_thresholds_answer_sooner_within_their_budget_and_move_no_commit():
    heard = made_up(400, 8)
    plain, eager = (fitted(heard, Goal(TEN, calls, learn=False)).rule for calls in (None, 0.4))
    before, after = (heard.outcomes(rule, heard.scores(rule)) for rule in (plain, eager))
    assert [each.commit_s for each in before] == [each.commit_s for each in after]
    assert 0.25 < np.mean([each.generation for each in after if not each.is_turn_end]) <= 0.4
    assert np.mean([b.wait_s - a.wait_s for b, a in zip(before, after, strict=True) if a.is_turn_end]) > 0.1


def test_words_that_tell_are_kept_unless_they_come_too_late_to_matter_or_there_is_no_stt():
    rule = fitted(made_up(200, 9, tell=telling)).rule
    assert ranking(rule, made_up(200, 10, tell=telling)) > 0.98
    assert not fitted(made_up(200, 9, tell=telling, stt_s=3.0)).rule.uses_words
    assert not fitted(made_up(200, 9, tell=telling), Goal(TEN, words=False)).rule.uses_words


def test_a_word_counts_only_from_when_the_stt_delivers_it():
    texts, which = made_up(2, 0, tell=telling, stt_s=0.5).transcripts([0.1, 0.2, 0.4, 0.5, 0.6])
    assert [texts[each] for each in which[0]] == ["", "well", "well", "well please", "well please"]


def test_a_rule_holds_no_readable_word_and_nothing_of_a_word_that_one_caller_said():
    def tell(is_end, row):
        return "rumpelstiltskin" if is_end and row // 2 % 10 == 0 else telling(is_end, row)

    rule = fitted(made_up(200, 11, tell=tell)).rule
    assert word_features("please") <= set(rule.scorer.words.hashed)
    assert not word_features("rumpelstiltskin") & set(rule.scorer.words.hashed)
    assert "please" not in json.dumps(rule.model_dump(mode="json"))


@pytest.mark.parametrize(
    ("written", "spoken"),
    [("It\u2019s 415.", "it's four one five"), ("Yes, PLEASE!", "yes please"), ("pin 12", "pin 98")],
)
def test_case_punctuation_and_the_value_of_a_number_make_no_difference(written, spoken):
    assert word_features(written) == word_features(spoken) != word_features(f"{spoken} and")


def test_with_no_transcript_a_rule_that_uses_words_goes_by_the_audio():
    scorer = fitted(made_up(200, 9, tell=telling)).rule.scorer
    reading = Reading(np.zeros(384, np.float32), 0.7, 0.7, 0.7)
    assert scorer.score(reading, "") == scorer.model_copy(update={"words": None}).score(reading, "please")


def test_conversations_that_the_model_was_trained_on_are_scored_as_if_it_had_not_been():
    heard = made_up(100, 12, hidden=2)
    heard = replace(heard, p_end=0.01 + 0.98 * heard.vad.is_end[:, None])
    marks = tuple(conversation_marks(heard.silences[:1]))
    rule = fitted(heard, Goal(TEN, learn=False), model_with(conversations=marks)).rule
    assert rule.scorer == Scorer(start="classifier")

    unheard = Scorer(start="classifier", audio=Linear(weights=packed(np.zeros(384)), bias=0))
    model = model_with(conversations=marks, folds=(Fold(conversations=marks, scorer=unheard),))
    assert expit(find_start(model, heard).odds) == pytest.approx(heard.p_base, abs=1e-3)
    assert fitted(heard, model=model).rule.scorer is None


def test_a_scorer_is_shrunk_past_its_least_loss_while_it_ranks_nearly_as_well(monkeypatch):
    heard, new = made_up(300, 1, hidden=1.2), made_up(600, 2, hidden=1.2)
    reverse = made_up(600, 3, hidden=-1.2)
    shrunk = fitted(heard).rule
    monkeypatch.setattr(learning, "_GAIN_GIVEN_UP", 0)
    closest = fitted(heard).rule
    assert ranking(shrunk, new) > ranking(closest, new) - 0.02
    assert ranking(shrunk, reverse) > ranking(closest, reverse) + 0.03


def test_kinds_of_speech_are_never_taken_from_another_encoder_or_window():
    assert learning._kinds(load_model("bundled")) == load_model("frozen").card.kinds != {}
    unknown = model_with(window_s=6.0, kinds={})
    assert fitted(made_up(300, 1, hidden=1.2), model=unknown).rule.scorer.familiar == ()
