"""Which rows of the published manifests a set's name stands for."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import ne

import numpy as np

from scenarios.errors import ScenarioError
from scenarios.sets import turn_ends_among
from scenarios.silence import Silence

SET_NAMES = ("ami160", "ami-test", "ami-dev", "amiN:SEED")
_PUBLISHED_ROWS = (511, 4304)
# One for each silence of ami160. They were made from a retyped manifest, where a digit or two may be off.
_PUBLISHED_CHECK_BYTES = bytes.fromhex(
    "e46c0b10ed33ac94e35279c606a2f7daff47849da89312dd18e080f48d7bb44603394bbc7273998a"
    "808fb0f962e62e037cd4aa06d6b9febbb3cd4c9c8886ed4690d6d9d00e99b5d3db876bb21184a92e"
    "c27b508915ff1482de6aa340993ed08a3f5632f3dc9118d0cd1e1f6538259c9507f42c6954aea5e5"
    "181b8cd01b1f2a66439ac826a0cea55678bf5db711029391a7ebc032867f3ffbfb63f0aadabc80b3"
)
_COPYING_SLIPS = 2
_NOT_PUBLISHED = "this ami160 is not the published sample"


@dataclass(frozen=True)
class AmiSet:
    """All of a split's silences, or a seeded sample of `size`."""

    split: str
    size: int | None = None
    seed: int = 0

    @property
    def name(self) -> str:
        if self.size is None:
            return f"ami-{self.split}"
        prefix = "ami" if self.split == "test" else f"ami-{self.split}"
        return f"{prefix}{self.size}:{self.seed}".removesuffix(":0")

    def choose(self, rows: Sequence[Silence]) -> list[Silence]:
        """A sample has half of each label as far as both last, turn ends first."""
        if self.size is None:
            return list(rows)
        if self.size > len(rows) and self != AMI160:
            raise ScenarioError(f"{self.name} is more than the {len(rows)} there are: use ami-{self.split}")
        ends, pauses = _by_label(rows)
        n_ends = turn_ends_among(self.size, len(ends), len(pauses))
        return self._draw(ends, n_ends) + self._draw(pauses, self.size - n_ends)

    def _draw(self, rows: list[Silence], count: int) -> list[Silence]:
        # The legacy generator, seeded afresh for each label, is what pandas' `sample` uses.
        return [rows[i] for i in np.random.RandomState(self.seed).permutation(len(rows))[:count]]


AMI160 = AmiSet("test", 160)


def parse_ami_set(name: str) -> AmiSet | None:
    """None if the name is not of an AMI set."""
    found = re.fullmatch(r"ami(?:-(test|dev))?(?:(\d{1,20})(?::(\d{1,20}))?)?", name.lower())
    if not found or not any(found.groups()):
        return None
    chosen = AmiSet(found[1] or "test", int(found[2]) if found[2] else None, int(found[3] or 0))
    if chosen.size == 0 or chosen.seed >= 2**32:
        raise ScenarioError(
            f"no sample {name!r}: give a size of 1 or more and a seed under 2^32, as in ami400:7"
        )
    return chosen


def doubt_about_ami160(rows: Sequence[Silence]) -> str | None:
    """How the sample of this manifest differs from the published one, if it does."""
    counts = tuple(map(len, _by_label(rows)))
    if counts != _PUBLISHED_ROWS:
        found, published = ("{:,} and {:,}".format(*each) for each in (counts, _PUBLISHED_ROWS))
        return f"{_NOT_PUBLISHED}: its manifest has {found} turn ends and pauses, not {published}"
    changed = sum(map(ne, map(_check_byte, AMI160.choose(rows)), _PUBLISHED_CHECK_BYTES))
    if changed > _COPYING_SLIPS:
        return f"{_NOT_PUBLISHED}: {changed} of its silences have other times or speakers"
    if changed:
        return f"{changed} of ami160's silences may not be as published; the others are"
    return None


def _check_byte(silence: Silence) -> int:
    """Of what decides the audio that is replayed, and how it is scored."""
    onset_s = silence.b_onset_s if silence.is_turn_end else None
    return hashlib.sha256(f"{silence.audio.name} {silence.t} {silence.gap_s} {onset_s}".encode()).digest()[0]


def _by_label(rows: Sequence[Silence]) -> tuple[list[Silence], list[Silence]]:
    return [row for row in rows if row.is_turn_end], [row for row in rows if not row.is_turn_end]
