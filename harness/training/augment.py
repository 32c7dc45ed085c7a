"""A silence as it might have sounded from another speaker, room and line. Nothing here sees its label."""

import numpy as np
import soxr
from numpy.typing import NDArray

from scenarios.audio import SAMPLE_RATE, Samples, in_frames, to_samples
from scenarios.conditions import PHONE_RATE, babble, speech_level, through_phone, white_noise
from scenarios.window import Window, to_pcm

FRAME = to_samples(0.02)
_SPEEDS = (0.85, 1.15)
_REVERB_S, _REVERB_BELOW_DB = (0.1, 0.6), (3, 18)
_NOISE_BELOW_DB, _BABBLE_BELOW_DB = (10, 35), (15, 35)
_GATE_HOLD_FRAMES = (2, 15)
_CHANCE = {"speed": 0.7, "reverb": 0.3, "noise": 0.3, "babble": 0.15, "phone": 0.45, "gate": 0.35}


def augment(window: Window, rng: np.random.Generator) -> tuple[Window, float]:
    """The window under a random mix of changes, and how many times faster it now plays."""
    chosen = {name for name, chance in _CHANCE.items() if rng.random() < chance}
    samples, speed = window.samples.astype(np.float32), 1.0
    if "speed" in chosen:
        speed = round(rng.uniform(*_SPEEDS), 2)
        samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)
    offset = round(window.offset / speed)
    level, speaking = speech_level(samples[:offset]), loud_frames(samples[:offset])

    if "reverb" in chosen:
        samples = _reverberated(samples, rng)
    for name, make, below_db in (
        ("noise", white_noise, _NOISE_BELOW_DB),
        ("babble", babble, _BABBLE_BELOW_DB),
    ):
        if name in chosen:
            samples = samples + make(len(samples), rng) * np.float32(
                level / 10 ** (rng.uniform(*below_db) / 20)
            )
    if "phone" in chosen:
        samples = soxr.resample(through_phone(samples), PHONE_RATE, SAMPLE_RATE)
    if "gate" in chosen:
        samples = _gated(samples, speaking, int(rng.integers(*_GATE_HOLD_FRAMES)))
    return Window(to_pcm(samples), SAMPLE_RATE, offset), speed


def loud_frames(samples: NDArray[np.number]) -> NDArray[np.intp]:
    """Where each frame starts that is within 15 dB of the speech level."""
    frames = in_frames(samples.astype(np.float32), FRAME)
    floor = speech_level(frames.ravel()) / 10 ** (15 / 20)
    return np.flatnonzero(np.square(frames).mean(axis=1) > floor**2) * FRAME


def _reverberated(samples: Samples, rng: np.random.Generator) -> Samples:
    """The direct sound, and a tail of noise that dies away by 60 dB."""
    length = to_samples(rng.uniform(*_REVERB_S))
    response = white_noise(length, rng) * np.logspace(0, -3, length, dtype=np.float32)
    response /= np.linalg.norm(response) * 10 ** (rng.uniform(*_REVERB_BELOW_DB) / 20)
    response[0] = 1
    size = 1 << (len(samples) + length).bit_length()
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(response, size)
    return np.fft.irfft(spectrum)[: len(samples)].astype(np.float32)


def _gated(samples: Samples, speaking: NDArray[np.intp], hold_frames: int) -> Samples:
    """Digital silence away from the speech, as a noise gate or a codec that sends only speech leaves."""
    kept = np.zeros_like(samples)
    for start in speaking:
        near = slice(max(0, start - hold_frames * FRAME), start + (hold_frames + 1) * FRAME)
        kept[near] = samples[near]
    return kept
