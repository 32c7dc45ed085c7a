"""The paced source: audio frames against absolute deadlines."""

import asyncio
import time
from dataclasses import dataclass

from pipecat.frames.frames import Frame, InputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from harness.plan.configurations import Configuration
from scenarios.silence import Silence
from scenarios.window import read_window


@dataclass(frozen=True)
class Clip:
    """Frames of 16-bit audio with the time each is due, and the end of speech, from the clip's start."""

    frames: list[tuple[float, bytes]]
    sample_rate: int
    end_of_speech_s: float

    @property
    def duration_s(self) -> float:
        return self.frames[-1][0]


def load_clip(silence: Silence, configuration: Configuration) -> Clip:
    """A frame is due when its last sample has been spoken."""
    window = read_window(silence, after_s=configuration.after_s)
    rate, samples = window.sample_rate, window.samples
    size = round(configuration.frame_ms * rate / 1000)
    frames = [
        (end / rate, samples[end - size : end].tobytes()) for end in range(size, len(samples) + 1, size)
    ]
    return Clip(frames, rate, window.offset / rate)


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
