"""Reading parts of recordings as mono, at 16 kHz unless another rate is asked for."""

import io
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from scenarios.decoding import Stream, open_stream
from scenarios.errors import ScenarioError

SAMPLE_RATE = 16_000
# Read on both sides of a part, so that neither the resampler's edges nor a decoder's warm-up reach it.
_MARGIN_S = 0.5
_EXCERPT_TAG = "turn-replay excerpt from sample "

Samples = NDArray[np.float32]
Sample = TypeVar("Sample", bound=np.number)


@dataclass(frozen=True, slots=True)
class AudioInfo:
    """A recording's true length, whatever its header says, and its form."""

    duration_s: float
    sample_rate: int
    channels: int


def to_samples(seconds: float) -> int:
    """The index at 16 kHz of a time, truncated as in the published benchmark."""
    return int(seconds * SAMPLE_RATE)


def in_frames(samples: NDArray[Sample], size: int) -> NDArray[Sample]:
    """A row for each whole frame; the rest is dropped."""
    return samples[: len(samples) // size * size].reshape(-1, size)


def probe(path: Path) -> AudioInfo:
    """Raises: ScenarioError: If the recording can't be read whole."""
    stream = open_stream(path)
    return AudioInfo((_excerpt_start(stream) + stream.length) / stream.rate, stream.rate, stream.channels)


def pick_channel(path: Path, channel: int | None, channels: int) -> int:
    """The channel to read. Channels are never mixed, since the other one holds the other speaker."""
    if channel is None and channels > 1:
        raise ScenarioError(
            f"{path.name!r} has {channels} channels: name the user's in a channel column (0 is left, 1 right)"
        )
    if channel is not None and not 0 <= channel < channels:
        raise ScenarioError(f"{path.name!r} has no channel {channel}: it has {channels}, counted from 0")
    return channel or 0


def read_audio(
    path: Path,
    start: int = 0,
    stop: int | None = None,
    *,
    channel: int | None = None,
    rate: int = SAMPLE_RATE,
) -> Samples:
    """Samples `start` to `stop` of one channel, counted and returned at `rate`; fewer at the end."""
    stream = open_stream(path)
    return _read_channel(stream, pick_channel(path, channel, stream.channels), start, stop, rate).copy()


@lru_cache(1)
def _read_channel(stream: Stream, column: int, start: int, stop: int | None, rate: int) -> Samples:
    """Analyzers that wait for different times play the same stretch, and decoding is a fifth of a replay."""
    return _read(stream, slice(column, column + 1), start, stop, rate)[0]


def read_channels(path: Path, start: int, stop: int) -> Samples:
    """As `read_audio`, with a row for each channel."""
    return _read(open_stream(path), slice(None), start, stop, SAMPLE_RATE)


def _read(stream: Stream, channels: slice, start: int, stop: int | None, rate: int) -> Samples:
    skipped = _excerpt_start(stream) * rate // SAMPLE_RATE
    length = skipped + stream.length * rate // stream.rate
    stop = length if stop is None else min(stop, length)
    if stop <= start:
        return np.zeros((stream.channels, 0), np.float32)[channels]
    unrecorded = max(0, min(stop, skipped) - start)
    start, stop = max(0, start - skipped), max(0, stop - skipped)
    margin = int(_MARGIN_S * rate)
    # Start on an instant that is a whole sample at both rates, so that the part is not shifted.
    step = rate // math.gcd(stream.rate, rate)
    first = max(0, start - margin) // step * step
    frames = stream.read(first * stream.rate // rate, (stop + margin - first) * stream.rate // rate)
    samples = np.nan_to_num(frames[:, channels].clip(-1, 1), copy=False)
    if stream.rate != rate:
        samples = soxr.resample(samples, stream.rate, rate)
    return np.pad(np.ascontiguousarray(samples[start - first : stop - first].T), ((0, 0), (unrecorded, 0)))


def encode_excerpt(samples: NDArray[np.int16], start: int) -> bytes:
    """Part of a 16 kHz recording as FLAC. It is read at the recording's own times, with silence before it."""
    encoded = io.BytesIO()
    with soundfile.SoundFile(encoded, "w", SAMPLE_RATE, 1, "PCM_16", format="FLAC") as file:
        file.comment = f"{_EXCERPT_TAG}{start}"
        file.write(samples)
    return encoded.getvalue()


def _excerpt_start(stream: Stream) -> int:
    tagged = re.fullmatch(_EXCERPT_TAG + r"(\d{1,9})", stream.comment)
    return int(tagged[1]) if tagged and stream.rate == SAMPLE_RATE else 0
