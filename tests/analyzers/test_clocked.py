"""Turns end on the clock when frames stop."""

import asyncio

import pytest
from loguru import logger
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.frames.frames import ErrorFrame

from analyzers.rules import Rule
from analyzers.timer import TimerAnalyzer
from tests.analyzers.calls import analyzer_for, both_strategies, call


def muted_after(silence_s):
    async def script(caller):
        await caller.turn(silence_s)
        await caller.lose_frames(4)

    return script


def ends_at(played):
    assert [name for name, _ in played.events] == ["infer", "stop"]
    return pytest.approx(played.events[-1][1], abs=0.065)


@both_strategies
@pytest.mark.parametrize("cadence", ["decisions", "continuous"])
@pytest.mark.parametrize(("p_end", "expected"), [(0.9, 0.57), (0.85, 1.2), (0.1, 3.0)])
def test_later_points_and_the_backstop_need_no_frame(scripted, strategy, cadence, p_end, expected):
    analyzer = analyzer_for(scripted(p_end), cadence=cadence)
    assert ends_at(call(analyzer, muted_after(0.3), strategy=strategy)) == expected


@both_strategies
def test_nor_does_a_timer(strategy):
    assert ends_at(call(TimerAnalyzer(), muted_after(0.3), strategy=strategy)) == 1.2


def test_nor_does_a_late_encoder_result(scripted, encoder):
    encoder.takes_s = 0.4
    assert ends_at(call(analyzer_for(scripted(0.99)), muted_after(0.2))) == 0.6


def test_muted_in_mid_speech_the_silence_counts_from_the_last_frame(scripted):
    async def script(caller):
        await caller.speak()
        await caller.lose_frames(1)
        await caller.lose_frames(4)

    analyzer = analyzer_for(scripted(0.85))
    assert ends_at(call(analyzer, script)) == 1.2
    assert [decision.score.point for decision in analyzer.decisions] == [0.2, 0.5, 1.2]


@pytest.mark.parametrize("delayed", [True, False], ids=["stall", "dropout"])
@pytest.mark.parametrize("kind", ["streaming", "timer"])
def test_an_outage_is_counted_once_whether_or_not_its_frames_come_later(scripted, kind, delayed):
    async def script(caller):
        await caller.turn(0.3)
        await caller.lose_frames(0.6)
        await caller.burst(0.6 * delayed)
        await caller.pause(3)

    analyzer = TimerAnalyzer() if kind == "timer" else analyzer_for(scripted(0.85), worker=False)
    assert ends_at(call(analyzer, script)) == 1.2


def test_the_clock_stops_when_the_caller_resumes(scripted):
    async def script(caller):
        await caller.turn(0.3)
        await caller.lose_frames(0.5)
        await caller.speak(4)

    assert call(analyzer_for(scripted(0.85)), script).events == []


def test_an_exception_on_the_clock_is_reported_and_the_backstop_still_comes(scripted, encoder):
    async def script(caller):
        await caller.turn(0.3)
        encoder.error = MemoryError("no room")
        await caller.lose_frames(4)

    played = call(analyzer_for(scripted(0.1)), script)
    assert ends_at(played) == 3.0
    assert {frame.exception for frame in played.pushed if isinstance(frame, ErrorFrame)} == {encoder.error}


def test_a_commit_that_is_held_for_a_sound_needs_no_frame_either(scripted):
    async def script(caller):
        await caller.turn(0.3)
        await caller.murmur(0.3)
        await caller.lose_frames(4)

    rule = Rule(points=(0.5,), commit=(0,), hold_s=0.8)
    assert ends_at(call(analyzer_for(scripted(0.5), rule), script)) == 0.87


class Wrapped(BaseTurnAnalyzer):
    """A user's wrapper that passes on only what it must, and asks from another task."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    speech_triggered = property(lambda self: self.inner.speech_triggered)
    params = property(lambda self: self.inner.params)

    def append_audio(self, buffer, is_speech):
        return self.inner.append_audio(buffer, is_speech)

    async def analyze_end_of_turn(self):
        return await asyncio.create_task(self.inner.analyze_end_of_turn())

    def clear(self):
        self.inner.clear()


@both_strategies
@pytest.mark.parametrize("frames_until", [0.9, 3])
def test_a_wrapper_hides_neither_the_vads_delay_nor_the_clock(scripted, strategy, frames_until):
    analyzer = Wrapped(analyzer_for(scripted(0.85)))
    assert ends_at(call(analyzer, muted_after(frames_until), strategy=strategy, vad_stop_secs=0.8)) == 1.2


@pytest.mark.parametrize("blind", [False, True])
def test_an_analyzer_that_cannot_see_its_pipeline_says_so_once(monkeypatch, blind):
    async def script(caller):
        await caller.turn()
        await caller.turn()

    for module in ("compat", "clocked") * blind:
        monkeypatch.setattr(f"analyzers.{module}.held_by_caller", lambda kind: None)
    said = []
    sink = logger.add(said.append, level="WARNING")
    call(TimerAnalyzer(), script)
    logger.remove(sink)
    assert sum("can't see its pipeline" in line for line in said) == blind
