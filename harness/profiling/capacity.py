"""How many calls a core carries."""

from collections.abc import Callable
from typing import Any

MAX_CALLS = 400
_FIRST_TRY = 8
# Trials closer together than this differ by less than they do from one run to the next.
_RESOLUTION = 1.1


def find_capacity(
    trial: Callable[[int], dict[str, Any]], max_late_ms: float, max_delay_ms: float
) -> dict[str, Any]:
    """The most calls that kept within both limits, and every trial on the way."""
    carried, failed, calls = 0, MAX_CALLS + 1, _FIRST_TRY
    tried = []
    while failed > max(carried + 1, carried * _RESOLUTION):
        figures = trial(calls)
        late, delay, share = (
            figures["late_ms"]["p99"],
            figures["decision_delay_ms"]["p99"],
            figures["core_share"],
        )
        passed = late <= max_late_ms and (delay or 0) <= max_delay_ms
        tried.append(
            {"calls": calls, "passed": passed, "late_ms": late, "delay_ms": delay, "core_share": share}
        )
        carried, failed = (calls, failed) if passed else (carried, calls)
        if failed > MAX_CALLS:
            # Aim just past a full core: far past it, a trial takes minutes to drain.
            calls = min(MAX_CALLS, 4 * calls, max(int(calls * 1.25), int(calls / max(share, 0.01))))
        else:
            calls = (carried + failed) // 2
    return {"calls": carried, "trials": tried}
