"""What `replay fit` learns: a linear correction to a model's score, from the encoder's vector and words."""

import base64
import math
import re
import unicodedata
import zlib
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from analyzers.features import Floats
from analyzers.network import POOLED_SIZE, Reading

SUREST = 1e-4
RECENT_WORDS = 8

_Weight = Annotated[float, Field(allow_inf_nan=False, ge=-1e4, le=1e4)]
# A digit is a word of its own, so that "415" and "four one five" read alike.
_WORD = re.compile(r"\d|[^\W\d_]+(?:'[^\W\d_]+)*")
_NUMBER = re.compile(
    r"\d|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand|million"
    r"|(thir|four|fif|six|seven|eigh|nine)teen|(twen|thir|for|fif|six|seven|eigh|nine)ty"
)


def word_features(text: str) -> set[int]:
    """Hashes of the last three words, each in its place, and of the recent word pairs.

    Case and punctuation are dropped, as STTs differ in them. Every number is the same word.
    """
    folded = unicodedata.normalize("NFKC", text[-40 * RECENT_WORDS :]).casefold().replace("\u2019", "'")
    words = ["#" if _NUMBER.fullmatch(word) else word for word in _WORD.findall(folded)[-RECENT_WORDS:]]
    features = [f"{place}:{word}" for place, word in enumerate(reversed(words[-3:]))]
    features += [f"{first} {second}" for first, second in pairwise(words)]
    if len(words) > 1:
        features.append(f"0:{words[-2]} {words[-1]}")
    # So few bits that each hash stands for many words.
    return {zlib.crc32(feature.encode(errors="replace")) % 2**18 for feature in features}


def log_odds(p: Any) -> Any:
    """Takes floats or arrays."""
    p = np.clip(p, SUREST, 1 - SUREST)
    return np.log(p / (1 - p))


def packed(vector: ArrayLike) -> str:
    """One float32 for each element of the encoder's vector, as base 64."""
    return base64.b64encode(np.asarray(vector, "<f4").tobytes()).decode()


def unpacked(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), "<f4")


def _whole(text: str) -> str:
    if len(vector := unpacked(text)) != POOLED_SIZE or not np.isfinite(vector).all():
        raise ValueError(f"needs {POOLED_SIZE} finite numbers, packed as base 64")
    return text


Vector = Annotated[str, AfterValidator(_whole)]


class Linear(BaseModel):
    """A linear function of the encoder's vector."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    weights: Vector = Field(repr=False)
    bias: _Weight

    def __call__(self, pooled: Any) -> Any:
        return pooled @ unpacked(self.weights) + self.bias


class Familiarity(Linear):
    """1 or more for speech like that which was learned from, falling to 0 towards some other kind.

    Attributes:
        margin: How much higher it must be for what was learned to raise a score than to lower it.
    """

    margin: _Weight


def faded(learned: Any, familiarity: Any, margins: Any) -> Any:
    """What is kept of a change in log-odds. The last axis of `familiarity` is over the kinds of speech."""
    asked = np.multiply.outer(learned > 0, margins)
    return learned * np.min(familiarity - asked, axis=-1, initial=1).clip(0)


class WordWeights(BaseModel):
    """Words add `slope` times the audio's log-odds, `bias`, and the weight of each of their features."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: _Weight
    bias: _Weight
    hashed: dict[int, _Weight] = Field(repr=False)


class Scorer(BaseModel):
    """The log-odds of a turn end are `slope` times those of `start`, plus what was learned.

    Attributes:
        start: The model's own score, or that of its encoder's classifier.
        words: Applies once the turn has a transcript.
        familiar: The least of them scales what was learned, so other callers keep the start's score.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: Literal["model", "classifier"] = "model"
    slope: _Weight = 1.0
    audio: Linear | None = None
    words: WordWeights | None = None
    familiar: tuple[Familiarity, ...] = ()

    def __hash__(self) -> int:
        return hash(self.audio)

    def score(self, reading: Reading, text: str = "") -> float:
        start = self.slope * log_odds(reading.p_end if self.start == "model" else reading.p_base)
        learned = self.audio(reading.pooled) if self.audio else 0.0
        if self.words and (features := word_features(text)):
            said = sum(self.words.hashed.get(feature, 0.0) for feature in features)
            learned += self.words.slope * (start + learned) + self.words.bias + said
        familiarity = [each(reading.pooled) for each in self.familiar]
        odds = start + faded(learned, familiarity, [each.margin for each in self.familiar])
        return (1 + math.tanh(odds / 2)) / 2
