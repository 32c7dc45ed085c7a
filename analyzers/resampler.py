"""Brings a stream to the model's rate with a short, fixed delay."""

import math

import numpy as np

from analyzers.features import SAMPLE_RATE, Floats

# The most that leaves a window on the same column as at 16 kHz. With less, block edges show at 8 kHz.
_MARGIN_S = 0.0075
_BATCH_S = 0.16


class Resampler:
    """Resamples overlapping blocks and keeps their interiors.

    soxr's own stream holds back over 100 ms of 8 kHz audio, which would move every decision's window.
    """

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        # Blocks start only where an input sample and an output sample coincide.
        self._step = sample_rate // math.gcd(sample_rate, SAMPLE_RATE)
        self._margin = math.ceil(_MARGIN_S * sample_rate / self._step) * self._step
        self._waiting = [np.zeros(self._margin, np.float32)]
        self._waiting_samples = self._margin

    def append(self, audio: Floats) -> bool:
        """Returns whether enough has gathered to be worth a `take`."""
        self._waiting.append(audio)
        self._waiting_samples += len(audio)
        return self._waiting_samples >= _BATCH_S * self._rate

    def take(self) -> Floats:
        """The output since the last `take`, up to the last few milliseconds."""
        import soxr  # here, so that 16 kHz users need only numpy and onnxruntime

        ready = (self._waiting_samples - 2 * self._margin) // self._step * self._step
        if ready <= 0:
            return np.zeros(0, np.float32)
        block = np.concatenate(self._waiting)
        self._waiting = [block[ready:]]
        self._waiting_samples -= ready
        start, count = (samples * SAMPLE_RATE // self._rate for samples in (self._margin, ready))
        return soxr.resample(block, self._rate, SAMPLE_RATE)[start : start + count]
