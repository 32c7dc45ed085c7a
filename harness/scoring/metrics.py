"""Every metric, and a set of outcomes as figures. A new metric is one entry in `METRICS`."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, TypedDict, cast, get_args

import numpy as np

from harness.scoring.intervals import Interval, Resamples
from harness.scoring.outcomes import EndedBy, Outcome

# A rate is a share of silences, and a share is one of a core.
Unit = Literal["rate", "share", "s", "ms", "MB", "count"]
# A silence's part in a figure, or None where the silence has none.
Part = Callable[[Outcome], float | None]

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_FORMS = {"rate": ".0%", "share": ".1%", "s": ".2f", "ms": ".2f", "MB": ".0f", "count": ".0f"}


@dataclass(frozen=True)
class Metric:
    """One figure of a run.

    Attributes:
        key: Its dotted path in a run's JSON.
        meaning: One plain sentence.
        part: For a rate or a time, which `measure` then computes, with its interval.
        guarded: A caller notices it or the bot pays for it, so getting worse is a regression.
        paired: Two runs have it for the same silences, so their difference can be judged.
    """

    key: str
    label: str
    unit: Unit
    meaning: str
    part: Part | None = None
    guarded: bool = False
    higher_is_better: bool = False
    paired: bool = True

    @property
    def percentile(self) -> float | None:
        return PERCENTILES.get(self.key.rpartition(".")[2])

    def of(self, figures: Mapping[str, object]) -> float | None:
        return figure_at(figures, self.key)

    def interval(self, figures: Mapping[str, object]) -> Interval | None:
        return figure_at(figures, f"intervals.{self.key}")

    def count(self, figures: Mapping[str, object]) -> list[int] | None:
        """For a rate: how many, and of how many."""
        return figure_at(figures, f"counts.{self.key}")

    def shown(self, value: float | None) -> str:
        unit = f" {self.unit}" if self.unit in ("s", "ms", "MB") else ""
        return "-" if value is None else format(value, _FORMS[self.unit]) + unit

    def shown_range(self, figures: Mapping[str, object]) -> str:
        """Such as `32-53%` or `1.20-1.69`; empty without an interval."""
        ends = (format(max(0, end), _FORMS[self.unit]) for end in self.interval(figures) or ())
        return "-".join(ends).replace("%-", "-")

    def shown_change(self, change: float) -> str:
        """In percentage points, or in the metric's unit."""
        return f"{change * 100:+z.1f}" if self.unit == "rate" else f"{change:+z.2f}"


def _times(
    key: str, label: str, meaning: str, part: Part, guarded: Sequence[str] = (), paired: bool = True
) -> list[Metric]:
    return [
        Metric(f"{key}.{name}", f"{word} {label}", "s", meaning, part, name in guarded, paired=paired)
        for name, word in {"p50": "Median", "p90": "p90", "p99": "p99", "mean": "Mean"}.items()
    ]


def _at_turn_ends(part: Part) -> Part:
    return lambda outcome: part(outcome) if outcome.is_turn_end else None


def _commit_from_vad_s(outcome: Outcome) -> float | None:
    if outcome.commit_s is None or outcome.vad_offset_s is None:
        return None
    return outcome.commit_s - outcome.vad_offset_s


_METRICS = [
    Metric(
        "split_rate",
        "Pauses taken for a turn end",
        "rate",
        "The caller only paused, and the turn was ended before the bot heard them go on.",
        lambda outcome: outcome.split,
        guarded=True,
    ),
    Metric(
        "effective_split_rate",
        "Pauses ended within 0.2 s",
        "rate",
        "The turn was ended during the labelled pause, or in the 0.2 s after it.",
        lambda outcome: outcome.effective_split,
    ),
    Metric(
        "talk_over_rate",
        "Pauses talked over",
        "rate",
        "The caller heard a reply although they had only paused.",
        lambda outcome: outcome.talk_over,
        guarded=True,
    ),
    Metric(
        "generation_rate",
        "Pauses that called the LLM",
        "rate",
        "A pause started a reply, whether or not it was heard.",
        lambda outcome: outcome.generation,
        guarded=True,
    ),
    Metric(
        "unanswered_rate",
        "Turn ends with no reply",
        "rate",
        "The caller had finished, and heard no reply.",
        lambda outcome: outcome.unanswered,
        guarded=True,
    ),
    Metric(
        "cut_short_rate",
        "Turn ends cut short",
        "rate",
        "The turn was ended while the caller was still saying their last words.",
        _at_turn_ends(lambda outcome: outcome.cut_short),
        guarded=True,
    ),
    Metric(
        "model_commit_rate",
        "Turn ends found by a model",
        "rate",
        "A score ended the turn, and not the backstop.",
        _at_turn_ends(lambda outcome: outcome.ended_by == "model"),
        higher_is_better=True,
    ),
    *_times(
        "commit_s",
        "time to end the turn",
        "From the end of the caller's speech until the turn is ended.",
        _at_turn_ends(lambda outcome: outcome.commit_s),
    ),
    *_times(
        "response_s",
        "wait for the reply",
        "From the end of the caller's speech until they hear the reply.",
        lambda outcome: outcome.wait_s,
        guarded=("p50", "p90", "mean"),
    ),
    *_times(
        "commit_from_vad_s",
        "time from the VAD",
        "From where the VAD put the end of speech until the turn is ended.",
        _at_turn_ends(_commit_from_vad_s),
    ),
    *_times(
        "talk_over_s",
        "talk-over",
        "How long a reply to a pause is heard before it is interrupted.",
        lambda outcome: outcome.talk_over_s,
        paired=False,
    ),
    Metric("llm_calls.started", "LLM calls started", "count", "LLM calls, speculative and ordinary."),
    Metric("llm_calls.used", "LLM calls used", "count", "LLM calls whose reply was heard."),
    Metric("llm_calls.wasted", "LLM calls wasted", "count", "LLM calls whose reply was never heard."),
    Metric("server_failures", "Failed requests", "count", "Requests that the server did not answer in time."),
    Metric("core_share", "Share of a core", "share", "CPU time of a call's pipeline, over its length."),
    Metric("rss_mb", "Memory", "MB", "Resident memory at the end of the first call."),
    Metric("rss_added_mb", "Memory added", "MB", "The memory that the analyzer and its first call added."),
    Metric("frame_ms_p99", "Time on a frame, p99", "ms", "The analyzer's time on a frame of audio."),
    Metric("late_ms_p99", "Frame lateness, p99", "ms", "How late frames were played in real time."),
    Metric("stale_decisions", "Stale decisions", "count", "Decisions made while the encoder was late."),
]
# The authors' definitions: a pause stops at its label, and a turn end with no stop is charged a fixed time.
_PUBLISHED: dict[str, Part] = {
    "split_rate": lambda outcome: outcome.published_split,
    "talk_over_rate": lambda outcome: outcome.published_talk_over,
    "generation_rate": lambda outcome: outcome.published_generation,
    "commit_s": _at_turn_ends(lambda outcome: outcome.published_commit_s),
    "response_s": _at_turn_ends(lambda outcome: outcome.published_response_s),
}
METRICS = {metric.key: metric for metric in _METRICS} | {
    f"published.{metric.key}": replace(
        metric, key=f"published.{metric.key}", part=part, guarded=False, paired=False
    )
    for metric in _METRICS
    if (part := _PUBLISHED.get(metric.key.partition(".")[0]))
}


class Times(TypedDict):
    p50: float | None
    p90: float | None
    p99: float | None
    mean: float | None


class Figures(TypedDict):
    """None where there is nothing to measure. A metric needs a line here only if code reads it by name."""

    n_complete: int
    n_incomplete: int
    conversations: int
    split_rate: float | None
    talk_over_rate: float | None
    generation_rate: float | None
    unanswered_rate: float | None
    model_commit_rate: float | None
    commit_s: Times
    response_s: Times
    ended_by: dict[str, dict[EndedBy, int]]
    llm_calls: dict[str, int]
    premature_stops: int
    stale_decisions: int
    server_failures: int
    late_ms_p99: float | None
    # These two are nested as the figures are, so read them with `Metric.count` and `Metric.interval`.
    counts: dict[str, object]
    intervals: dict[str, object]


def measure(outcomes: Sequence[Outcome], keys: Iterable[str] = METRICS) -> Figures:
    ends = [outcome for outcome in outcomes if outcome.is_turn_end]
    pauses = [outcome for outcome in outcomes if not outcome.is_turn_end]
    figures: dict[str, object] = {"n_complete": len(ends), "n_incomplete": len(pauses)}
    figures["conversations"] = len({outcome.group for outcome in outcomes})
    counts, intervals = dict[str, object](), dict[str, object]()

    # A time's percentiles and its mean share their values.
    @cache
    def sample(part: Part) -> tuple[list[float], Resamples | None]:
        counted = [(value, each.group) for each in outcomes if (value := part(each)) is not None]
        groups = [group for _, group in counted]
        return [value for value, _ in counted], Resamples(groups) if groups else None

    for metric in map(METRICS.__getitem__, keys):
        if metric.part is None:
            continue
        parts, resamples = sample(metric.part)
        if metric.unit == "rate":
            _put(counts, metric.key, [int(sum(parts)), len(parts)])
        value, interval = _measured(metric, parts, resamples) if resamples else (None, None)
        _put(figures, metric.key, value)
        _put(intervals, metric.key, interval)
    started, used = sum(each.llm_calls for each in outcomes), sum(each.llm_calls_used for each in outcomes)
    figures |= {
        "ended_by": {"complete": _endings(ends), "incomplete": _endings(pauses)},
        "llm_calls": {"started": started, "used": used, "wasted": started - used},
        "premature_stops": sum(outcome.premature for outcome in outcomes),
        "stale_decisions": sum(outcome.stale for outcome in outcomes),
        "server_failures": sum(outcome.server_failures for outcome in outcomes),
        "late_ms_p99": max((each.late_ms for each in outcomes if each.late_ms is not None), default=None),
        "counts": counts,
        "intervals": intervals,
    }
    return cast(Figures, figures)


def figure_at(figures: Mapping[str, object], path: str) -> Any:
    """The value at a dotted path such as `commit_s.p50`, or None."""
    value: object = figures
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def time_figures(seconds: Sequence[float]) -> Times:
    shares = {**PERCENTILES, "mean": None}
    return cast(
        Times, {name: _seconds(seconds, share) if seconds else None for name, share in shares.items()}
    )


def _seconds(values: Sequence[float], percentile: float | None) -> float:
    return round(float(np.quantile(values, percentile) if percentile else np.mean(values)), 4)


def _measured(metric: Metric, parts: list[float], resamples: Resamples) -> tuple[float, Interval | None]:
    values, share = np.array(parts, float), metric.percentile
    if metric.unit == "rate":
        return sum(parts) / len(parts), resamples.rate(values)
    interval = resamples.percentile(values, share) if share else resamples.mean(values)
    return _seconds(parts, share), interval if parts[1:] else None


def _put(tree: dict[str, Any], path: str, value: object) -> None:
    *branches, leaf = path.split(".")
    for branch in branches:
        tree = tree.setdefault(branch, {})
    tree[leaf] = value


def _endings(outcomes: Sequence[Outcome]) -> dict[EndedBy, int]:
    seen = Counter(outcome.ended_by for outcome in outcomes)
    return {ending: seen[ending] for ending in get_args(EndedBy)}
