"""A run as the JSON object that `--json` prints and every table reads."""

from collections.abc import Sequence
from statistics import median
from typing import Literal, TypedDict

from harness.base.settings import Settings
from harness.scoring.metrics import Figures, measure
from harness.scoring.outcomes import Outcome
from harness.store.read import Run

# Less than the distance between two decision points, and well above scheduling noise.
_SAME_DECISION_S = 0.15


class ClockCheck(TypedDict):
    silences: int
    differing: list[str]
    median_commit_gap_s: float | None


class Summary(Figures):
    """docs/formats.md describes the keys. The cost is None without a paced pass."""

    name: str
    dir: str
    scenarios: str
    synthetic: bool
    model: str | None
    clock: Literal["fast", "real"]
    pipeline: Literal["turns", "agent"]
    llm_latency: float
    llm_latency_spread: list[float] | None
    core_share: float | None
    rss_mb: float | None
    rss_added_mb: float | None
    frame_ms_p99: float | None
    clock_check: ClockCheck | None
    settings: Settings


def summarise(run: Run) -> Summary:
    record, settings, cost = run.record, run.record.settings, run.record.cost
    paced, figures = run.paced_outcomes, measure(run.outcomes)
    if settings["clock"] == "fast":
        figures["late_ms_p99"] = measure(paced)["late_ms_p99"]
    as_it_ran = run.llm_latency == settings["llm_latency"]
    return {
        "name": record.name,
        "dir": str(run.folder),
        "scenarios": record.scenarios.name,
        "synthetic": record.scenarios.synthetic,
        "model": record.model,
        "clock": settings["clock"],
        "pipeline": settings["pipeline"],
        "llm_latency": run.llm_latency,
        "llm_latency_spread": settings.get("llm_latency_spread") if as_it_ran else None,
        **figures,
        "core_share": cost.core_share if cost else None,
        "rss_mb": cost.rss_mb if cost else None,
        "rss_added_mb": cost.rss_added_mb if cost else None,
        "frame_ms_p99": cost.frame_ms_p99 if cost else None,
        "clock_check": check_clocks(run.outcomes, paced) if paced and settings["clock"] == "fast" else None,
        "settings": settings,
    }


def check_clocks(fast: Sequence[Outcome], real: Sequence[Outcome]) -> ClockCheck:
    """Two silences end the same way if the same thing ended them, at the same decision point."""
    by_id = {outcome.id: outcome for outcome in fast}
    pairs = [(by_id[outcome.id], outcome) for outcome in real if outcome.id in by_id]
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
