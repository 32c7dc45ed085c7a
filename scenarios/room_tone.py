"""Background sound to stand in for audio that was cut or never recorded.

With the same generator state, a longer stretch always begins with the shorter one.
"""

import numpy as np

from scenarios.audio import Samples, in_frames, to_samples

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
