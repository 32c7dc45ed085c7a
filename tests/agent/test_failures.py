"""A plug-in's fault fails the call, and is never scored as silence."""

import asyncio
import logging
import threading

import pytest
from loguru import logger
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import ErrorFrame, VADUserStoppedSpeakingFrame
from pipecat.metrics.metrics import TurnMetricsData
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy

from docs.examples.patient_timer import PatientTimer
from harness.errors import RunFailed
from harness.plan.plugins import Plugin
from tests.agent.scripts import agent, play


@pytest.fixture(autouse=True)
def logging_off():
    logger.disable("")
    logging.disable()
    yield
    logger.enable("")
    logging.disable(logging.NOTSET)


def run(factory):
    return play([0.4, 1.0], 0, analyzer=Plugin("mine", factory))[1]


def at_the_vad_stop(act):
    class Mine(SpeechTimeoutUserTurnStopStrategy):
        async def process_frame(self, frame):
            if isinstance(frame, VADUserStoppedSpeakingFrame):
                self.kept = act(self)
            await super().process_frame(frame)

    return lambda: Mine(wait_for_transcript=False)


async def crash():
    raise KeyError("broken")


def crash_on_a_thread(_):
    thread = threading.Thread(target=lambda: {}["broken"])
    thread.start()
    thread.join()


@pytest.mark.parametrize(
    "act",
    [
        pytest.param(lambda _: {}["broken"], id="raises"),
        pytest.param(lambda self: self.create_task(crash()), id="Pipecat's task"),
        pytest.param(lambda _: asyncio.create_task(crash()), id="a task that it keeps"),
        pytest.param(lambda _: asyncio.get_running_loop().call_soon(lambda: {}["broken"]), id="callback"),
        pytest.param(crash_on_a_thread, id="thread"),
        pytest.param(lambda _: logger.error("broken"), id="loguru"),
        pytest.param(lambda _: logging.getLogger("mine").exception("it is %s", "broken"), id="logging"),
        pytest.param(lambda self: self.create_task(self.push_frame(ErrorFrame("broken"))), id="ErrorFrame"),
    ],
)
def test_a_fault_fails_the_call_with_logging_off(act):
    with pytest.raises(RunFailed, match="broken"):
        run(at_the_vad_stop(act))


def test_an_exception_that_loguru_swallows_fails_the_call():
    logger.enable("")
    with pytest.raises(RunFailed, match="broken"):
        run(at_the_vad_stop(logger.catch(lambda _: {}["broken"])))


def test_an_exception_that_the_plug_in_handles_is_no_failure():
    async def careful():
        with pytest.raises(KeyError):
            await asyncio.create_task(crash())

    assert run(at_the_vad_stop(lambda self: self.create_task(careful()))).commit_s == pytest.approx(0.8)


NAN = TurnMetricsData(processor="mine", is_complete=False, probability=float("nan"), e2e_processing_time_ms=0)


@pytest.mark.parametrize(
    ("on_audio", "on_stop", "cause"),
    [
        (False, (EndOfTurnState.INCOMPLETE, None), "append_audio gave False"),
        (None, (EndOfTurnState.INCOMPLETE, None), "append_audio gave None"),
        (EndOfTurnState.INCOMPLETE, (True, None), "analyze_end_of_turn gave True"),
        (EndOfTurnState.INCOMPLETE, EndOfTurnState.COMPLETE, "analyze_end_of_turn gave <EndOfTurnState"),
        (EndOfTurnState.INCOMPLETE, (EndOfTurnState.INCOMPLETE, NAN), "probability of nan"),
    ],
)
def test_an_answer_of_the_wrong_kind_is_named(on_audio, on_stop, cause):
    class Wrong(PatientTimer):
        def append_audio(self, buffer, is_speech):
            return on_audio

        async def analyze_end_of_turn(self):
            return on_stop

    with pytest.raises(RunFailed, match=cause):
        run(Wrong)


def test_a_vad_that_is_fixed_at_another_rate_is_not_left_to_mishear():
    params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(sample_rate=8000))
    with pytest.raises(RunFailed, match="SileroVADAnalyzer is fixed at 8000 Hz and the audio is at 16000"):
        play([0.4, 1.0], 0, analyzer=Plugin("mine", lambda: params), agent=agent())
