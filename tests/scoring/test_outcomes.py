import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.base.events import labelled
from harness.scoring.intervals import Resamples
from harness.scoring.metrics import measure
from harness.scoring.outcomes import score_silence
from harness.scoring.predict import VadSilences
from harness.store.summary import why_broken
from scenarios.silence import Silence

FIELDS = {
    "commit": {"event": "commit", "confirmed": False},
    "confirm": {"event": "commit", "confirmed": True},
    "yes": {"event": "score", "positive": True},
    "no": {"event": "score", "positive": False},
    "vad_stop": {"event": "vad_stop", "stop_secs": 0.2},
}


def block(timeline, gap_s=None, turn_s=None):
    """A timeline such as `speech@-2 yes@.25 commit@.25`, where `speech` opens a turn. A gap makes a pause."""
    timeline = re.sub(r"speech(@\S+)", r"vad_start\1 turn_start\1", timeline)
    steps = (step.split("@") for step in f"{timeline} end@9".split())
    events = [FIELDS.get(name, {"event": name}) | {"at": float(at)} for name, at in steps]
    silence = Silence("a", Path("a.wav"), 10.0, "incomplete" if gap_s else "complete", gap_s, turn_s=turn_s)
    return labelled(0, silence, events)


def scored(timeline, gap_s=None, llm_latency=0.8, turn_s=None):
    return score_silence(block(timeline, gap_s, turn_s), llm_latency, 3.2)


@pytest.mark.parametrize(
    ("timeline", "ended_by", "wait_s", "published"),
    [
        ("speech@-2 yes@.25 commit@.25", "model", 1.05, (0.25, 1.05)),
        ("speech@-2 no@.25 commit@3", "backstop", 3.8, (3, 3.8)),
        ("speech@-2 eager@.25 yes@1.2 confirm@1.2", "model", 1.2, (1.2, 1.2)),
        ("speech@-2 eager@.5 yes@1.2 confirm@1.2", "model", 1.3, (1.2, 1.3)),
        ("speech@-2 eager@.2 cancel@.3 yes@1.2 commit@1.2", "model", 2.0, (1.2, 2.0)),
        ("speech@-2 eager@.2 cancel@.3 eager@.9 yes@1.2 confirm@1.2", "model", 1.7, (1.2, 1.7)),
        ("speech@-5 yes@-4 commit@-4 speech@-2 commit@3", "backstop", 3.8, (3, 3.8)),
        ("speech@-2 yes@-.04 commit@-.04", "model", 0.76, (-0.04, 0.76)),
        # A cough drops the first reply, so the caller waits for the second.
        ("speech@-2 yes@.2 commit@.2 speech@.6 vad_stop@1 commit@1.5", "model", 2.3, (0.2, 1.0)),
        ("speech@-2 yes@.2 commit@.2 speech@.6", "model", None, (0.2, 1.0)),
        ("speech@-2 yes@-.06 commit@-.06", "closed_early", 0.74, (3.2, 4.0)),
        ("speech@-2 yes@-1.5 commit@-1.5", "closed_early", None, (3.2, 4.0)),
        ("", "never_opened", None, (3.2, 4.0)),
        ("speech@-2", "never_ended", None, (3.2, 4.0)),
    ],
)
def test_turn_ends(timeline, ended_by, wait_s, published):
    outcome = scored(timeline)
    assert (outcome.ended_by, outcome.wait_s, outcome.unanswered) == (ended_by, wait_s, wait_s is None)
    assert (outcome.published_commit_s, outcome.published_response_s) == published
    assert (outcome.split, outcome.cut_short) == (None, ended_by == "closed_early")


# Each result is split, talk-over and LLM call: first as the caller had it, then as the authors count it.
@pytest.mark.parametrize(
    ("timeline", "gap_s", "lived", "published"),
    [
        ("vad_stop@.2 commit@.25 speech@.7", 0.5, "101", "101"),
        ("vad_stop@.2 commit@.25 speech@1.3", 1.1, "111", "111"),
        ("vad_stop@.2 eager@.25 confirm@1.2 speech@1.5", 1.3, "111", "111"),
        ("vad_stop@.2 eager@.25 vad_start@.7 cancel@.7", 0.5, "001", "001"),
        # After the caller has gone on, but before the VAD says so, however long that takes.
        ("vad_stop@.2 commit@.6 speech@.7", 0.5, "101", "000"),
        ("vad_stop@.2 commit@1.2 speech@1.3", 0.5, "101", "000"),
        ("vad_stop@.2 commit@.25 speech@1.2", 1.0, "111", "101"),
        ("vad_stop@.2 eager@.6 vad_start@.7 cancel@.7", 0.5, "001", "000"),
        ("vad_stop@.2 commit@1.2", 0.5, "111", "000"),
        ("vad_stop@.3 commit@.3 speech@.5", 0.25, "101", "000"),
        ("vad_stop@.2 vad_start@.4 vad_stop@.9 commit@1.1 speech@1.2", 1.0, "101", "000"),
        # The stop was on its way when the VAD spoke.
        ("vad_stop@.2 vad_start@.7 commit@.71 turn_start@.71", 0.5, "101", "000"),
        # A stop after the next words is another silence's, whether or not the VAD noticed this one.
        ("vad_stop@.2 vad_start@.55 vad_stop@.68 commit@.69 speech@2", 0.5, "000", "000"),
        ("vad_stop@1.5 commit@1.5 speech@2", 0.25, "000", "000"),
        # Closed while the caller spoke.
        ("commit@-.3 vad_stop@.2 speech@.4", 0.2, "101", "000"),
        ("commit@-1 vad_stop@.2 speech@.7", 0.5, "111", "000"),
    ],
)
def test_pauses(timeline, gap_s, lived, published):
    found = scored(f"speech@-2 {timeline}", gap_s)
    assert f"{found.split:d}{found.talk_over:d}{found.generation:d}" == lived
    assert (
        f"{found.published_split:d}{found.published_talk_over:d}{found.published_generation:d}" == published
    )


@pytest.mark.parametrize("timeline", ["", "speech@.7 commit@2", "speech@-8 vad_stop@-6 commit@-6"])
def test_a_pause_with_no_turn_open_is_left_out_and_never_counted_as_held(timeline):
    unheard, split = scored(timeline, 0.5, turn_s=1), scored("speech@-2 commit@.2", 0.5)
    assert (unheard.no_turn_open, unheard.split) == (True, None)
    assert measure([unheard, split])["counts"]["split_rate"] == [1, 1]
    assert measure([unheard])["split_rate"] is None


def test_a_stop_before_the_last_words_cut_this_turn_only_if_speech_went_on():
    assert scored("speech@-8 commit@-6 vad_stop@.2", 0.5).split
    assert scored("speech@-8 vad_stop@-1.5 commit@-1.5", 0.5).no_turn_open
    assert scored("speech@-8 vad_stop@-.5 commit@-.5", 0.5).split
    assert scored("speech@-8 vad_stop@-.5 commit@-.5", 0.5, turn_s=0.3).no_turn_open


def test_a_pause_that_the_vad_never_heard_is_told_apart_though_later_speech_ends_a_turn():
    assert scored("turn_start@.7 yes@2 commit@2", gap_s=0.5).ended_by == "never_opened"


def test_the_vads_offset_is_that_of_its_nearest_stop():
    assert scored("turn_start@-3 vad_stop@-1 vad_stop@.26 vad_stop@2").vad_offset_s == 0.06


def test_rates_pool_counts_and_times_cover_turn_ends_only():
    ends = [scored("turn_start@-2 yes@.2 commit@.2"), scored("turn_start@-2 commit@1.2"), scored("")]
    figures = measure([*ends, scored("turn_start@-2 commit@.2", 0.5), scored("turn_start@-2", 0.5)])
    assert figures["counts"]["split_rate"] == [1, 2]
    assert figures["model_commit_rate"] == 1 / 3
    assert figures["commit_s"] == {"p50": 0.7, "p90": 1.1, "p99": 1.19, "mean": 0.7}
    assert figures["unanswered_rate"] == 1 / 3
    assert figures["published"]["commit_s"] == {"p50": 1.2, "p90": 2.8, "p99": 3.16, "mean": 1.5333}
    assert figures["ended_by"]["complete"]["never_opened"] == 1


def test_a_label_that_is_absent_gives_null_and_never_zero():
    assert measure([scored("")])["split_rate"] is None
    assert measure([scored("")])["response_s"]["p50"] is None
    assert measure([scored("", 0.5)])["response_s"]["p50"] is None


def test_four_of_eighty_is_two_to_twelve_per_cent_unless_one_conversation_has_them_all():
    resamples = Resamples([str(n % 8) for n in range(80)])
    assert resamples.rate(1.0 * (np.arange(80) < 4)) == pytest.approx((0.0196, 0.1216), abs=0.005)
    assert resamples.rate(1.0 * np.isin(np.arange(80), [0, 8, 16, 24]))[1] > 0.25


@given(st.floats(0, 1), st.floats(0, 2), st.floats(0.05, 4), st.floats(0, 2))
def test_talk_over_implies_a_split_and_a_split_an_llm_call(eager_s, later_s, gap_s, llm_latency):
    outcome = scored(f"turn_start@-2 eager@{eager_s:.2f} confirm@{eager_s + later_s:.2f}", gap_s, llm_latency)
    assert outcome.talk_over <= outcome.split <= outcome.generation
    assert outcome.published_split <= outcome.split
    assert outcome.commit_s <= outcome.response_s <= outcome.commit_s + llm_latency + 1e-4


ANSWERED = "speech@-2 vad_stop@.2 commit@.2"


@pytest.mark.parametrize(
    ("timeline", "why", "remedy"),
    [
        ("", "the VAD heard no speech", "channel"),
        ("vad_start@-2 vad_stop@.2", "no turn was opened", "start and mute strategies"),
        ("speech@-2 vad_stop@.2", "still open", "--pipeline agent"),
        ("speech@-2 commit@-1.9", "closed while the caller spoke", "replay show"),
        (f"{ANSWERED} speech@.5", "no reply was heard", "noise"),
    ],
)
def test_a_run_that_leaves_many_turn_ends_unanswered_is_broken_and_says_why(timeline, why, remedy):
    def broken(missed, of):
        return why_broken([scored(timeline)] * missed + [scored(ANSWERED)] * (of - missed))

    assert (broken(5, 20), broken(1, 2)) == (None, None)
    assert broken(6, 20)["why"].startswith("6 of 20 turn ends got no reply")
    assert (why in broken(1, 1)["why"], remedy in broken(1, 1)["try"]) == (True, True)


def test_a_strategy_that_leaves_nearly_every_turn_to_the_stop_timeout_is_broken():
    rescued = scored("speech@-2 vad_stop@.2 commit@5.2 stop_timeout@5.2")
    assert "4 of 4 turn ends to Pipecat's stop timeout" in why_broken([rescued] * 4)["why"]
    assert why_broken([rescued, scored(ANSWERED)] * 2) is None


def test_turns_that_only_transcripts_opened_and_ended_do_not_hide_a_deaf_vad():
    deaf = scored("turn_start@-2 commit@1")
    assert why_broken([deaf] * 3)["why"] == "the VAD heard no speech before 3 of 3 turn ends"
    assert why_broken([deaf, scored(ANSWERED)] * 2) is None


def test_pauses_alone_are_broken_if_no_turn_opens():
    assert why_broken([scored("", 0.5)] * 3)["why"].startswith("3 of 3 silences had no turn open")
    assert why_broken([scored("speech@-2", 0.5)] * 3) is None


@pytest.mark.parametrize(
    ("failing", "lost"), [({7, 50}, False), ({97, 98, 99}, True), (range(0, 99, 5), True)]
)
def test_a_lost_server_breaks_a_run_though_silence_ends_every_turn(failing, lost):
    outcomes = [replace(scored(ANSWERED), server_failures=int(n in failing)) for n in range(100)]
    assert bool(why_broken(outcomes)) == lost


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(2, 20), st.integers(1, 30))
def test_a_predicted_timer_is_scored_as_the_same_timer_replayed(lengths, tenths, gap):
    """Speech and silence alternate from 2 s before the label, with no regard for it."""
    edges = (np.cumsum([-20, *lengths]) / 10).tolist()
    seconds, gap_s, steps, is_open = tenths / 10 + 0.01, gap / 10 + 0.03, [], False
    for position, (at, following) in enumerate(zip(edges, [*edges[1:], 9], strict=True)):
        if position % 2 == 0:
            steps.append(f"{'vad_start' if is_open else 'speech'}@{at}")
            is_open = True
            continue
        steps.append(f"vad_stop@{at}")
        if (due := round(at - 0.2 + seconds, 4)) < following:
            steps.append(f"commit@{due}")
            is_open = False
    log = block(" ".join([*steps, "audio_end@9"]), gap_s)
    replayed, heard = score_silence(log, 0.8, 3.2), VadSilences.of([log])
    commit_s = heard.timer(seconds)
    [predicted] = heard.outcomes(commit_s, np.array([np.inf]), np.array([False]), 0.8, 3.2)
    assert predicted.split == (heard.splits(commit_s)[0] if heard.judged(commit_s)[0] else None)
    assert predicted.split == replayed.split
    # Only a silence's first stop is predicted.
    if sum(event["event"] == "commit" for event in log.events) <= 1:
        assert predicted.talk_over == replayed.talk_over
