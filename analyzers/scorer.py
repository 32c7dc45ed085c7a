"""What `replay fit` learns: a linear correction to a model's score, from the encoder's vector and words."""

import math
import re
import unicodedata
import zlib
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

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


def log_odds(p: float) -> float:
    p = min(max(p, SUREST), 1 - SUREST)
    return math.log(p / (1 - p))


class WordWeights(BaseModel):
    """With words, the log-odds become `slope` times the audio's, plus `bias` and each feature's weight."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: _Weight
    bias: _Weight
    hashed: tuple[tuple[int, _Weight], ...] = Field(repr=False)


class Scorer(BaseModel):
    """The log-odds of a turn end are `slope` times those of `start`, plus `bias` and the weighted vector.

    Attributes:
        start: The model's own score, or that of its encoder's classifier.
        pooled: A weight for each element of the encoder's vector, or none at all.
        words: Applies once the turn has a transcript.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: Literal["model", "classifier"] = "model"
    slope: _Weight = 1.0
    bias: _Weight = 0.0
    pooled: tuple[_Weight, ...] = Field(default=(), repr=False)
    words: WordWeights | None = None

    @field_validator("pooled")
    @classmethod
    def _one_weight_an_element(cls, pooled: tuple[float, ...]) -> tuple[float, ...]:
        if len(pooled) not in (0, POOLED_SIZE):
            raise ValueError(f"needs {POOLED_SIZE} weights or none, not {len(pooled)}")
        return pooled

    def score(self, reading: Reading, text: str = "") -> float:
        odds = self.slope * log_odds(reading.p_end if self.start == "model" else reading.p_base) + self.bias
        if self.pooled:
            odds += float(np.dot(self.pooled, reading.pooled))
        if self.words and (features := word_features(text)):
            said = sum(weight for feature, weight in self.words.hashed if feature in features)
            odds = self.words.slope * odds + self.words.bias + said
        return (1 + math.tanh(odds / 2)) / 2
