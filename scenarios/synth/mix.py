"""Finds the speech in a voice's takes, and mixes them into one scene's audio."""

from dataclasses import dataclass

import numpy as np

from scenarios.audio import SAMPLE_RATE, in_frames, to_samples
from scenarios.synth.plan import Scene
from scenarios.window import AFTER_S
from scenarios.words import Word, moved, spread

_FRAME = SAMPLE_RATE // 200
_FADE = SAMPLE_RATE // 100
# Levels relative to the speech.
_QUIET_DB = -27
_BREATH_DB = -16
# Room for a soft first consonant, such as f or h.
_SOFT_ONSET = int(0.1 * SAMPLE_RATE)
# Longer than the closure of a stop consonant.
_MIN_QUIET = int(0.14 * SAMPLE_RATE)
_TAIL_S = 0.05
_LOWEST_NOISE_HZ = 80
_MAX_PEAK = 0.9


def speech_rms(take: np.ndarray) -> float:
    """The level of the louder half of a take, which its silences don't move much."""
    power = _frame_power(take)
    return float(np.sqrt(power[power >= np.median(power)].mean()))


def speech_spans(take: np.ndarray) -> list[tuple[int, int]]:
    """Start and stop samples of each stretch of speech between silences, without the breath before it."""
    power = _frame_power(take) / speech_rms(take) ** 2
    audible = np.flatnonzero(power > 10 ** (_QUIET_DB / 10))
    spans = []
    for run in np.split(audible, np.flatnonzero(np.diff(audible) * _FRAME > _MIN_QUIET) + 1):
        voiced = run[power[run] > 10 ** (_BREATH_DB / 10)]
        if len(voiced):
            start = max(run[0] * _FRAME, voiced[0] * _FRAME - _SOFT_ONSET)
            spans.append((int(start), int(run[-1] + 1) * _FRAME))
    return spans


def cut(take: np.ndarray, start: int, stop: int) -> np.ndarray:
    """`take[start:stop]`, faded in and out."""
    from_edge = np.minimum(np.arange(stop - start), np.arange(stop - start)[::-1])
    return take[start:stop] * np.minimum(from_edge / _FADE, 1)


def _frame_power(take: np.ndarray) -> np.ndarray:
    return in_frames(take, _FRAME).var(axis=1)


@dataclass(frozen=True, slots=True)
class Takes:
    """A scene's speech, trimmed and at unit level. A part that the scene lacks is empty."""

    lead_in: np.ndarray
    before: np.ndarray
    after: np.ndarray


def mix(scene: Scene, takes: Takes) -> tuple[np.ndarray, float, list[Word]]:
    """The recording, how long the turn has lasted at `t`, and the words."""
    setting = scene.setting
    offset = to_samples(setting.t)
    start = offset - len(takes.before)
    lead_in_start = start - to_samples(setting.lead_in_gap_s or 0) - len(takes.lead_in)
    resume = offset + to_samples(scene.gap_s or 0)

    speech = np.zeros(max(offset + to_samples(AFTER_S), resume + len(takes.after)) + to_samples(_TAIL_S))
    words = []
    for take, at, text in (
        (takes.lead_in, lead_in_start, scene.lead_in),
        (takes.before, start, scene.script.before),
        (takes.after, resume, scene.script.after),
    ):
        words += moved(spread(text, at / SAMPLE_RATE, (at + len(take)) / SAMPLE_RATE), 0, np.inf, 0)
        heard = take[max(0, -at) :]
        speech[max(0, at) :][: len(heard)] = heard

    noise = _room_noise(len(speech), setting.noise_slope, scene.noise_seed) * 10 ** (-setting.snr_db / 20)
    audio = (speech + noise) * 10 ** (setting.level_dbfs / 20)
    turn_start = max(0, lead_in_start if setting.lead_in_is_same_turn else start)
    return audio.clip(-_MAX_PEAK, _MAX_PEAK), (offset - turn_start) / SAMPLE_RATE, words


def _room_noise(length: int, slope: float, seed: int) -> np.ndarray:
    """Steady coloured noise of unit level."""
    # A power of two keeps the transform fast at any length.
    size = 1 << length.bit_length()
    hz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(_LOWEST_NOISE_HZ)
    white = np.fft.rfft(np.random.default_rng(seed).standard_normal(size))
    noise = np.fft.irfft(white * hz ** (-slope / 2))[:length]
    return noise / noise.std()
