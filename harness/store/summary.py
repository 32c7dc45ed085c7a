"""A run as the JSON object that `--json` prints and every table reads, with whether it can be trusted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import median
from typing import Any, Literal, TypedDict

from harness.base.settings import AskedAs, Settings
from harness.scoring.metrics import METRICS, Figures, figure_at, measure
from harness.scoring.outcomes import Outcome
from harness.store.read import Run
from harness.store.record import FittedHere

# Less than the distance between two decision points, and well above scheduling noise.
_SAME_DECISION_S = 0.15
_MOST_UNANSWERED = 0.25
_MOST_DEAF = 0.5
_MOST_UNSERVED = 0.1
# A bot may use the stop timeout as its backstop, but not for nearly every turn.
_MOST_TIMED_OUT = 0.75
# So many silences in a row with a failed request are an outage, however long the run.
_OUTAGE = 3

Broken = TypedDict("Broken", {"why": str, "try": str})

_DEAF = (
    "the VAD heard no speech before them",
    "check the manifest's channel and t, level the audio with --condition clean, or lower --vad-confidence "
    "and --vad-min-volume",
)
_UNOPENED = (
    "no turn was opened for their last words",
    "check the start and mute strategies, and the VAD's settings",
)
_UNENDED = (
    "their turns were still open when the audio ended",
    "give --pipeline agent if the strategy waits for a transcript, --backstop SECONDS if it waits longer "
    "than 3 s, or a higher --vad-confidence if noise holds the turn open",
)
_CUT_SHORT = ("their turns were closed while the caller spoke", "see what closes them with `replay show`")
_UNHEARD = (
    "their turns ended but no reply was heard",
    "see with `replay show` whether transcripts were lost, or noise interrupted the replies",
)


class ClockCheck(TypedDict):
    silences: int
    differing: list[str]
    median_commit_gap_s: float | None


class Summary(Figures):
    """docs/reference/formats.md describes the keys. The cost is None without a paced pass."""

    name: str
    dir: str
    scenarios: str
    synthetic: bool
    model: str | None
    clock: Literal["fast", "real"]
    pipeline: Literal["turns", "agent"]
    words: dict[str, int] | None
    llm_latency: float
    llm_latency_spread: list[float] | None
    core_share: float | None
    rss_mb: float | None
    rss_added_mb: float | None
    frame_ms_p99: float | None
    clock_check: ClockCheck | None
    broken: Broken | None
    fitted_here: FittedHere | None
    replay_baseline: str | None
    asked_as: AskedAs | None
    tags: list[str]
    settings: Settings


def summarise(run: Run) -> Summary:
    record, settings, cost = run.record, run.record.settings, run.record.cost
    paced, figures = run.paced_outcomes, measure(run.outcomes)
    if settings["clock"] == "fast":
        figures["late_ms_p99"] = measure(paced, keys=())["late_ms_p99"]
    words = record.scenarios.words or {"placeholders": record.scenarios.silences}
    as_it_ran = run.llm_latency == settings["llm_latency"]
    return {
        "name": record.name,
        "dir": str(run.folder),
        "scenarios": record.scenarios.name,
        "synthetic": record.scenarios.synthetic,
        "model": record.model,
        "clock": settings["clock"],
        "pipeline": settings["pipeline"],
        "words": words if settings["pipeline"] == "agent" else None,
        "llm_latency": run.llm_latency,
        "llm_latency_spread": settings.get("llm_latency_spread") if as_it_ran else None,
        **figures,
        "core_share": cost.core_share if cost else None,
        "rss_mb": cost.rss_mb if cost else None,
        "rss_added_mb": cost.rss_added_mb if cost else None,
        "frame_ms_p99": cost.frame_ms_p99 if cost else None,
        "clock_check": check_clocks(run.outcomes, paced) if paced and settings["clock"] == "fast" else None,
        "broken": why_broken(run.outcomes),
        "fitted_here": record.fitted_here and _as_scored(record.fitted_here, run, as_it_ran),
        "replay_baseline": record.baseline,
        "asked_as": record.asked_as,
        "tags": list(run.tags or record.scenarios.tags),
        "settings": settings,
    }


def _as_scored(fitted: FittedHere, run: Run, as_it_ran: bool) -> FittedHere:
    own_backstop = not (run.record.asked_as and run.record.asked_as["backstop"])
    held_out = still_holding(fitted["held_out"], same_llm=as_it_ran, same_commits=own_backstop)
    return {**fitted, "silences": min(fitted["silences"], len(run.outcomes)), "held_out": held_out}


def still_holding(
    held_out: dict[str, Any] | None, *, same_llm: bool, same_commits: bool = True
) -> dict[str, Any] | None:
    """Without the times that another LLM latency moves, or that ending turns at other moments does."""
    moved = [] if same_commits else ["commit_s"]
    if not (same_commits and same_llm):
        moved += ["response_s", "talk_over_rate", "talk_over_s", "published"]
    return {key: value for key, value in (held_out or {}).items() if key not in moved} or None


def headline(run: Mapping[str, Any], key: str) -> float | None:
    """The figure to judge a run by. On calls that it was fitted on, its held-out one if that is worse."""
    measured, held_out = figure_at(run, key), figure_at(run, f"fitted_here.held_out.{key}")
    if key not in METRICS or None in (measured, held_out):
        return measured
    return (min if METRICS[key].higher_is_better else max)(measured, held_out)


def flattery(run: Mapping[str, Any], key: str) -> float:
    """What must be added to a measured figure to make it the headline."""
    measured, judged = figure_at(run, key), headline(run, key)
    return 0 if judged is None or judged == measured else judged - measured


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


def why_broken(outcomes: Sequence[Outcome]) -> Broken | None:
    """A run that does nothing splits no pause, and would otherwise look the best."""
    failed = [outcome.server_failures > 0 for outcome in outcomes]
    outage = max((len(list(streak)) for failing, streak in groupby(failed) if failing), default=0)
    if outage >= _OUTAGE or _too_many(sum(failed), len(failed), _MOST_UNSERVED):
        return {
            "why": f"its server was lost or too slow in {sum(failed)} of {len(failed)} silences",
            "try": "check that the server is up and keeps up, and replay again",
        }
    ends = [outcome for outcome in outcomes if outcome.is_turn_end]
    if _too_many(timed_out := sum(end.timed_out for end in ends), len(ends), _MOST_TIMED_OUT):
        return {
            "why": f"its strategy left {timed_out} of {len(ends)} turn ends to Pipecat's stop timeout",
            "try": "check that it ever ends a turn, and give --pipeline agent if it waits for a transcript",
        }
    unanswered = [end for end in ends if end.unanswered]
    unheard = [outcome for outcome in outcomes if outcome.no_turn_open]
    for missed, among, what in (
        (unanswered, ends, "turn ends got no reply"),
        (unheard, outcomes, "silences had no turn open"),
    ):
        if _too_many(len(missed), len(among), _MOST_UNANSWERED):
            [((cause, remedy), count)] = Counter(map(_cause, missed)).most_common(1)
            mostly = "" if count == len(missed) else "mostly "
            return {"why": f"{len(missed)} of {len(among)} {what}, {mostly}because {cause}", "try": remedy}
    # The simulated STT says its words whatever the audio holds, and they alone can open and end turns.
    if _too_many(deaf := sum(end.vad_offset_s is None for end in ends), len(ends), _MOST_DEAF):
        return {"why": f"the VAD heard no speech before {deaf} of {len(ends)} turn ends", "try": _DEAF[1]}
    return None


def _too_many(count: int, total: int, share: float) -> bool:
    """One mishap in a small set is not a pattern, unless it is the whole set."""
    return count > share * total and count >= min(2, total)


def _cause(outcome: Outcome) -> tuple[str, str]:
    if outcome.cut_short:
        return _CUT_SHORT
    if outcome.no_turn_open:
        return _DEAF if outcome.vad_offset_s is None else _UNOPENED
    return _UNENDED if outcome.commit_s is None else _UNHEARD
