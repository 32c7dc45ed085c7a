import io
import os
from itertools import pairwise

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState
from pipecat.frames.frames import MetricsFrame, VADUserStoppedSpeakingFrame
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy

from analyzers import (
    StreamingEOTAnalyzer,
    StreamingEOTParams,
    load_model,
)
from analyzers.errors import AnalyzerError
from analyzers.rules import NEVER, Rule
from analyzers.stream import SILENCE_GRID
from harness.pipeline.fast_clock import run_fast
from tests.analyzers.calls import analyzer_for, both_strategies, call, noise, pcm, plain_stop

CADENCES = ["decisions", "continuous"]
both_cadences = pytest.mark.parametrize("cadence", CADENCES)
NEVER_ENDS = Rule(commit=(1, 1, 1))


def outcomes(analyzer):
    return [(each.commit_at, each.commit, each.eager, each.score.tau_vec) for each in analyzer.decisions]


def p_ends(analyzer):
    return [decision.score.p_end for decision in analyzer.decisions]


@both_cadences
@both_strategies
@pytest.mark.parametrize(("p_end", "ends_at"), [(0.99, 0.2), (0.9, 0.5), (0.85, 1.2), (0.7, 3.0)])
def test_the_turn_ends_at_the_first_threshold_reached_or_the_backstop(
    scripted, cadence, strategy, p_end, ends_at
):
    analyzer = analyzer_for(scripted(p_end), cadence=cadence, worker=False)
    assert call(analyzer, strategy=strategy).events == plain_stop(ends_at)


@both_cadences
def test_with_a_worker_the_first_decision_is_awaited_and_later_ones_come_a_frame_on(scripted, cadence):
    assert call(analyzer_for(scripted(0.99), cadence=cadence)).events == plain_stop(0.2)
    assert call(analyzer_for(scripted(0.9), cadence=cadence)).events == plain_stop(0.52)


def test_a_score_equal_to_the_threshold_commits(scripted):
    assert call(analyzer_for(scripted(0.5), "one_shot")).events == plain_stop(0.2)


def test_the_published_call_takes_any_pair_of_files(scripted):
    encoder, heads = map(str, load_model(scripted({0.2: 0.1, 0.5: 0.6, 1.2: 0.85})).paths)
    params = StreamingEOTParams.from_rule("far15", eager="far15_gen30")
    analyzer = StreamingEOTAnalyzer(encoder_onnx=encoder, heads_onnx=heads, params=params)
    assert call(analyzer).events == [("eager", 0.52), ("confirm", 1.22)]


@st.composite
def rules_and_scores(draw):
    points = sorted(draw(st.sets(st.sampled_from(SILENCE_GRID[1:]), min_size=1)))

    def one_a_point(values):
        return draw(st.tuples(*[st.sampled_from(values)] * len(points)))

    rule = Rule(
        points=points,
        commit=one_a_point([NEVER, 0.75, 0.875, 0.5]),
        eager=one_a_point([0.25, 0.5, 0.75, NEVER]),
        backstop_s=draw(st.sampled_from([3.0, 1.2, 0.6])),
    )
    return rule, one_a_point([0.125, 0.25, 0.5, 0.75, 1.0])


@settings(max_examples=25)
@given(
    rules_and_scores(), st.sampled_from([0.1, 0.2, 0.6, 0.9]), st.sampled_from([0.9, 1.3, 3.0]), st.booleans()
)
def test_both_cadences_reach_the_same_decisions_from_the_same_scores(
    scripted, case, vad_stop_secs, gap, worker
):
    rule, scores = case
    folder = scripted(dict(zip(rule.points, scores, strict=True)))

    async def two_silences(caller):
        await caller.turn(gap)
        await caller.turn(0.9)

    def result(cadence):
        analyzer = analyzer_for(folder, rule, cadence=cadence, worker=worker)
        return call(analyzer, two_silences, vad_stop_secs=vad_stop_secs).events, outcomes(analyzer)

    assert result("decisions") == result("continuous")


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_both_cadences_score_the_same_windows(scripted, rate):
    folder = scripted()
    sparse, dense = (analyzer_for(folder, NEVER_ENDS, cadence=cadence) for cadence in CADENCES)
    for analyzer in (sparse, dense):
        assert call(analyzer, rate=rate).events == plain_stop(3.0)
    assert len(set(p_ends(sparse))) == 3
    assert p_ends(sparse) == pytest.approx(p_ends(dense), abs=1e-5)


@given(rules_and_scores(), st.sampled_from([0.3, 0.9, 3.1]))
def test_offline_decision_times_are_those_of_the_live_analyzer(scripted, case, gap):
    rule, scores = case
    analyzer = analyzer_for(scripted(dict(zip(rule.points, scores, strict=True))), rule, worker=False)
    live = dict(call(analyzer, lambda caller: caller.turn(gap)).events)
    (commit_s,), (eager_s,) = rule.decision_times(np.where(np.array([rule.points]) < gap, scores, np.nan))
    backstop_s = rule.backstop_s if rule.backstop_s < gap else np.inf
    assert live.get("stop", live.get("confirm", np.inf)) == min(commit_s, backstop_s)
    assert live.get("eager", np.inf) == eager_s


@both_cadences
def test_a_commit_inside_append_audio_is_latched_for_one_query(scripted, cadence):
    analyzer = analyzer_for(scripted(0.9), cadence=cadence, worker=False)

    async def play():
        analyzer.append_audio(pcm(noise(0.5)), True)
        assert analyzer.append_audio(pcm(noise(0.29, 0.002)), False) == EndOfTurnState.INCOMPLETE
        assert analyzer.append_audio(pcm(noise(0.01, 0.002)), False) == EndOfTurnState.COMPLETE
        state, metrics = await analyzer.analyze_end_of_turn()
        assert (state, metrics.is_complete) == (EndOfTurnState.COMPLETE, True)
        assert (metrics.probability, metrics.e2e_processing_time_ms) == pytest.approx((0.9, 0))
        assert await analyzer.analyze_end_of_turn() == (EndOfTurnState.INCOMPLETE, None)
        assert analyzer.append_audio(pcm(noise(4, 0.002)), False) == EndOfTurnState.INCOMPLETE

    run_fast(play())


def test_new_speech_drops_a_latched_commit(scripted):
    analyzer = analyzer_for(scripted(0.9), worker=False)
    analyzer.append_audio(pcm(noise(0.5)), True)
    assert analyzer.append_audio(pcm(noise(0.3, 0.002)), False) == EndOfTurnState.COMPLETE
    analyzer.append_audio(pcm(noise(0.5)), True)
    assert run_fast(analyzer.analyze_end_of_turn())[0] == EndOfTurnState.INCOMPLETE


def test_pipecat_gets_metrics_for_the_first_score_and_the_commit(scripted):
    frames = call(analyzer_for(scripted({0.2: 0.25, 1.2: 0.875}))).pushed
    metrics = [frame.data[0] for frame in frames if isinstance(frame, MetricsFrame)]
    assert [(each.probability, each.is_complete) for each in metrics] == [(0.25, False), (0.875, True)]


@both_cadences
def test_the_backstop_can_be_moved_and_needs_speech_first(scripted, cadence):
    analyzer = analyzer_for(scripted(0.85), cadence=cadence, stop_secs=1.0)
    assert analyzer.append_audio(pcm(noise(2, 0.002)), False) == EndOfTurnState.INCOMPLETE
    assert call(analyzer).events == plain_stop(1.0)
    assert [decision.score.point for decision in analyzer.decisions] == [0.2, 0.5]


def test_a_late_encoder_delays_the_decision_but_neither_its_window_nor_the_frames(scripted, encoder):
    folder = scripted()
    prompt, late = analyzer_for(folder, NEVER_ENDS), analyzer_for(folder, NEVER_ENDS)
    call(prompt)
    encoder.takes_s = 0.405
    played = call(late)
    assert p_ends(late) == p_ends(prompt)
    scores = [decision.score for decision in late.decisions]
    assert [(score.tau_vec, score.stale) for score in scores] == [(0.2, False), (0.5, False), (1.2, False)]
    assert all(score.stale_s > 0.3 for score in scores)
    assert played.held_up_s == [(VADUserStoppedSpeakingFrame, 0.05)]


def test_a_late_commit_is_dropped_if_the_caller_has_resumed(scripted, encoder):
    async def resume(caller):
        await caller.turn(0.3)
        await caller.speak(1)

    encoder.takes_s = 0.405
    analyzer = analyzer_for(scripted(0.99))
    assert call(analyzer, resume).events == analyzer.decisions == []
    assert call(analyzer).events == plain_stop(0.56)


def test_the_backstop_does_not_wait_for_a_stuck_encoder(scripted, encoder):
    encoder.takes_s = 60
    assert call(analyzer_for(scripted(0.99))).events == plain_stop(3.0)


def test_in_continuous_a_late_encoder_gives_decisions_marked_stale(scripted, encoder):
    encoder.takes_s = 0.15
    analyzer = analyzer_for(scripted(), NEVER_ENDS, cadence="continuous")
    call(analyzer)
    assert [decision.score.stale for decision in analyzer.decisions] == [True] * 3


@pytest.mark.parametrize(
    ("rule", "p_end", "encoded"),
    [
        ("far15", 0.1, [0.2, 0.5, 1.2]),
        ("far15", 0.9, [0.2, 0.5]),
        ("one_shot", 0.1, [0.2]),
        (Rule(commit=(NEVER, NEVER, 0.9)), 0.1, [1.2]),
        (Rule(commit=(NEVER, NEVER, 0.9), eager=(0.5, 0.5, 0.5)), 0.1, [0.2, 0.5, 1.2]),
        (Rule(commit=(NEVER, NEVER, 0.9), eager=(0.5, 0.5, 0.5)), 0.6, [0.2, 1.2]),
    ],
)
def test_the_encoder_runs_only_where_a_score_can_change_the_outcome(scripted, encoder, rule, p_end, encoded):
    call(analyzer_for(scripted(p_end), rule))
    assert encoder.taus == encoded


@both_cadences
@pytest.mark.parametrize("worker", [True, False])
def test_an_encoder_exception_reaches_the_pipeline(scripted, encoder, cadence, worker):
    analyzer = analyzer_for(scripted(0.9), cadence=cadence, worker=worker)
    encoder.error = MemoryError("no room for the encoder")
    with pytest.raises(MemoryError, match="no room"):
        call(analyzer)


@both_cadences
def test_after_cleanup_it_serves_another_call_and_remembers_nothing(scripted, cadence):
    folder = scripted()
    fresh, reused = (analyzer_for(folder, NEVER_ENDS, cadence=cadence) for _ in range(2))
    call(reused, lambda caller: caller.turn(0.5), rate=8000)
    assert not reused.speech_triggered
    reused.decisions.clear()
    assert call(reused).events == call(fresh).events == plain_stop(3.0)
    assert reused.decisions == fresh.decisions


@both_cadences
@both_strategies
def test_silence_counts_from_the_vads_own_delay_without_being_told(scripted, cadence, strategy):
    analyzer = analyzer_for(scripted(0.85), cadence=cadence, worker=False)
    assert call(analyzer, strategy=strategy, vad_stop_secs=0.8).events == plain_stop(1.2)
    assert outcomes(analyzer) == [(0.88, False, False, 0.8), (0.8, True, False, 1.2)]


@both_strategies
@pytest.mark.parametrize(
    ("p_end", "timeout", "ending"),
    [(0.9, 5, ("score", 0.5)), (0.1, 5, ("backstop", 3.0)), (0.1, 1.31, ("pipeline", 1.5))],
)
def test_every_ending_is_announced_once_with_its_cause(scripted, strategy, p_end, timeout, ending):
    analyzer = analyzer_for(scripted(p_end), worker=False)
    frames = call(analyzer, strategy=strategy, turn_timeout=timeout).pushed
    assert analyzer.endings == [ending]
    metrics = [frame.data[0] for frame in frames if frame.data[0].is_complete]
    assert [(each.cause, each.probability) for each in metrics] == [(ending[0], pytest.approx(p_end))]


def test_a_backstop_over_pipecats_stop_timeout_is_honoured_or_refused(scripted):
    def events(**settings):
        return call(
            analyzer_for(scripted(0.1), stop_secs=8), lambda caller: caller.turn(9), **settings
        ).events

    assert events(turn_timeout=5) == plain_stop(8.0)
    assert events(turn_timeout=9, strategy=TurnAnalyzerUserTurnStopStrategy) == plain_stop(8.0)
    with pytest.raises(AnalyzerError, match="5 s stop timeout would cut a backstop of 8 s"):
        events(turn_timeout=5, strategy=TurnAnalyzerUserTurnStopStrategy)


def test_a_sample_split_between_frames_is_put_together(files):
    def scores(size):
        analyzer, quiet = analyzer_for(files[0].parent, NEVER_ENDS, worker=False), pcm(noise(1.5, 0.002))
        analyzer.append_audio(pcm(noise(0.5)), True)
        for start in range(0, len(quiet), size):
            analyzer.append_audio(quiet[start : start + size], False)
        return p_ends(analyzer)

    assert scores(641) == pytest.approx(scores(640), abs=1e-6)


def test_an_odd_sample_rate_scores_like_its_neighbour(scripted):
    usual, odd = (analyzer_for(scripted(), NEVER_ENDS) for _ in range(2))
    call(usual, rate=44100)
    call(odd, rate=44101)
    assert p_ends(odd) == pytest.approx(p_ends(usual), abs=0.005)


def test_a_further_analyzer_reads_no_file(monkeypatch):
    def make():
        return StreamingEOTAnalyzer(params=StreamingEOTParams.from_rule("far15", "gen30", model="bundled"))

    make()
    for module, reader in ((io, "open"), (os, "scandir"), (onnxruntime, "InferenceSession")):
        monkeypatch.setattr(module, reader, None)
    analyzer = make()
    monkeypatch.undo()
    assert analyzer.params.model == "bundled"


@both_cadences
def test_a_rule_that_asks_once_judges_one_reading_at_every_point(scripted, encoder, cadence):
    rule = Rule(points=(0.2, 0.3, 0.7, 0.9), commit=(NEVER, 0.9, 0.5, 0.1), ask_once=True)
    analyzer = analyzer_for(scripted({0.2: 0.625, 0.3: 1.0}), rule, cadence=cadence)
    assert call(analyzer).events == plain_stop(0.7)
    assert outcomes(analyzer) == [(0.9, False, False, 0.2), (0.5, True, False, 0.2)]
    assert encoder.taus == [0.2] or cadence == "continuous"


def test_one_reading_is_announced_again_only_where_it_decides_something(scripted):
    points = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
    rule = Rule(
        points=points, commit=(0.9,) * 5 + (0.5,), eager=(0.8, 0.7, 0.6, 0.5, 0.4, 0.3), ask_once=True
    )
    analyzer = analyzer_for(scripted(0.625), rule)
    call(analyzer)
    assert [outcome[:3] for outcome in outcomes(analyzer)] == [
        (0.9, False, False),
        (0.9, False, True),
        (0.5, True, False),
    ]


@pytest.mark.parametrize(("p_end", "cause"), [(0.9, "score"), (0.1, "backstop")])
@pytest.mark.parametrize(("sound_s", "ends_at"), [(0, 1.2), (0.1, 1.4), (2, 1.7)])
def test_a_commit_is_held_while_speech_may_be_starting_but_not_for_long(
    scripted, p_end, cause, sound_s, ends_at
):
    async def script(caller):
        await caller.turn(1.1)
        await caller.murmur(sound_s)
        await caller.pause(3.2)

    rule = Rule(commit=(NEVER, NEVER, 0.5), backstop_s=1.2 if cause == "backstop" else 3, hold_s=0.5)
    analyzer = analyzer_for(scripted(p_end), rule, worker=False)
    assert call(analyzer, script).events == plain_stop(ends_at)
    assert analyzer.endings == [(cause, 1.2)]


@pytest.mark.parametrize(("sound_s", "starts_at"), [(0, 1.2), (0.1, 1.4), (2, 1.7)])
def test_an_early_reply_is_held_in_the_same_way(scripted, sound_s, starts_at):
    async def script(caller):
        await caller.turn(1.1)
        await caller.murmur(sound_s)
        await caller.pause(3.2)

    rule = Rule(commit=(NEVER,) * 3, eager=(NEVER, NEVER, 0.5), hold_s=0.5)
    analyzer = analyzer_for(scripted(0.9), rule, worker=False)
    held, logged = [], analyzer.on_decision
    analyzer.on_decision = lambda decision: (held.append(decision.held_s), logged(decision))
    assert call(analyzer, script).events[0] == ("eager", starts_at)
    assert held[0] == pytest.approx(starts_at - 1.2)


@pytest.mark.parametrize(("hold_s", "events"), [(0, plain_stop(1.2)), (0.5, [])])
def test_a_held_commit_is_dropped_when_the_vad_confirms_the_speech(scripted, hold_s, events):
    async def script(caller):
        await caller.turn(1.1)
        await caller.murmur(0.2)
        await caller.speak(1)

    rule = Rule(commit=(NEVER, NEVER, 0.5), hold_s=hold_s)
    assert call(analyzer_for(scripted(0.9), rule, worker=False), script).events == events


def test_a_rule_that_uses_words_gets_those_delivered_by_each_point(scripted, monkeypatch):
    async def script(caller):
        for _ in range(2):
            await caller.speak()
            await caller.transcribe("a table")
            await caller.pause(0.3)
            await caller.transcribe("for", final=False)
            await caller.pause(0.8)
            await caller.transcribe("for two")
            await caller.pause(3.2)

    given = []
    monkeypatch.setattr(Rule, "uses_words", True)
    monkeypatch.setattr(Rule, "score", lambda rule, reading, text: given.append(text) or 0.0)
    call(analyzer_for(scripted()), script)
    assert given == ["a table", "a table for", "a table for two"] * 2
    with pytest.raises(AnalyzerError, match="reads the caller's words"):
        call(analyzer_for(scripted()), strategy=TurnAnalyzerUserTurnStopStrategy)


@given(st.lists(st.integers(1, 23_999), max_size=20))
def test_frames_of_any_size_give_the_same_scores(files, cuts):
    def scores(cuts):
        analyzer = analyzer_for(files[0].parent, NEVER_ENDS, worker=False)
        analyzer.append_audio(pcm(noise(0.5)), True)
        for start, end in pairwise([0, *sorted(cuts), 24_000]):
            analyzer.append_audio(pcm(noise(1.5, 0.002)[start:end]), False)
        return p_ends(analyzer)

    assert len(scores([])) == 3
    assert scores(cuts) == pytest.approx(scores([]), abs=1e-6)


def test_calls_share_one_copy_of_the_model_and_nothing_else(scripted, monkeypatch):
    opened, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *a, **k: opened.append(a[0]) or session(*a, **k)
    )
    folder = scripted(0.9)
    talking, other = (analyzer_for(folder, cadence=cadence) for cadence in CADENCES)
    talking.append_audio(pcm(noise(0.5)), True)
    assert call(other).events == plain_stop(0.52)
    assert talking.speech_triggered
    assert len(opened) == 2
