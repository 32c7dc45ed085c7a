import asyncio
from dataclasses import dataclass, replace

import pytest
from pipecat.audio.vad.silero import SileroOnnxModel

from analyzers.models import load_model
from analyzers.rules import NEVER, Rule
from analyzers.timer import TimerAnalyzer
from harness.base.events import labelled
from harness.errors import RunFailed
from harness.pipeline.call import Call
from harness.pipeline.clip import load_clip
from harness.pipeline.fast_clock import run_fast
from harness.plan.analyzers import SmartTurn, Streaming, Timer
from harness.plan.grid import Configuration, VadSettings
from harness.running.worker import replay_fast
from harness.scoring.outcomes import score_silence
from scenarios.passes import Pass
from scenarios.sets import load_bundled_set

SILENCES = load_bundled_set("bundled").silences
TURN_END = next(silence for silence in SILENCES if silence.is_turn_end and silence.turn_s > 2)
PAUSE = next(silence for silence in SILENCES if not silence.is_turn_end and 0.6 < silence.gap_s < 0.9)
EAGER_THEN_COMMIT = Rule(commit=(NEVER, NEVER, 0), eager=(0, NEVER, NEVER))


def free(detector, **settings):
    return Configuration(detector, cpu_scale=0, **settings)


def streaming(rule, cadence="decisions"):
    return Streaming("scripted", load_model("frozen", "int8"), rule, cadence)


def replay_alone(configurations, silence):
    return [events for [events] in replay_fast(configurations, Pass.of(silence))]


def replayed(configuration, silence):
    [events] = replay_alone([configuration], silence)
    outcome = score_silence(labelled(0, silence, events), configuration.llm.mean, configuration.miss_s)
    return [event for event in events if event["at"] >= 0], outcome


def names(events):
    return [event["event"] for event in events]


def test_a_confirmed_speculation_is_held_until_the_commit():
    events, outcome = replayed(free(streaming(EAGER_THEN_COMMIT)), TURN_END)
    assert names(events) == [
        *("vad_stop", "score", "eager", "reply_ready", "score", "commit", "reply_heard", "audio_end", "end")
    ]
    assert outcome.commit_s - outcome.eager_s == pytest.approx(1.02)
    assert outcome.response_s == outcome.commit_s == events[6]["at"]
    assert outcome.ended_by == "model"


def test_resuming_withdraws_the_speculation_and_its_reply_is_never_heard():
    events, outcome = replayed(free(streaming(EAGER_THEN_COMMIT)), PAUSE)
    assert (outcome.generation, outcome.split, outcome.talk_over) == (True, False, False)
    assert PAUSE.gap_s < outcome.cancel_s < PAUSE.gap_s + 0.5
    assert "reply_heard" not in names(event for event in events if event["at"] < outcome.cancel_s + 0.8)


@pytest.mark.parametrize("stop_secs", [0.2, 0.6])
@pytest.mark.parametrize("seconds", [1.2, 6.0])
def test_a_timer_counts_from_the_end_of_speech_and_the_window_grows_to_hold_it(seconds, stop_secs):
    events, outcome = replayed(free(Timer("timer", seconds), vad=VadSettings(stop_secs=stop_secs)), TURN_END)
    assert outcome.commit_s - outcome.vad_offset_s == pytest.approx(seconds)
    assert outcome.ended_by == "backstop"
    assert [event["at"] for event in events if event["event"] == "reply_heard"] == [outcome.response_s]


def test_sharing_the_vad_and_encoder_between_configurations_changes_nothing():
    stock, eager = free(SmartTurn("stock")), free(streaming(EAGER_THEN_COMMIT))
    configurations = [stock, eager, replace(eager, vad=VadSettings(stop_secs=0.4)), eager, stock]
    alone = [
        run_fast(Call(each, load_clip(Pass.of(PAUSE), each.playback)).replay())[0] for each in configurations
    ]
    assert replay_alone(configurations, PAUSE) == alone


def test_a_remembered_encoder_output_is_still_charged():
    slow = Configuration(SmartTurn("stock"), cpu_scale=10)
    for events in replay_alone([slow, slow], TURN_END):
        stop, score = [event["at"] for event in events if event["event"] in ("vad_stop", "score")][-2:]
        assert score - stop > 0.02


def test_the_two_cadences_reach_the_same_decisions_from_the_same_scores():
    rule = Rule(commit=(0.99, 0.97, 0.8), eager=(0.9, 0.6, 0.4))
    for silence in (TURN_END, PAUSE):
        decisions, continuous = replay_alone(
            [free(streaming(rule, each)) for each in ("decisions", "continuous")], silence
        )
        assert "score" in names(decisions)
        assert decisions == continuous


@dataclass(frozen=True)
class Broken(Timer):
    def build(self):
        analyzer = TimerAnalyzer()
        analyzer.append_audio = lambda audio, is_speech: 1 / (not is_speech)
        return analyzer


@dataclass(frozen=True)
class Hanging(Timer):
    def build(self):
        analyzer = TimerAnalyzer()
        analyzer.analyze_end_of_turn = asyncio.Event().wait
        return analyzer


@pytest.mark.parametrize(("kind", "cause"), [(Broken, "division by zero"), (Hanging, "hung")])
def test_an_analyzer_that_throws_or_hangs_fails_the_run_with_the_silences_id(kind, cause):
    with pytest.raises(RunFailed, match=f"mine on silence {TURN_END.id} failed: .*{cause}"):
        replay_alone([free(kind("mine", 1.0))], TURN_END)


def test_a_vad_exception_is_not_scored_as_silence(monkeypatch, tmp_path):
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path))
    monkeypatch.setattr(SileroOnnxModel, "__call__", lambda *_: 1 / 0)
    with pytest.raises(RunFailed, match="Silero"):
        replay_alone([free(Timer("timer", 1.0))], TURN_END)
