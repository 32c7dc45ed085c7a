"""Where speech starts and stops in a clean take. One rule cuts turn ends and pauses."""

import numpy as np

from scenarios.audio import SAMPLE_RATE, in_frames

_FRAME = SAMPLE_RATE // 200
_FADE = SAMPLE_RATE // 100
# Levels relative to the speech.
_QUIET_DB = -27
_BREATH_DB = -16
# Room for a soft first consonant, such as f or h.
_SOFT_ONSET = int(0.1 * SAMPLE_RATE)
# Longer than the closure of a stop consonant.
_MIN_QUIET = int(0.14 * SAMPLE_RATE)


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
