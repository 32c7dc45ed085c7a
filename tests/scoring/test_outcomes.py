from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.base.events import labelled
from harness.scoring.intervals import percentile_interval, rate_interval
from harness.scoring.metrics import measure
from harness.scoring.outcomes import score_silence
from scenarios.silence import Silence

FIELDS = {
    "commit": {"event": "commit", "confirmed": False},
    "confirm": {"event": "commit", "confirmed": True},
    "yes": {"event": "score", "positive": True},
    "no": {"event": "score", "positive": False},
    "vad_stop": {"event": "vad_stop", "stop_secs": 0.2},
}


def scored(timeline, gap_s=None, llm_latency=0.8):
    """A timeline such as `turn_start@-2 yes@.25 commit@.25`; a gap makes it a pause."""
    steps = (step.split("@") for step in f"{timeline} end@9".split())
    events = [FIELDS.get(name, {"event": name}) | {"at": float(at)} for name, at in steps]
    silence = Silence("a", Path("a.wav"), 10.0, "incomplete" if gap_s else "complete", gap_s)
    return score_silence(labelled(0, silence, events), llm_latency, 3.2)


@pytest.mark.parametrize(
    ("timeline", "ended_by", "latency_s", "wait_s"),
    [
        ("turn_start@-2 yes@.25 commit@.25", "model", 0.25, 1.05),
        ("turn_start@-2 no@.25 commit@3", "backstop", 3, 3.8),
        ("turn_start@-2 eager@.25 yes@1.2 confirm@1.2", "model", 1.2, 1.2),
        ("turn_start@-2 eager@.5 yes@1.2 confirm@1.2", "model", 1.2, 1.3),
        ("turn_start@-2 eager@.2 cancel@.3 yes@1.2 commit@1.2", "model", 1.2, 2.0),
        ("turn_start@-2 eager@.2 cancel@.3 eager@.9 yes@1.2 confirm@1.2", "model", 1.2, 1.7),
        ("turn_start@-5 yes@-4 commit@-4 turn_start@-2 vad_start@-2 commit@3", "backstop", 3, 3.8),
        ("turn_start@-2 yes@-.04 commit@-.04", "model", -0.04, 0.76),
        ("turn_start@-2 yes@-.06 commit@-.06", "closed_early", 3.2, 4.0),
        ("", "never_opened", 3.2, 4.0),
        ("turn_start@-2", "never_ended", 3.2, 4.0),
    ],
)
def test_turn_ends(timeline, ended_by, latency_s, wait_s):
    outcome = scored(timeline)
    assert (outcome.ended_by, outcome.latency_s, outcome.wait_s) == (ended_by, latency_s, wait_s)
    assert outcome.split is None


@pytest.mark.parametrize(
    ("timeline", "gap_s", "split", "effective", "talk_over", "generation"),
    [
        ("commit@.25", 0.5, True, True, False, True),
        ("commit@.25", 1.1, True, True, True, True),
        ("commit@.6", 0.5, False, True, False, False),
        ("commit@.5", 0.5, False, True, False, False),
        ("eager@.25 cancel@.7", 0.5, False, False, False, True),
        ("eager@.25 confirm@1.2", 1.3, True, True, True, True),
        ("", 0.5, False, False, False, False),
    ],
)
def test_pauses(timeline, gap_s, split, effective, talk_over, generation):
    outcome = scored(f"turn_start@-2 {timeline}", gap_s)
    assert (outcome.split, outcome.effective_split) == (split, effective)
    assert (outcome.talk_over, outcome.generation) == (talk_over, generation)


def test_a_pause_that_the_vad_never_heard_is_told_apart_though_later_speech_ends_a_turn():
    assert scored("turn_start@.7 yes@2 commit@2", gap_s=0.5).ended_by == "never_opened"


def test_the_vads_offset_is_that_of_its_nearest_stop():
    assert scored("turn_start@-3 vad_stop@-1 vad_stop@.26 vad_stop@2").vad_offset_s == 0.06


def test_rates_pool_counts_and_times_cover_turn_ends_only():
    ends = [scored("turn_start@-2 yes@.2 commit@.2"), scored("turn_start@-2 commit@1.2"), scored("")]
    figures = measure([*ends, scored("turn_start@-2 commit@.2", 0.5), scored("turn_start@-2", 0.5)])
    assert figures["counts"]["split_rate"] == [1, 2]
    assert figures["model_commit_rate"] == 1 / 3
    assert figures["commit_s"] == {"p50": 1.2, "p90": 2.8, "p99": 3.16, "mean": 1.5333}
    assert figures["ended_by"]["complete"]["never_opened"] == 1


def test_a_label_that_is_absent_gives_null_and_never_zero():
    assert measure([scored("")])["split_rate"] is None
    assert measure([scored("", 0.5)])["response_s"]["p50"] is None


def test_four_of_eighty_is_two_to_twelve_per_cent():
    assert rate_interval(4, 80) == pytest.approx((0.0196, 0.1216), abs=1e-4)


def test_percentile_intervals_cover_the_truth_95_times_in_100():
    samples = np.random.default_rng(0).random((1000, 80))
    for share in (0.5, 0.9):
        covered = [low <= share <= high for low, high in (percentile_interval(row, share) for row in samples)]
        assert 0.94 <= np.mean(covered) <= 0.99


@given(st.floats(0, 1), st.floats(0, 2), st.floats(0.05, 4), st.floats(0, 2))
def test_talk_over_implies_a_split_and_a_split_an_llm_call(eager_s, later_s, gap_s, llm_latency):
    outcome = scored(f"turn_start@-2 eager@{eager_s:.2f} confirm@{eager_s + later_s:.2f}", gap_s, llm_latency)
    assert outcome.talk_over <= outcome.split <= outcome.generation
    assert outcome.commit_s <= outcome.response_s <= outcome.commit_s + llm_latency + 1e-4
