"""Brings a stream to the model's rate with a short, fixed delay, in numpy alone."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from analyzers.features import SAMPLE_RATE, Floats

# The most that leaves a window on the same column as at 16 kHz. With less, block edges show at 8 kHz.
_MARGIN_S = 0.0075
_BATCH_S = 0.16
# Blocks start only where an input sample and an output sample coincide, which this makes true every 20 ms.
# It moves the pitch of an odd rate, such as 44,101 Hz, by 0.2 % at the very most.
_MOST_OUTPUTS_A_STEP = 320
# The filter of soxr's HQ recipe, which recordings are read with: its fall, as shares of the lower Nyquist
# frequency, and its Kaiser window.
_FALL_FROM, _FALL_TO, _KAISER_BETA = 0.91336, 1.00038, 13.02
_KAISER = np.kaiser(2001, _KAISER_BETA)


class Resampler:
    """Resamples overlapping blocks and keeps their interiors.

    A streaming filter would hold back over 100 ms of 8 kHz audio, and so move every decision's window.
    """

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        ratio = Fraction(sample_rate, SAMPLE_RATE).limit_denominator(_MOST_OUTPUTS_A_STEP)
        self._step, self._outputs_a_step = ratio.numerator, ratio.denominator
        self._margin_steps = math.ceil(_MARGIN_S * sample_rate / self._step)
        self._waiting = [np.zeros(self._margin_steps * self._step, np.float32)]
        self._waiting_samples = len(self._waiting[0])

    def append(self, audio: Floats) -> bool:
        """Returns whether enough has gathered to be worth a `take`."""
        self._waiting.append(audio)
        self._waiting_samples += len(audio)
        return self._waiting_samples >= _BATCH_S * self._rate

    def take(self) -> Floats:
        """The output since the last `take`, up to the last few milliseconds."""
        steps = self._waiting_samples // self._step
        ready = steps - 2 * self._margin_steps
        if ready <= 0:
            return np.zeros(0, np.float32)
        block = np.concatenate(self._waiting, dtype=np.float64)
        self._waiting = [block[ready * self._step :].astype(np.float32)]
        self._waiting_samples -= ready * self._step
        # Padded, so that the block's end doesn't wrap round to its start, to a length that is quick.
        padded = 1 << (steps + self._margin_steps).bit_length()
        inputs, outputs = padded * self._step, padded * self._outputs_a_step
        gains = _gains(inputs, outputs)
        resampled = np.fft.irfft(np.fft.rfft(block, inputs)[: len(gains)] * gains, outputs)
        return resampled[self._margin_steps * self._outputs_a_step :][: ready * self._outputs_a_step].astype(
            np.float32
        )


@lru_cache(maxsize=16)
def _gains(inputs: int, outputs: int) -> np.ndarray:
    fallen = np.cumsum(_KAISER) - _KAISER / 2
    frequencies = np.linspace(0, 1, min(inputs, outputs) // 2 + 1)
    fall = np.interp(frequencies, np.linspace(_FALL_FROM, _FALL_TO, len(fallen)), fallen / fallen[-1])
    return (1 - fall) * (outputs / inputs)
