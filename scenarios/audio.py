"""Reading parts of recordings as mono, at 16 kHz unless another rate is asked for."""

import io
import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from scenarios.errors import ScenarioError

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 8_000, 192_000
# Read on both sides of a part, so that neither the resampler's edges nor a decoder's warm-up reach it.
_MARGIN_S = 0.5
_STDERR_LOCK = threading.Lock()
_EXCERPT_TAG = "turn-replay excerpt from sample "

Samples = NDArray[np.float32]
Sample = TypeVar("Sample", bound=np.number)


@dataclass(frozen=True, slots=True)
class AudioInfo:
    """What a recording's header says."""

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
    """Read a recording's header, and check that the audio it promises is there."""
    with _open(path) as file:
        file.seek(max(0, file.frames - file.samplerate))
        if file.frames and not len(file.read(1)):
            raise ScenarioError(f"{path.name!r} ends before its header says: copy it again or save it as WAV")
        frames = _excerpt_start(file) + file.frames
        return AudioInfo(frames / file.samplerate, file.samplerate, file.channels)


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
    with _open(path) as file:
        column = pick_channel(path, channel, file.channels)
        own_rate, skipped = file.samplerate, _excerpt_start(file) * rate // SAMPLE_RATE
        length = skipped + file.frames * rate // own_rate
        stop = length if stop is None else min(stop, length)
        if stop <= start:
            return np.zeros(0, np.float32)
        unrecorded = max(0, min(stop, skipped) - start)
        start, stop = max(0, start - skipped), max(0, stop - skipped)
        margin = int(_MARGIN_S * rate)
        # Start on an instant that is a whole sample at both rates, so that the part is not shifted.
        step = rate // math.gcd(own_rate, rate)
        first = max(0, start - margin) // step * step
        file.seek(first * own_rate // rate)
        frames = file.read((stop + margin - first) * own_rate // rate, dtype="float32", always_2d=True)
    samples = np.nan_to_num(frames[:, column].clip(-1, 1), copy=False)
    if own_rate != rate:
        samples = soxr.resample(samples, own_rate, rate)
    return np.pad(samples[start - first : stop - first], (unrecorded, 0))


def encode_excerpt(samples: NDArray[np.int16], start: int) -> bytes:
    """Part of a 16 kHz recording as FLAC. It is read at the recording's own times, with silence before it."""
    encoded = io.BytesIO()
    with soundfile.SoundFile(encoded, "w", SAMPLE_RATE, 1, "PCM_16", format="FLAC") as file:
        file.comment = f"{_EXCERPT_TAG}{start}"
        file.write(samples)
    return encoded.getvalue()


def _excerpt_start(file: soundfile.SoundFile) -> int:
    if (file.format, file.samplerate) != ("FLAC", SAMPLE_RATE):
        return 0
    tagged = re.fullmatch(_EXCERPT_TAG + r"(\d{1,9})", file.comment)
    return int(tagged[1]) if tagged else 0


@contextmanager
def _open(path: Path) -> Iterator[soundfile.SoundFile]:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise ScenarioError(f"recording {str(path)!r} not found: correct the path or put the file there")
    if path.suffix.lower() == ".raw":
        raise ScenarioError(f"{path.name!r} has no header to give its format: save it as WAV")
    try:
        with soundfile.SoundFile(path) as file:
            if not MIN_RATE <= file.samplerate <= MAX_RATE:
                raise ScenarioError(
                    f"{path.name!r} is sampled at {file.samplerate} Hz: use {MIN_RATE} to {MAX_RATE} Hz"
                )
            with _without_stderr() if file.format == "MP3" else nullcontext():
                yield file
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise ScenarioError(
            f"can't read {path.name!r} ({reason}): save it again as WAV, FLAC, Ogg or MP3"
        ) from error


@contextmanager
def _without_stderr() -> Iterator[None]:
    """The MP3 decoder prints errors about the frames it warms up on after a seek, and has no quiet switch."""
    with _STDERR_LOCK, Path(os.devnull).open("wb") as nowhere:
        stderr = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
