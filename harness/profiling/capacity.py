"""How many calls a core carries."""

from collections.abc import Callable
from statistics import median_low
from typing import TypedDict

from harness.running.cost import Trial

MAX_CALLS = 400
_FIRST_TRY = 8
# Counts closer together than this differ by less than one count's trials do.
_RESOLUTION = 1.1
# The first step is to this load, since frames run late well before a core is full.
_LIKELY_SHARE = 0.7
# No second trial could carry calls that needed this much of the core.
_FULL_SHARE = 0.97


class Tried(TypedDict):
    search: int
    calls: int
    passed: bool
    late_ms: float | None
    delay_ms: float | None
    core_share: float


class Capacity(TypedDict):
    """`calls` is the median of what the searches found."""

    calls: int
    searches: list[int]
    max_late_ms: float
    max_delay_ms: float
    trials: list[Tried]


def find_capacity(
    trial: Callable[[int], Trial], max_late_ms: float, max_delay_ms: float, searches: int
) -> Capacity:
    """The most calls whose frame lateness and decision delay (p99) keep within the limits.

    Noise only makes a trial worse, so a count fails only if it fails twice. Each search runs trials of its
    own, starting from what the last one found.
    """
    tried: list[Tried] = []
    found: list[int] = []

    def passes(calls: int) -> bool:
        figures = trial(calls)
        late, delay = figures["late_ms"]["p99"], figures["decision_delay_ms"]["p99"]
        passed = (late or 0) <= max_late_ms and (delay or 0) <= max_delay_ms
        search, share = len(found) + 1, figures["core_share"]
        tried.append(
            Tried(search=search, calls=calls, passed=passed, late_ms=late, delay_ms=delay, core_share=share)
        )
        return passed

    def carries(calls: int) -> bool:
        return passes(calls) or (tried[-1]["core_share"] < _FULL_SHARE and passes(calls))

    passes(_FIRST_TRY)
    start = int(_FIRST_TRY * _LIKELY_SHARE / max(tried[0]["core_share"], 0.01))
    for _ in range(searches):
        found.append(
            _search(carries, min(max(1, start), MAX_CALLS), _RESOLUTION if found else _RESOLUTION**2)
        )
        start = found[-1]
    return Capacity(
        calls=median_low(found),
        searches=found,
        max_late_ms=max_late_ms,
        max_delay_ms=max_delay_ms,
        trials=tried,
    )


def _search(carries: Callable[[int], bool], calls: int, step: float) -> int:
    """Step away from the first count, ever further, until the answer is bracketed; then halve."""
    carried, failed = 0, MAX_CALLS + 1
    while failed > max(carried + 1, carried * _RESOLUTION):
        carried, failed = (calls, failed) if carries(calls) else (carried, calls)
        if failed > MAX_CALLS:
            calls = min(MAX_CALLS, max(calls + 1, int(calls * step)))
        elif not carried:
            calls = max(1, min(calls - 1, round(calls / step)))
        else:
            calls = (carried + failed) // 2
        # Far past a full core, a trial takes minutes to drain.
        step = min(step * _RESOLUTION, 1.5)
    return carried
