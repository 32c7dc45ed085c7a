"""Pipecat's VAD stage, and a way for configurations to share one pass of Silero."""

import asyncio
import time
from dataclasses import asdict
from typing import Any

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams, VADState
from pipecat.frames.frames import Frame, VADUserStartedSpeakingFrame, VADUserStoppedSpeakingFrame
from pipecat.processors.audio.vad_processor import VADProcessor

from harness.pipeline.fast_clock import FastLoop
from harness.plan.configurations import VadSettings

# The VAD's answer to each frame, and the CPU seconds it took.
VadTape = list[tuple[VADState, float]]


def vad_stage(settings: VadSettings, tape: VadTape | None = None) -> VADProcessor:
    """With a tape (fast clock only), Silero runs if the tape is empty, and is replayed from it if not."""
    params = VADParams(**asdict(settings))
    silero = SileroVADAnalyzer(params=params) if tape is None else _TapedSilero(params, tape)
    return _ClockedVADProcessor(vad_analyzer=silero)


class _ClockedVADProcessor(VADProcessor):
    async def broadcast_frame(self, frame_cls: type[Frame], **kwargs: Any) -> None:
        # These frames bound the real `time.time` as their default when Pipecat was imported.
        if frame_cls in (VADUserStartedSpeakingFrame, VADUserStoppedSpeakingFrame):
            kwargs["timestamp"] = time.time()
        await super().broadcast_frame(frame_cls, **kwargs)


class _TapedSilero(SileroVADAnalyzer):
    def __init__(self, params: VADParams, tape: VadTape) -> None:
        super().__init__(params=params)
        self._tape = tape
        self._recorded = iter(tape) if tape else None

    async def analyze_audio(self, buffer: bytes) -> VADState:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, FastLoop)
        if self._recorded:
            state, took = next(self._recorded)
            loop.charge(took)
            return state
        began = loop.cpu_time()
        with loop.jobs_inline():
            state = await super().analyze_audio(buffer)
        self._tape.append((state, loop.cpu_time() - began))
        return state
