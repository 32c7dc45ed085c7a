import numpy as np
import pytest

from scenarios.audio import read_audio, to_samples
from scenarios.sets import load_bundled_set


@pytest.fixture(scope="session")
def call():
    """Synthetic speech, user left. A pause at 2.5 s, a turn end at 5.5 s, and a reply 4 s after it."""
    source = load_bundled_set("bundled").silences[0]
    end = to_samples(source.t)
    speech = read_audio(source.audio, end - to_samples(2), end)
    both = np.random.default_rng(0).normal(0, 1e-4, (to_samples(12.5), 2))
    for channel, start in ((0, 0.5), (0, 3.5), (1, 9.5)):
        both[to_samples(start) :, channel][: len(speech)] += speech
    return both
