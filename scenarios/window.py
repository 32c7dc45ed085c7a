"""The audio that is replayed: a window around one silence, or a pass through several of one recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenarios.audio import SAMPLE_RATE, Samples, in_frames, read_audio, to_samples
from scenarios.silence import Silence

BEFORE_S = 9.0
AFTER_S = 3.6
_LEVEL_SPAN_S = 3
_FULL_SCALE = 32768
_TARGET_RMS = _FULL_SCALE * 10 ** (-23 / 20)
_MAX_PEAK = _FULL_SCALE * 10 ** (-1 / 20)
# After a wait the recording goes on this long before the caller does, since labels are not exact.
_LEAD_IN_S = 0.5
# A wait moves the rest by whole frames of 20 ms and whole VAD windows of 32 ms, so that its length
# doesn't change how later speech is cut up.
_DELAY_STEP_S = 0.16

# In samples. Room tone stands in for audio that was cut or never recorded.
_MIN_SOURCE = to_samples(0.05)
_MAX_TILE = to_samples(0.5)
_CROSSFADE = 160
_LEVEL_FRAME = to_samples(0.02)
_QUIETEST, _LOUDEST = 10 ** (-70 / 20), 10 ** (-45 / 20)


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


class Piece(NamedTuple):
    """A stretch of the recording, from `start` to `stop`, and when it is played. In seconds."""

    start: float
    stop: float
    played_at: float


@dataclass(frozen=True)
class PassAudio:
    """What one pipeline hears: pieces of a recording, with room tone between them.

    Attributes:
        samples: 16-bit PCM.
        offsets: For each silence, the index in `samples` of its labelled end of speech.
    """

    samples: NDArray[np.int16]
    sample_rate: int
    silences: Sequence[Silence]
    offsets: Sequence[int]
    pieces: Sequence[Piece]

    @property
    def ends_s(self) -> list[float]:
        return [offset / self.sample_rate for offset in self.offsets]

    def window(self, position: int, after_s: float) -> Window:
        """One silence's part: from `BEFORE_S` before it, or the start for the first, to `after_s` after."""
        offset, rate = self.offsets[position], self.sample_rate
        start = max(0, offset - int(BEFORE_S * rate)) if position else 0
        stop = offset + round(after_s * rate) if position + 1 < len(self.offsets) else None
        return Window(self.samples[start:stop], rate, offset - start)


def read_window(silence: Silence, *, after_s: float = AFTER_S, level: bool = True) -> Window:
    """Read from `BEFORE_S` before the end of speech, or the start of the recording, to `after_s` after it.

    Room tone replaces whatever follows a turn end once anyone speaks, and fills in for a recording that
    stops early. With `level`, the last 3 s of speech are brought to -23 dBFS as far as a -1 dBFS peak allows.
    `after_s` changes only where the window ends, never the samples up to there.
    """
    return read_pass([silence], after_s, level=level).window(0, after_s)


def read_pass(
    silences: Sequence[Silence],
    after_s: float,
    wait_s: float = AFTER_S,
    *,
    level: bool,
    rate: int = SAMPLE_RATE,
) -> PassAudio:
    """The windows of silences that are in order of time, as one stretch at one level.

    After each turn end the caller waits for `wait_s`, in place of whatever was recorded until they went on.
    `after_s` follows the last silence.
    """
    last = silences[-1]
    start = max(0, int((silences[0].t - BEFORE_S) * rate))

    def index(seconds: float) -> int:
        return int(seconds * rate) - start

    length, standard_length = index(last.t + after_s), index(last.t + AFTER_S)
    full_length = max(length, standard_length)
    wanted = index(last.t + min(quiet_s(last), max(after_s, AFTER_S))) if last.is_turn_end else full_length
    recorded = _read_recorded(last, start, wanted, standard_length, rate)

    def tone(silence: Silence, cut: int, length: int) -> Samples:
        speechless = recorded[:cut][index(silence.t) : index(silence.t + min(quiet_s(silence), cut / rate))]
        around = recorded[max(0, index(silence.t - BEFORE_S)) : cut]
        return room_tone(length, speechless, around, np.random.default_rng(silence.seed))

    parts, pieces, offsets = [], [], []
    # Where the recording was last taken up, and how much later than recorded it is now played.
    resume = delay = 0

    def play_up_to(cut: int) -> None:
        parts.append(recorded[resume:cut])
        pieces.append(Piece((start + resume) / rate, (start + cut) / rate, (resume + delay) / rate))

    for silence, following in pairwise(silences):
        offsets.append(index(silence.t) + delay)
        if silence.is_turn_end and (skipped_s := _skippable_s(silence, following, wait_s)) is not None:
            cut = index(silence.t + min(quiet_s(silence), wait_s))
            play_up_to(cut)
            added = math.ceil(round((wait_s - skipped_s) / _DELAY_STEP_S, 6)) * round(_DELAY_STEP_S * rate)
            resume, delay = index(silence.t + skipped_s), delay + added
            parts.append(tone(silence, cut, resume - cut + added))
    offsets.append(index(last.t) + delay)
    play_up_to(len(recorded))
    if (missing := full_length + delay - sum(map(len, parts))) > 0:
        parts.append(tone(last, len(recorded), missing))

    samples = to_pcm(np.concatenate(parts) * _FULL_SCALE)
    if level:
        samples = to_pcm(samples * np.float32(_gain(samples[: standard_length + delay], offsets, rate)))
    return PassAudio(samples[: length + delay], rate, silences, offsets, pieces)


def quiet_s(silence: Silence) -> float:
    """How long nobody speaks after `t`, as far as the labels say."""
    onsets = [onset for onset in (silence.gap_s, silence.b_onset_s) if onset is not None]
    return max(0.0, min(onsets, default=math.inf))


def last_speech(samples: NDArray, offsets: Sequence[int], rate: int) -> NDArray:
    """The 3 s before each silence, which levels are measured on."""
    return np.concatenate([samples[max(0, offset - _LEVEL_SPAN_S * rate) : offset] for offset in offsets])


def _skippable_s(turn_end: Silence, following: Silence, wait_s: float) -> float | None:
    """How long after a turn end the recording is taken up again. None if it can simply play on."""
    quiet, gap = quiet_s(turn_end), turn_end.gap_s
    caller_goes_on = gap - _LEAD_IN_S if gap is not None and turn_end.t + gap < following.t else 0
    if quiet < wait_s:
        return max(quiet, caller_goes_on)
    return caller_goes_on if caller_goes_on > wait_s else None


def _read_recorded(silence: Silence, start: int, length: int, standard_length: int, rate: int) -> Samples:
    def read(first: int, stop: int) -> Samples:
        return read_audio(silence.audio, start + first, start + stop, channel=silence.channel, rate=rate)

    # The standard part is read on its own because a resampler's rounding depends on how much it is given.
    audio = read(0, min(length, standard_length))
    goes_on = len(audio) == standard_length < length
    return np.concatenate([audio, read(len(audio), length)]) if goes_on else audio


def _gain(samples: NDArray[np.int16], offsets: Sequence[int], rate: int) -> float:
    speech = last_speech(samples, offsets, rate)
    if not speech.any():
        return 1.0
    rms = np.sqrt(np.square(speech, dtype=np.float64).mean())
    peak = max(int(samples.max()), -int(samples.min()))
    return float(min(_TARGET_RMS / rms, _MAX_PEAK / peak))


def to_pcm(scaled: NDArray[np.floating]) -> NDArray[np.int16]:
    return scaled.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16)


def room_tone(length: int, source: Samples, recorded: Samples, rng: np.random.Generator) -> Samples:
    """Tiles of the speechless `source` or, if that is too short, noise at the floor of `recorded`.

    With the same generator state, a longer stretch always begins with the shorter one.
    """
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
