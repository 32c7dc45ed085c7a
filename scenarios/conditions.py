"""Conditions: seeded changes to how a silence is heard, so that runs compare pair by pair."""

import re
import zlib
from dataclasses import dataclass, fields

import numpy as np

from scenarios.audio import in_frames
from scenarios.degradations import PHONE_RATE, babble, speech_level, through_phone, white_noise
from scenarios.errors import ScenarioError
from scenarios.silence import Silence
from scenarios.window import Window, read_window, to_pcm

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
        as_recorded: Leave the level alone.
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

    def window(self, silence: Silence, after_s: float) -> Window:
        window = read_window(silence, after_s=after_s, level=not self.as_recorded)
        samples = window.samples * np.float32(10 ** ((self.gain or 0) / 20))
        speech = samples[max(0, window.offset - 3 * window.sample_rate) : window.offset].copy()
        for name, make, snr in (("noise", white_noise, self.noise), ("babble", babble, self.babble)):
            if snr is not None:
                samples += make(len(samples), _rng(silence, name)) * (speech_level(speech) / 10 ** (snr / 20))
        if self.phone:
            offset = window.offset * PHONE_RATE // window.sample_rate
            return Window(to_pcm(through_phone(samples)), PHONE_RATE, offset)
        return Window(to_pcm(samples), window.sample_rate, window.offset)

    def deliveries(self, silence: Silence, window: Window, frame_ms: float) -> list[tuple[float, bytes]]:
        """Each frame that arrives, and when: normally as its last sample is spoken."""
        size = round(frame_ms * window.sample_rate / 1000)
        frames = in_frames(window.samples, size)
        due = np.arange(1, len(frames) + 1) * size / window.sample_rate
        outage = max(
            0, window.offset / window.sample_rate + _rng(silence, "outage").uniform(*_OUTAGE_STARTS_S)
        )
        lost = _rng(silence, "drop").random(len(frames)) < (self.drop or 0) / 100
        lost |= (due > outage) & (due < outage + (self.dropout or 0))
        due = np.where(due > outage, np.maximum(due, outage + (self.stall or 0)), due)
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
