import pytest
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState

from analyzers.timer import TimerAnalyzer, TimerParams
from tests.analyzers.calls import call, plain_stop


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
@pytest.mark.parametrize(
    ("stop_secs", "vad_stop_secs", "ends_at"), [(1.2, 0.2, 1.2), (1.2, 0.8, 1.2), (0.1, 0.2, 0.2)]
)
def test_the_timer_counts_from_the_end_of_speech(rate, stop_secs, vad_stop_secs, ends_at):
    timer = TimerAnalyzer(params=TimerParams(stop_secs=stop_secs))
    played = call(timer, lambda caller: caller.turn(1.5), rate=rate, vad_stop_secs=vad_stop_secs)
    assert played.events == plain_stop(ends_at)


def test_speech_restarts_the_timer():
    async def script(caller):
        await caller.turn(1.1)
        assert caller.events == []
        await caller.turn()

    assert call(TimerAnalyzer(), script).events == plain_stop(1.2)


def test_outside_a_pipeline_it_waits_for_speech_and_then_the_whole_silence():
    timer, half_second = TimerAnalyzer(sample_rate=8000), bytes(8000)
    speech = [False, False, False, True, False, False, False]
    ended = [timer.append_audio(half_second, is_speech) == EndOfTurnState.COMPLETE for is_speech in speech]
    assert ended == [False, False, False, False, False, True, False]


@pytest.mark.parametrize("settings", [{"stop_secs": -1}, {"seconds": 2}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        TimerParams(**settings)
