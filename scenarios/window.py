"""The stretch of audio that is replayed for one silence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scenarios.audio import SAMPLE_RATE, Samples, in_frames, read_audio, to_samples
from scenarios.silence import Silence

BEFORE_S = 9.0
AFTER_S = 3.6
_LEVEL_SPAN = to_samples(3.0)
_FULL_SCALE = 32768
_TARGET_RMS = _FULL_SCALE * 10 ** (-23 / 20)
_MAX_PEAK = _FULL_SCALE * 10 ** (-1 / 20)


@dataclass(frozen=True, slots=True)
class Window:
    """Mono audio around a silence.

    Attributes:
        samples: 16-bit PCM.
        sample_rate: In Hz.
        offset: The index in `samples` of the labelled end of speech.
    """

    samples: NDArray[np.int16]
    sample_rate: int
    offset: int


def read_window(silence: Silence, *, after_s: float = AFTER_S, level: bool = True) -> Window:
    """Read from `BEFORE_S` before the end of speech, or the start of the recording, to `after_s` after it.

    Room tone replaces whatever follows a turn end once anyone speaks, and fills in for a recording that
    stops early. With `level`, the last 3 s of speech are brought to -23 dBFS as far as a -1 dBFS peak allows.
    `after_s` changes only where the window ends, never the samples up to there.
    """
    start = max(0, to_samples(silence.t - BEFORE_S))
    offset = to_samples(silence.t) - start
    length = to_samples(silence.t + after_s) - start
    standard_length = to_samples(silence.t + AFTER_S) - start
    full_length = max(length, standard_length)
    quiet_end = min(to_samples(silence.t + _quiet_s(silence, max(after_s, AFTER_S))) - start, full_length)

    wanted = quiet_end if silence.is_turn_end else full_length
    audio = _read_recorded(silence, start, wanted, standard_length)
    if len(audio) < full_length:
        rng = np.random.default_rng(silence.seed)
        tone = room_tone(full_length - len(audio), audio[offset:quiet_end], audio, rng)
        audio = np.concatenate([audio, tone])

    samples = to_pcm(audio * _FULL_SCALE)
    if level:
        samples = to_pcm(samples * np.float32(_gain(samples[:standard_length], offset)))
    return Window(samples[:length], SAMPLE_RATE, offset)


def _quiet_s(silence: Silence, after_s: float) -> float:
    """How long nobody speaks after `t`, up to `after_s`."""
    onsets = [onset for onset in (silence.gap_s, silence.b_onset_s) if onset is not None]
    return max(0.0, min([*onsets, after_s]))


def _read_recorded(silence: Silence, start: int, length: int, standard_length: int) -> Samples:
    # The standard part is read on its own because a resampler's rounding depends on how much it is given.
    audio = read_audio(silence.audio, start, start + min(length, standard_length), channel=silence.channel)
    if len(audio) == standard_length < length:
        rest = read_audio(silence.audio, start + standard_length, start + length, channel=silence.channel)
        return np.concatenate([audio, rest])
    return audio


def _gain(samples: NDArray[np.int16], offset: int) -> float:
    speech = samples[max(0, offset - _LEVEL_SPAN) : offset]
    if not speech.any():
        return 1.0
    rms = np.sqrt(np.square(speech, dtype=np.float64).mean())
    peak = max(int(samples.max()), -int(samples.min()))
    return float(min(_TARGET_RMS / rms, _MAX_PEAK / peak))


def to_pcm(scaled: NDArray[np.floating]) -> NDArray[np.int16]:
    return scaled.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16)


# Background sound to stand in for audio that was cut or never recorded.
#
# With the same generator state, a longer stretch always begins with the shorter one.


_MIN_SOURCE = to_samples(0.05)
_MAX_TILE = to_samples(0.5)
_CROSSFADE = 160
_LEVEL_FRAME = to_samples(0.02)
_QUIETEST, _LOUDEST = 10 ** (-70 / 20), 10 ** (-45 / 20)


def room_tone(length: int, source: Samples, recorded: Samples, rng: np.random.Generator) -> Samples:
    """Tiles of the speechless `source` or, if that is too short, noise at the floor of `recorded`."""
    if len(source) < _MIN_SOURCE:
        return (rng.standard_normal(length) * _noise_floor(recorded)).astype(np.float32)
    return _tiled(length, source, rng)


def _tiled(length: int, source: Samples, rng: np.random.Generator) -> Samples:
    size = min(len(source), _MAX_TILE)
    fade_in = np.linspace(0, 1, _CROSSFADE, dtype=np.float32)
    tone = np.zeros(length + size, np.float32)
    for at in range(0, length, size - _CROSSFADE):
        start = rng.integers(len(source) - size + 1)
        tile = source[start : start + size]
        tile = (tile[::-1] if rng.random() < 0.5 else tile).copy()
        if at:
            tile[:_CROSSFADE] = tile[:_CROSSFADE] * fade_in + tone[at : at + _CROSSFADE] * (1 - fade_in)
        tone[at : at + size] = tile
    return tone[:length]


def _noise_floor(recorded: Samples) -> float:
    frames = in_frames(recorded, _LEVEL_FRAME)
    if not len(frames):
        return _QUIETEST
    rms = np.sqrt(np.square(frames).mean(axis=1))
    return float(np.clip(np.percentile(rms, 5), _QUIETEST, _LOUDEST))
