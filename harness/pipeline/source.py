"""The paced source: audio frames against absolute deadlines."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams, VADState
from pipecat.frames.frames import (
    Frame,
    InputAudioRawFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from harness.base.events import PEAK_STEP_S
from harness.pipeline.fast_clock import FastLoop
from harness.plan.grid import Configuration, VadSettings
from scenarios.silence import Silence
from scenarios.window import Window


@dataclass(frozen=True)
class Clip:
    """Frames of 16-bit audio with the time each is due, and the end of speech, from the clip's start."""

    frames: list[tuple[float, bytes]]
    sample_rate: int
    end_of_speech_s: float
    peaks: Sequence[int] = ()
    silence_id: str = ""

    @property
    def duration_s(self) -> float:
        return self.frames[-1][0]


def load_clip(silence: Silence, configuration: Configuration) -> Clip:
    condition = configuration.condition
    window = condition.window(silence, configuration.after_s)
    frames = condition.deliveries(silence, window, configuration.frame_ms)
    return Clip(frames, window.sample_rate, window.offset / window.sample_rate, _peaks(window), silence.id)


def _peaks(window: Window) -> list[int]:
    steps = np.arange(0, len(window.samples), round(PEAK_STEP_S * window.sample_rate))
    peaks = np.maximum.reduceat(np.abs(window.samples, dtype=np.float32), steps)
    return np.ceil(peaks * (100 / 32768)).astype(int).tolist()


class PacedSource(FrameProcessor):
    """Stands in for the input transport. `lateness` has each frame's delay past its deadline, in seconds."""

    def __init__(self) -> None:
        super().__init__(enable_direct_mode=True)
        self.lateness: list[float] = []

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        await self.push_frame(frame, direction)

    async def play(self, clip: Clip, start: float) -> None:
        for due, audio in clip.frames:
            await asyncio.sleep(start + due - time.monotonic())
            self.lateness.append(max(0.0, time.monotonic() - start - due))
            await self.push_frame(InputAudioRawFrame(audio, clip.sample_rate, 1))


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
