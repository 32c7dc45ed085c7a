"""A clip: the frames that one call plays, and when each is due."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.base.events import PEAK_STEP_S
from harness.plan.grid import Configuration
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
