"""Notices that speech may be starting again, in the 0.2 s or more that a VAD takes to be sure of it.

It goes by loudness alone, against a threshold set when the VAD stops: a breath before speaking counts too.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from analyzers.features import Floats

CONTEXT_S = 2.0
_BLOCK_S = 0.02
# A sound counts for this long, which bridges the dips between syllables.
_RECENT_BLOCKS = 10
_BELOW_SPEECH_DB, _ABOVE_BACKGROUND_DB = 25, 6


def onset_threshold(audio: Floats, sample_rate: int) -> float:
    """The power that counts as a sound, from the audio up to the VAD's stop."""
    powers = _powers(audio, sample_rate, np.array([len(audio)]), round(CONTEXT_S / _BLOCK_S))[0]
    speech, background = np.sort(powers)[-5], np.sort(powers[:_RECENT_BLOCKS])[_RECENT_BLOCKS // 2 - 1]
    return float(
        max(speech / 10 ** (_BELOW_SPEECH_DB / 10), background * 10 ** (_ABOVE_BACKGROUND_DB / 10), 1e-9)
    )


def sounds_before(
    audio: Floats, sample_rate: int, positions: NDArray[np.intp], threshold: float
) -> NDArray[np.bool_]:
    """For each position in the audio, whether there was a sound just before it."""
    return _powers(audio, sample_rate, positions, _RECENT_BLOCKS).max(axis=1) > threshold


def _powers(audio: Floats, sample_rate: int, ends: NDArray[np.intp], blocks: int) -> NDArray[np.float64]:
    """(ends, blocks): the variance of each block before each end, latest first."""
    size = round(_BLOCK_S * sample_rate)
    edges = (ends[:, None] - size * np.arange(blocks + 1)).clip(0, len(audio))
    samples = np.concatenate([[0.0], audio])
    mean, square = (-np.diff(np.cumsum(values)[edges]) / size for values in (samples, samples**2))
    return square - mean**2


class OnsetWatch:
    """The same on a live stream. Nothing is computed until `starting` is read."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._frames: deque[Floats] = deque()
        self._samples = self._position = 0
        self._sound_counts_until = -1
        self._speaking = False
        self._before_silence: list[Floats] = []
        self._threshold: float | None = None

    def append(self, audio: Floats, is_speech: bool) -> None:
        """Take the next frame, which must not be changed afterwards."""
        if self._speaking and not is_speech:
            self._before_silence, self._threshold = list(self._frames), None
            self._sound_counts_until = -1
        self._speaking = is_speech
        if len(audio):
            self._frames.append(audio)
            self._samples += len(audio)
            self._position += len(audio)
            while self._samples - len(self._frames[0]) >= CONTEXT_S * self._rate:
                self._samples -= len(self._frames.popleft())

    @property
    def starting(self) -> bool:
        """Read it once the VAD has stopped, with or without a frame since."""
        self.append(np.zeros(0, np.float32), False)
        if not self._before_silence:
            return False
        if self._threshold is None:
            self._threshold = onset_threshold(np.concatenate(self._before_silence), self._rate)
        size, left = round(_BLOCK_S * self._rate), self._sound_counts_until - self._position
        # Frames of whole blocks leave the last loud block as it was.
        if left < 0 or left % size:
            recent = np.concatenate(self._frames)[-_RECENT_BLOCKS * size :]
            powers = _powers(recent, self._rate, np.array([len(recent)]), _RECENT_BLOCKS)[0]
            age = min(np.flatnonzero(powers > self._threshold).tolist(), default=_RECENT_BLOCKS)
            self._sound_counts_until = self._position + (_RECENT_BLOCKS - 1 - age) * size
        return self._position <= self._sound_counts_until
