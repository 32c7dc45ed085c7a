"""Which rows of the published manifests a set's name stands for."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenarios.errors import ScenarioError
from scenarios.sets import turn_ends_among
from scenarios.silence import Silence

SET_NAMES = ("ami160", "ami-test", "ami-dev", "amiN:SEED")
_PUBLISHED_ROWS = (511, 4304)
_GAP_EDGES_S = (0.5, 1.5)
_PUBLISHED_GAPS = (38, 37, 5)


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

    @property
    def manifest(self) -> str:
        return f"eval/ami_{self.split}.csv"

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


def how_ami160_differs(rows: Sequence[Silence]) -> str | None:
    """The authors list no ids, so a changed or reordered manifest shows only in these counts."""
    ends, pauses = map(len, _by_label(rows))
    if (ends, pauses) != _PUBLISHED_ROWS:
        return f"its manifest has {ends}/{pauses} turn ends and pauses, not {_slashed(_PUBLISHED_ROWS)}"
    sampled = _by_label(AMI160.choose(rows))[1]
    counts = Counter(bisect_right(_GAP_EDGES_S, pause.gap_s or 0) for pause in sampled)
    if (gaps := (counts[0], counts[1], counts[2])) != _PUBLISHED_GAPS:
        return f"it has {_slashed(gaps)} short, medium and long pauses, not {_slashed(_PUBLISHED_GAPS)}"
    return None


def _by_label(rows: Sequence[Silence]) -> tuple[list[Silence], list[Silence]]:
    return [row for row in rows if row.is_turn_end], [row for row in rows if not row.is_turn_end]


def _slashed(counts: Sequence[int]) -> str:
    return "/".join(map(str, counts))
