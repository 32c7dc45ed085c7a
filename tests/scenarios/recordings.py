"""Small recordings for tests."""

import numpy as np
import soundfile

RATE = 16_000


def record(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def talk(seconds, *spans, rate=RATE, speech=0.2, floor=0.001):
    """Faint noise, with a tone standing in for speech over each (start, end)."""
    time = np.arange(round(seconds * rate)) / rate
    samples = np.random.default_rng(0).normal(0, floor, len(time))
    for start, end in spans:
        samples += ((start <= time) & (time < end)) * speech * np.sin(2 * np.pi * 313 * time)
    return samples
