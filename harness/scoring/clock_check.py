"""Whether two replays of the same silences, one on each clock, tell the same story."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from harness.scoring.outcomes import Outcome

# Less than the distance between two decision points, and well above scheduling noise.
_SAME_DECISION_S = 0.15


def check_clocks(fast: Sequence[Outcome], real: Sequence[Outcome]) -> dict[str, Any]:
    """Two silences end the same way if the same thing ended them, at the same decision point."""
    by_id = {outcome.id: outcome for outcome in fast}
    pairs = [(by_id[outcome.id], outcome) for outcome in real]
    gaps = {
        a.id: abs(a.commit_s - b.commit_s)
        for a, b in pairs
        if a.commit_s is not None and b.commit_s is not None
    }
    return {
        "silences": len(pairs),
        "differing": [
            a.id for a, b in pairs if a.ended_by != b.ended_by or gaps.get(a.id, 0) > _SAME_DECISION_S
        ],
        "median_commit_gap_s": round(median(gaps.values()), 4) if gaps else None,
    }
