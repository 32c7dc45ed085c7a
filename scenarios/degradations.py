"""What lines and rooms do to audio. Samples are floats on the 16-bit scale."""

import io
from functools import cache

import numpy as np
import soundfile
import soxr

from scenarios.audio import SAMPLE_RATE, Samples, in_frames, read_audio, to_samples
from scenarios.sets import load_bundled_set

PHONE_RATE = 8000
_PHONE_BAND_HZ = (300, 3400)
_PHONE_TAPS = 201
_LEVEL_FRAME = to_samples(0.02)
_BABBLE_TALKERS = 6
_BABBLE_CLIPS = 24


def through_phone(samples: Samples) -> Samples:
    """The telephone band, at 8 kHz, through a mu-law codec, with no delay."""
    # A windowed sinc. scipy.signal has one, but importing it would slow the start of every worker.
    taps = np.arange(_PHONE_TAPS) - _PHONE_TAPS // 2
    below, above = (2 * hz / PHONE_RATE * np.sinc(2 * hz / PHONE_RATE * taps) for hz in _PHONE_BAND_HZ)
    narrow = soxr.resample(samples / 32768, SAMPLE_RATE, PHONE_RATE)
    narrow = np.convolve(narrow, (above - below) * np.hamming(_PHONE_TAPS), "same")
    line = io.BytesIO()
    soundfile.write(line, narrow.clip(-1, 1), PHONE_RATE, "ULAW", format="WAV")
    line.seek(0)
    return soundfile.read(line, dtype="float32")[0] * 32768


def speech_level(samples: Samples) -> float:
    """RMS of the frames that hold speech."""
    speech = _speech_of(samples)
    return float(np.sqrt(np.square(speech).mean())) if len(speech) else 0.0


def white_noise(length: int, rng: np.random.Generator) -> Samples:
    """At an RMS of 1, as is `babble`."""
    return rng.standard_normal(length, dtype=np.float32)


def babble(length: int, rng: np.random.Generator) -> Samples:
    """Several synthetic voices at once."""
    talk = _unbroken_talk()
    starts = rng.integers(len(talk), size=_BABBLE_TALKERS)
    voices = talk.take(starts[:, None] + np.arange(length), mode="wrap")
    return voices.sum(axis=0) / np.float32(np.sqrt(_BABBLE_TALKERS))


@cache
def _unbroken_talk() -> Samples:
    clips = load_bundled_set("bundled-dev").limited(_BABBLE_CLIPS).silences
    speech = [_speech_of(read_audio(clip.audio, 0, to_samples(clip.t))) for clip in clips]
    return np.concatenate([each / np.sqrt(np.square(each).mean()) for each in speech])


def _speech_of(samples: Samples) -> Samples:
    """The frames within 20 dB of the loudest."""
    frames = in_frames(samples, _LEVEL_FRAME)
    power = np.square(frames).mean(axis=1)
    return frames[power > power.max(initial=0) / 100].ravel()
