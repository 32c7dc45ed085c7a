"""Whisper's log-mel features of the last 8 s, computed incrementally.

The model wants the window normalised to zero mean and unit variance before the transform, which would
mean transforming all of it again for every score. Instead each column is transformed once, raw. The
variance is a plain divisor of power, and under a periodic Hann window the mean reaches only FFT bins 0
and 1, so both can be applied afterwards. Bin 0 has no weight in any mel filter.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

SAMPLE_RATE = 16000
HOP = 160
FFT_SIZE = 400
MELS = 80
COLUMNS = 800
WINDOW_SAMPLES = COLUMNS * HOP
RECENT_COLUMNS = 100

# Few enough that OpenBLAS keeps the product on one thread; enough to spread numpy's call overhead.
_COLUMNS_PER_BATCH = 16
_HANN = np.hanning(FFT_SIZE + 1)[:-1]
_HANN_BIN_1 = -FFT_SIZE / 4
# After the mel powers, each stored column has bin 1, and the sum and energy of its own 160 samples.
_REAL, _IMAGINARY, _SUM, _ENERGY = range(MELS, MELS + 4)


def _slaney_filters() -> NDArray[np.float64]:
    """Triangles of equal area, spaced evenly below 1 kHz and geometrically above; (bins, mels)."""
    ratio = 6.4 ** (1 / 27)
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / np.log(ratio), MELS + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * ratio ** (mels - 15))
    bins = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = sliding_window_view(corners, 3)
    return np.stack([np.interp(bins, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in triangles], axis=1)


_FILTERS = _slaney_filters()
_BIN_1_WEIGHTS = np.trim_zeros(_FILTERS[1], "b").astype(np.float32)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One window, frozen at a silence length. Everything a decision reads comes from one of these."""

    columns: Floats
    tau: float
    speaking: bool

    def log_mel(self, last: int = COLUMNS) -> Floats:
        """The last columns of the encoder's input, as (80, last)."""
        mean = float(self.columns[:, _SUM].sum(dtype=np.float64)) / WINDOW_SAMPLES
        energy = float(self.columns[:, _ENERGY].sum(dtype=np.float64)) / WINDOW_SAMPLES
        bin_1 = (self.columns[:, _REAL] - _HANN_BIN_1 * mean) ** 2 + self.columns[:, _IMAGINARY] ** 2
        power = self.columns[:, :MELS].T.copy()
        power[: len(_BIN_1_WEIGHTS)] += _BIN_1_WEIGHTS[:, None] * bin_1
        power /= max(energy - mean**2, 0.0) + 1e-7
        floor = max(1e-10, float(power.max()) * 1e-8)
        return (np.log10(np.maximum(power[:, -last:], floor)) + 4) / 4

    def tau_feat(self) -> Floats:
        return np.array([self.tau / 2.5, np.log1p(self.tau), self.speaking], np.float32)


def mel20(log_mel: Floats) -> Floats:
    """The last second as 20 steps of 50 ms, time first: (20, 80)."""
    return log_mel[:, -RECENT_COLUMNS:].T.reshape(20, -1, MELS).mean(axis=1, dtype=np.float32)


class LogMelStream:
    """Takes 16 kHz audio in pieces of any size. A snapshot ends 10 ms before the audio does."""

    def __init__(self) -> None:
        self._ring = np.zeros((COLUMNS, MELS + 4), np.float32)
        self._written = 0
        self._waiting = [np.zeros(FFT_SIZE // 2, np.float32)]
        self._waiting_samples = FFT_SIZE // 2

    def append(self, audio: Floats) -> None:
        self._waiting.append(audio)
        self._waiting_samples += len(audio)
        if self._waiting_samples >= FFT_SIZE + (_COLUMNS_PER_BATCH - 2) * HOP:
            self._transform_waiting()

    def snapshot(self, tau: float, speaking: bool) -> Snapshot:
        self._transform_waiting()
        oldest = self._written % COLUMNS
        return Snapshot(np.concatenate((self._ring[oldest:], self._ring[:oldest])), tau, speaking)

    def _transform_waiting(self) -> None:
        count = (self._waiting_samples - FFT_SIZE) // HOP + 1
        if count < 1:
            return
        audio = np.concatenate(self._waiting, dtype=np.float64)
        self._waiting = [audio[count * HOP :].astype(np.float32)]
        self._waiting_samples -= count * HOP

        kept = np.arange(max(0, count - COLUMNS), count)
        frames = audio[kept[:, None] * HOP + np.arange(FFT_SIZE)]
        spectrum = np.fft.rfft(frames * _HANN)
        own = frames[:, FFT_SIZE // 2 : FFT_SIZE // 2 + HOP]
        columns = np.empty((len(kept), MELS + 4), np.float32)
        columns[:, :MELS] = (spectrum.real[:, 2:] ** 2 + spectrum.imag[:, 2:] ** 2) @ _FILTERS[2:]
        columns[:, _REAL] = spectrum.real[:, 1]
        columns[:, _IMAGINARY] = spectrum.imag[:, 1]
        columns[:, _SUM] = own.sum(axis=1)
        columns[:, _ENERGY] = (own * own).sum(axis=1)
        self._ring[(self._written + kept) % COLUMNS] = columns
        self._written += count
