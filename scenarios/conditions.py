"""Conditions: seeded changes to how a silence is heard, so that runs compare pair by pair."""

import io
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial

import numpy as np
import soundfile
import soxr

from scenarios.audio import SAMPLE_RATE, Samples, in_frames, probe, read_audio, to_samples
from scenarios.errors import ScenarioError
from scenarios.sets import load_bundled_set
from scenarios.silence import Silence
from scenarios.window import AFTER_S, PassAudio, last_speech, read_pass, to_pcm

_SWITCHES = ("phone", "as_recorded")
# Each one's least and greatest value, what it counts, and its value when none is given.
_AMOUNTS: dict[str, tuple[float, float, str, float | None]] = {
    "noise": (-20, 80, "SNR", None),
    "babble": (-20, 80, "SNR", 10),
    "gain": (-80, 40, "DB", None),
    "drop": (0, 50, "PERCENT", None),
    "stall": (0, 10, "SECONDS", None),
    "dropout": (0, 10, "SECONDS", None),
}
# An outage starts this close to the end of speech, where it matters.
_OUTAGE_STARTS_S = (-0.3, 0.7)


@dataclass(frozen=True)
class Condition:
    """Applied in the order of its fields.

    Attributes:
        as_recorded: Leave the level alone, and an 8 kHz recording at 8 kHz.
        gain: Change the level by this many dB.
        noise: Add white noise this many dB below the speech.
        babble: The same with background talk.
        phone: 300-3400 Hz and mu-law, with the pipeline itself at 8 kHz.
        drop: Lose this percentage of frames.
        stall: Hold frames back for this many seconds, then deliver them at once.
        dropout: Lose all frames for this many seconds.
    """

    as_recorded: bool = False
    gain: float | None = None
    noise: float | None = None
    babble: float | None = None
    phone: bool = False
    drop: float | None = None
    stall: float | None = None
    dropout: float | None = None

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        parts = [
            name.replace("_", "-") if value is True else f"{name}:{value:g}"
            for name, value in values.items()
            if value is not None and value is not False
        ]
        return "+".join(parts) or "clean"

    def time_to_deliver(self, audio_s: float) -> float:
        """About the longest it takes for this much audio to arrive."""
        return audio_s / (1 - (self.drop or 0) / 100) + max(self.stall or 0, self.dropout or 0)

    def sample_rate(self, silence: Silence) -> int:
        """The rate that its recording is read at."""
        is_telephone = self.as_recorded and probe(silence.audio).sample_rate == PHONE_RATE
        return PHONE_RATE if is_telephone else SAMPLE_RATE

    def audio(self, silences: Sequence[Silence], after_s: float, wait_s: float = AFTER_S) -> PassAudio:
        """A pass through these silences, as it sounds under this condition."""
        rate = self.sample_rate(silences[0])
        audio = read_pass(silences, after_s, wait_s, level=not self.as_recorded, rate=rate)
        samples = audio.samples * np.float32(10 ** ((self.gain or 0) / 20))
        speech = last_speech(samples, audio.offsets, rate)
        noises = (("noise", white_noise, self.noise), ("babble", partial(babble, rate=rate), self.babble))
        for name, make, snr in noises:
            if snr is not None:
                noise = make(len(samples), _rng(silences[0], name))
                samples += noise * (speech_level(speech) / 10 ** (snr / 20))
        if not self.phone:
            return replace(audio, samples=to_pcm(samples))
        offsets = [offset * PHONE_RATE // rate for offset in audio.offsets]
        return replace(
            audio, samples=to_pcm(through_phone(samples, rate)), sample_rate=PHONE_RATE, offsets=offsets
        )

    def deliveries(self, audio: PassAudio, frame_ms: float) -> list[tuple[float, bytes]]:
        """Each frame that arrives, and when: normally as its last sample is spoken."""
        size = round(frame_ms * audio.sample_rate / 1000)
        frames = in_frames(audio.samples, size)
        spoken = due = np.arange(1, len(frames) + 1) * size / audio.sample_rate
        lost = _rng(audio.silences[0], "drop").random(len(frames)) < (self.drop or 0) / 100
        for silence, end_s in (
            zip(audio.silences, audio.ends_s, strict=True) if self.stall or self.dropout else ()
        ):
            outage = max(0, end_s + _rng(silence, "outage").uniform(*_OUTAGE_STARTS_S))
            lost |= (spoken > outage) & (spoken < outage + (self.dropout or 0))
            due = np.where(spoken > outage, np.maximum(due, outage + (self.stall or 0)), due)
        return [(at, frame.tobytes()) for at, frame in zip(due[~lost].tolist(), frames[~lost], strict=True)]


def parse_condition(text: str) -> Condition:
    """Parts joined by `+`, such as `phone+noise:15`."""
    chosen: dict = {}
    for part in re.split(r"[+,](?=\s*[a-z])", text.strip().lower()):
        name, _, amount = part.strip().replace("=", ":").partition(":")
        name = name.replace("-", "_")
        if name in _AMOUNTS:
            if name in chosen:
                raise ScenarioError(f"{text!r} sets {name} twice; to compare both, give --condition for each")
            chosen[name] = _amount(name, amount)
        elif name in _SWITCHES and not amount:
            chosen[name] = True
        elif part.strip() != "clean":
            known = [
                "clean",
                "phone",
                "as-recorded",
                *(f"{each}:{spec[2]}" for each, spec in _AMOUNTS.items()),
            ]
            raise ScenarioError(
                f"no condition {part.strip()!r}; choose from {', '.join(known)}, and join them with +"
            )
    return Condition(**chosen)


def _amount(name: str, text: str) -> float:
    low, high, unit, default = _AMOUNTS[name]
    number = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+))\s*(?:db|%|s)?", text)
    value = float(number[1]) if number else None if text else default
    if value is None or not low <= value <= high:
        raise ScenarioError(f"condition {name}:{unit} needs a number from {low} to {high}, not {text!r}")
    return float(value)


def _rng(silence: Silence, purpose: str) -> np.random.Generator:
    return np.random.default_rng([silence.seed, zlib.crc32(purpose.encode())])


PHONE_RATE = 8000
_PHONE_BAND_HZ = (300, 3400)
_PHONE_TAPS = 201
_LEVEL_FRAME = to_samples(0.02)
_BABBLE_TALKERS = 6
_BABBLE_CLIPS = 24


def through_phone(samples: Samples, rate: int = SAMPLE_RATE) -> Samples:
    """The telephone band, at 8 kHz, through a mu-law codec, with no delay."""
    # A windowed sinc. scipy.signal has one, but importing it would slow the start of every worker.
    taps = np.arange(_PHONE_TAPS) - _PHONE_TAPS // 2
    below, above = (2 * hz / PHONE_RATE * np.sinc(2 * hz / PHONE_RATE * taps) for hz in _PHONE_BAND_HZ)
    narrow = soxr.resample(samples / 32768, rate, PHONE_RATE)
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


def babble(length: int, rng: np.random.Generator, rate: int = SAMPLE_RATE) -> Samples:
    """Several synthetic voices at once."""
    talk = _unbroken_talk(rate)
    starts = rng.integers(len(talk), size=_BABBLE_TALKERS)
    voices = talk.take(starts[:, None] + np.arange(length), mode="wrap")
    return voices.sum(axis=0) / np.float32(np.sqrt(_BABBLE_TALKERS))


@cache
def _unbroken_talk(rate: int) -> Samples:
    clips = load_bundled_set("bundled-dev").limited(_BABBLE_CLIPS).silences
    speech = [_speech_of(read_audio(clip.audio, 0, int(clip.t * rate), rate=rate)) for clip in clips]
    return np.concatenate([each / np.sqrt(np.square(each).mean()) for each in speech])


def _speech_of(samples: Samples) -> Samples:
    """The frames within 20 dB of the loudest."""
    frames = in_frames(samples, _LEVEL_FRAME)
    power = np.square(frames).mean(axis=1)
    return frames[power > power.max(initial=0) / 100].ravel()
