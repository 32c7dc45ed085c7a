"""A simulated service's latency: a number, or a spread to draw from."""

import re
from dataclasses import dataclass
from typing import Any

from harness.errors import BadInput
from harness.plan.checks import check_range

# A dash between two numbers, and not a sign.
_DASH = re.compile(r"(?<=[\d.])\s*-")


@dataclass(frozen=True)
class Latency:
    """Seconds, uniform from `low` to `high`."""

    low: float = 0.0
    high: float = 0.0

    def __str__(self) -> str:
        return f"{self.low:g}-{self.high:g}" if self.varies else f"{self.low:g}"

    @property
    def varies(self) -> bool:
        return self.low != self.high

    @property
    def mean(self) -> float:
        return self.at(0.5)

    def at(self, quantile: float) -> float:
        return round(self.low + quantile * (self.high - self.low), 4) if self.varies else float(self.low)

    def describe(self, name: str) -> dict[str, Any]:
        """Settings: the mean under `name` and, if it varies, its ends beside it."""
        return {name: self.mean} | ({f"{name}_spread": [self.low, self.high]} if self.varies else {})


def parse_latency(flag: str, given: float | str, longest: float) -> Latency:
    """From `0.8` or `0.5-1.2`."""
    try:
        ends = [float(part) for part in _DASH.split(str(given), maxsplit=1)]
    except ValueError:
        raise BadInput(f"{flag} needs seconds, such as 0.8 or 0.5-1.2, not {given!r}") from None
    for end in ends:
        check_range(flag, end, 0, longest)
    if ends[0] > ends[-1]:
        raise BadInput(f"{flag} {given} runs backwards; write {ends[-1]:g}-{ends[0]:g}")
    return Latency(ends[0], ends[-1])
