"""The paced source: audio frames against absolute deadlines."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pipecat.frames.frames import Frame, InputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from harness.events import PEAK_STEP_S
from harness.plan.configurations import Configuration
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
