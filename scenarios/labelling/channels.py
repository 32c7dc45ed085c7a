"""What the channels of a call hold: copies of one mix, quiet speech, or each other's voices leaking in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scenarios.audio import Samples, probe, read_channels, to_samples
from scenarios.labelling.silero import SPEECH_PROBABILITY, Frames, SileroCopy, Track, listen, speech_regions
from scenarios.labelling.speech import Span

_EXCERPTS, _EXCERPT = 12, to_samples(15)
# A lossy codec leaves two copies of a channel not quite the same.
_SAME_CORRELATION = 0.98
_LEAK_DB = 10
# In frames: about 0.1 s bridges the soft sounds of a word, and an echo may come 0.4 s late.
_SYLLABLE, _ECHO = 3, 13


def excerpts(recording: Path) -> Samples:
    """Up to three minutes from all over a recording, with a row for each channel."""
    length = to_samples(probe(recording).duration_s)
    starts = range(0, max(1, length), max(_EXCERPT, length // _EXCERPTS + 1))
    return np.hstack([read_channels(recording, start, start + _EXCERPT) for start in starts])


def is_one_mix(channels: Samples) -> bool:
    """Whether every channel is a copy of the first, at any level."""
    products = (channels @ channels.T).astype(float)
    return bool(
        (np.abs(products[0]) > _SAME_CORRELATION * np.sqrt(products[0, 0] * products.diagonal())).all()
    )


def speech_of(tracks: Sequence[Track], silero: SileroCopy) -> list[list[Span]]:
    """When each track's own voice is heard."""
    frames = listen(tracks, silero, twice=True)
    return [
        speech_regions(row) for row in (_gate_by_level(frames) if len(tracks) > 1 else frames.probability)
    ]


def _gate_by_level(frames: Frames) -> NDArray[np.float32]:
    """Probabilities, zeroed where a channel is faint while another holds speech.

    Each channel is measured against its own speaker's level, so a quiet line is not taken for a leak.
    """
    speech = frames.probability >= SPEECH_PROBABILITY
    if not speech.any():
        return frames.probability
    voiced_db = np.where(speech, frames.level_db, -np.inf)
    own_db = np.array([[_speaking_level(voiced_db, channel)] for channel in range(len(speech))], np.float32)
    near = _loudest(frames.level_db - own_db, _SYLLABLE, _SYLLABLE)
    far = _loudest(voiced_db - own_db, _SYLLABLE + _ECHO, _SYLLABLE)
    leaks = [near[channel] < _of_others(far, channel) - _LEAK_DB for channel in range(len(speech))]
    return np.where(leaks, np.float32(0), frames.probability)


def _speaking_level(voiced_db: NDArray[np.float32], channel: int) -> float:
    """Taken where the channel is the loudest, since leaks may fill more of it than its own speaker does."""
    own = voiced_db[channel]
    for frames in (own > _of_others(voiced_db, channel), np.isfinite(own)):
        if frames.any():
            return float(np.percentile(own[frames], 90))
    return 0.0


def _of_others(levels: NDArray[np.float32], channel: int) -> NDArray[np.float32]:
    return np.delete(levels, channel, axis=0).max(axis=0)


def _loudest(levels: NDArray[np.float32], before: int, after: int) -> NDArray[np.float32]:
    padded = np.pad(levels, ((0, 0), (before, after)), mode="edge")
    return sliding_window_view(padded, before + after + 1, axis=1).max(axis=2)
