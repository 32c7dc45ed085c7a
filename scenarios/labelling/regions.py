"""Speech regions from Silero's probabilities, by the rule of Silero's own tools, which need torch."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scenarios.labelling.silero import FRAME_S
from scenarios.labelling.speech import Span

SPEECH_PROBABILITY = 0.5
_SILENCE_PROBABILITY = 0.35
_MIN_SPEECH_S = _MIN_SILENCE_S = 0.1
_PAD_S = 0.03


def speech_regions(probability: NDArray[np.float32], decimals: int) -> list[Span]:
    """One track's regions, with times rounded to `decimals` but never past its end."""
    length_s = round(len(probability) * FRAME_S, 3)
    return [
        Span(
            round(max(0.0, start * FRAME_S - _PAD_S), decimals),
            min(length_s, round(end * FRAME_S + _PAD_S, decimals)),
        )
        for start, end in _runs(probability)
        if (end - start) * FRAME_S > _MIN_SPEECH_S
    ]


def _runs(probability: NDArray[np.float32]) -> Iterator[tuple[int, int]]:
    start = end = None
    for frame, score in enumerate(probability.tolist()):
        if score >= SPEECH_PROBABILITY:
            start, end = frame if start is None else start, None
        elif start is not None and score < _SILENCE_PROBABILITY:
            end = end or frame
            if (frame - end) * FRAME_S >= _MIN_SILENCE_S:
                yield start, end
                start = end = None
    if start is not None:
        yield start, len(probability)
