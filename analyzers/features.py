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

# Few enough that the working arrays stay in the CPU's cache.
_COLUMNS_PER_BLOCK = 40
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
# Each filter's own bins, end to end. A dense product would wake BLAS threads, which spin in a bot's process.
_TAP_MELS, _TAP_BINS = np.nonzero(_FILTERS.T)
_TAP_WEIGHTS = _FILTERS[_TAP_BINS, _TAP_MELS]
_FIRST_TAPS = np.searchsorted(_TAP_MELS, np.arange(MELS))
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
    """Takes 16 kHz audio in pieces of any size. A snapshot ends 10 ms before the audio does.

    A column is transformed when a snapshot first needs it, so audio that no decision reads costs nothing.
    """

    def __init__(self) -> None:
        self._columns = np.zeros((COLUMNS, MELS + 4), np.float32)
        self._waiting = [np.zeros(FFT_SIZE // 2, np.float32)]
        self._waiting_samples = FFT_SIZE // 2

    def append(self, audio: Floats) -> None:
        self._waiting.append(audio)
        self._waiting_samples += len(audio)
        if self._waiting_samples > 2 * WINDOW_SAMPLES:
            self._gather()

    def snapshot(self, tau: float, speaking: bool) -> Snapshot:
        if self._waiting_samples >= FFT_SIZE:
            audio = self._gather()
            new = _transform(sliding_window_view(audio, FFT_SIZE)[::HOP])
            self._columns = np.concatenate((self._columns[len(new) :], new))
            self._keep(audio[len(new) * HOP :].copy())
        return Snapshot(self._columns, tau, speaking)

    def _gather(self) -> Floats:
        """Join the waiting audio, less the columns that have already left the window."""
        columns = (self._waiting_samples - FFT_SIZE) // HOP + 1
        self._keep(np.concatenate(self._waiting, dtype=np.float32)[max(0, columns - COLUMNS) * HOP :])
        return self._waiting[0]

    def _keep(self, audio: Floats) -> None:
        self._waiting, self._waiting_samples = [audio], len(audio)


def _transform(frames: Floats) -> Floats:
    columns = np.empty((len(frames), MELS + 4), np.float32)
    for first in range(0, len(frames), _COLUMNS_PER_BLOCK):
        block, out = (rows[first : first + _COLUMNS_PER_BLOCK] for rows in (frames, columns))
        spectrum = np.fft.rfft(block * _HANN)
        power = spectrum.real**2 + spectrum.imag**2
        power[:, 1] = 0  # added once the window's mean is known
        own = block[:, FFT_SIZE // 2 : FFT_SIZE // 2 + HOP].astype(np.float64)
        out[:, :MELS] = np.add.reduceat(power.take(_TAP_BINS, axis=1) * _TAP_WEIGHTS, _FIRST_TAPS, axis=1)
        out[:, _REAL] = spectrum.real[:, 1]
        out[:, _IMAGINARY] = spectrum.imag[:, 1]
        out[:, _SUM] = own.sum(axis=1)
        out[:, _ENERGY] = (own * own).sum(axis=1)
    return columns
