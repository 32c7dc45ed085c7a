"""A scripted caller in front of Pipecat's own turn controller, on the fast clock."""

import asyncio

import numpy as np
import pytest
from pipecat.clocks.system_clock import SystemClock
from pipecat.frames.frames import (
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    TranscriptionFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameProcessorSetup
from pipecat.turns.user_start.vad_user_turn_start_strategy import VADUserTurnStartStrategy
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_controller import UserTurnController
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.utils.asyncio.task_manager import TaskManager

from analyzers import StreamingEOTAnalyzer, StreamingEOTParams, TurnAnalyzerEagerUserTurnStopStrategy
from harness.pipeline.fast_clock import run_fast

FRAME_S = 0.02
# Real work is as good as free, while a test can still charge for the encoder.
CPU_SCALE = 1e-9
both_strategies = pytest.mark.parametrize(
    "strategy", [TurnAnalyzerUserTurnStopStrategy, TurnAnalyzerEagerUserTurnStopStrategy]
)


def noise(seconds, level=0.1, rate=16000, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * rate)).astype(np.float32)


def pcm(audio):
    return (audio * 32768).astype(np.int16).tobytes()


def analyzer_for(folder, rule="far15", eager=None, **settings):
    """An analyzer for a named rule or a `Rule`, which keeps its scored `decisions` and its `endings`."""
    if isinstance(rule, str):
        params = StreamingEOTParams.from_rule(rule, eager, model=folder, **settings)
    else:
        params = StreamingEOTParams(model=str(folder), rule=rule, **settings)
    analyzer = StreamingEOTAnalyzer(params=params)
    analyzer.decisions, analyzer.endings = [], []

    def keep(decision):
        if decision.cause == "score":
            analyzer.decisions.append(decision)
        if decision.commit:
            analyzer.endings.append((decision.cause, round(decision.score.tau, 2)))

    analyzer.on_decision = keep
    return analyzer


class Call:
    """`events` holds (name, seconds since speech last ended), as the controller announces them.

    `eager` is a speculative inference and `infer` an ordinary one; `confirm` and `stop` end the turn.
    """

    def __init__(self, strategy, rate, vad_stop_secs, turn_timeout):
        self.events, self.speculated, self.pushed, self.held_up_s = [], [], [], []
        self.strategy = strategy
        self._rate, self._vad_stop_secs = rate, vad_stop_secs
        self._speaking, self._silence_s = False, 0.0
        self.controller = UserTurnController(
            user_turn_strategies=UserTurnStrategies(start=[VADUserTurnStartStrategy()], stop=[strategy]),
            user_turn_stop_timeout=turn_timeout,
        )
        on = self.controller.add_event_handler
        on("on_user_turn_inference_triggered", self._note_inference)
        on("on_user_turn_speculation_cancelled", lambda _: self._note("cancel"))
        on(
            "on_user_turn_stopped",
            lambda *got: self._note("confirm" if got[2].confirms_speculation else "stop"),
        )
        on("on_push_frame", lambda _, frame, direction: self.pushed.append(frame))

    async def speak(self, seconds=0.4):
        self._speaking = True
        await self.send(VADUserStartedSpeakingFrame())
        await self._play(noise(seconds, rate=self._rate))

    async def pause(self, until):
        """Stay silent until the silence is this long. The VAD notices after its `stop_secs`."""
        if self._speaking:
            await self._play(noise(self._vad_stop_secs, 0.002, self._rate))
            self._speaking, self._silence_s = False, self._vad_stop_secs
            await self.send(VADUserStoppedSpeakingFrame(stop_secs=self._vad_stop_secs))
        await self._play(noise(max(0, until - self._silence_s), 0.002, self._rate))

    async def lose_frames(self, seconds):
        """Time passes and nothing arrives. In mid-speech, the VAD gives up at the end of it."""
        for _ in range(round(seconds / FRAME_S)):
            self._silence_s += FRAME_S
            await asyncio.sleep(FRAME_S)
        if self._speaking:
            self._speaking, self._silence_s = False, seconds
            await self.send(VADUserStoppedSpeakingFrame(stop_secs=self._vad_stop_secs))

    async def burst(self, seconds):
        """Audio that was delayed arrives all at once."""
        for _ in range(round(seconds / FRAME_S)):
            await self.send(InputAudioRawFrame(pcm(noise(FRAME_S, 0.002, self._rate)), self._rate, 1))

    async def murmur(self, seconds):
        """A sound as loud as speech, which the VAD has not confirmed."""
        await self._play(noise(seconds, rate=self._rate))

    async def turn(self, silence_s=3.2):
        await self.speak()
        await self.pause(silence_s)

    async def transcribe(self, text, final=True):
        if final:
            await self.send(TranscriptionFrame(text, "caller", "", finalized=True))
        else:
            await self.send(InterimTranscriptionFrame(text, "caller", ""))

    async def send(self, frame):
        loop = asyncio.get_running_loop()
        began = loop.time()
        await self.controller.process_frame(frame)
        if held_up := round(loop.time() - began, 3):
            self.held_up_s.append((type(frame), held_up))

    async def run(self, script):
        setup = FrameProcessorSetup(SystemClock(), TaskManager(), None, audio_in_sample_rate=self._rate)
        await self.controller.setup(setup)
        await self.controller.start()
        try:
            await script(self)
        finally:
            await self.controller.cleanup()

    async def _play(self, audio):
        size = round(FRAME_S * self._rate)
        for start in range(0, len(audio), size):
            await asyncio.sleep(FRAME_S)
            self._silence_s += 0 if self._speaking else FRAME_S
            await self.send(InputAudioRawFrame(pcm(audio[start : start + size]), self._rate, 1))

    def _note(self, name):
        self.events.append((name, round(self._silence_s, 2)))

    def _note_inference(self, controller, strategy, speculation):
        self._note("eager" if speculation else "infer")
        if speculation:
            self.speculated.append(speculation.text)


def call(
    analyzer,
    script=Call.turn,
    *,
    strategy=TurnAnalyzerEagerUserTurnStopStrategy,
    rate=16000,
    vad_stop_secs=0.2,
    turn_timeout=30,
    **settings,
):
    """Play a script, by default one utterance and a silence past the backstop."""
    stop = strategy(turn_analyzer=analyzer, **{"wait_for_transcript": False} | settings)
    played = Call(stop, rate, vad_stop_secs, turn_timeout)
    run_fast(played.run(script), CPU_SCALE)
    return played


def plain_stop(at):
    return [("infer", at), ("stop", at)]
