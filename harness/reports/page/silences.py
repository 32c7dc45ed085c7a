"""The list of silences, as the data that the page's scripts draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from harness.base.events import Event
from harness.reports.explain import (
    Timeline,
    build_timeline,
    describe_score,
    describe_vad_offset,
    explain,
    harm,
    kind_of,
    result_of,
)
from harness.scoring.outcomes import Outcome
from harness.store.read import Run

# A smaller difference in one reply's time is not worth listening for.
_NOTICEABLE_S = 0.2
# Room for the mark of a reply that comes last.
_MARGIN_S = 0.15

# Each asks of a silence's outcome in the baseline and in another run.
_CONTRASTS: dict[str, Callable[[Outcome, Outcome], bool | None]] = {
    "Pauses split by {baseline}, not {run}": lambda base, other: base.split and not other.split,
    "Pauses split by {run}, not {baseline}": lambda base, other: other.split and not base.split,
    "Turn ends that {run} answers sooner": lambda base, other: _is_sooner(other, base),
    "Turn ends that {run} answers later": lambda base, other: _is_sooner(base, other),
}


@dataclass(frozen=True)
class Contrast:
    """The silences on which a run and the baseline differ in one way, by their positions."""

    key: str
    label: str
    positions: list[int]


def contrasts(baseline: Run, run: Run, key: str) -> list[Contrast]:
    """Those that any silence shows. `key` sets them apart from another run's."""
    pairs = list(enumerate(zip(baseline.outcomes, run.outcomes, strict=True)))
    found = (
        Contrast(
            f"{key}-{number}",
            label.format(baseline=baseline.name, run=run.name),
            [at for at, pair in pairs if holds(*pair)],
        )
        for number, (label, holds) in enumerate(_CONTRASTS.items())
    )
    return [contrast for contrast in found if contrast.positions]


def worst_first(runs: Sequence[Run]) -> list[int]:
    """Positions of pauses and turn ends in turn, by the worst any run did, then by how the runs differ."""
    harms = [list(map(harm, outcomes)) for outcomes in zip(*(run.outcomes for run in runs), strict=True)]
    ranked = sorted(range(len(harms)), key=lambda at: (-round(max(harms[at]), 1), min(harms[at])))
    by_label = (
        [at for at in ranked if runs[0].outcomes[at].is_turn_end == is_end] for is_end in (False, True)
    )
    return _in_turn(*by_label)


def worth_hearing(worst: list[int], found: Sequence[Contrast]) -> list[int]:
    """The worst silences in turn with the worst of each contrast, so that each gets some audio."""
    rank = {position: place for place, position in enumerate(worst)}
    return _in_turn(worst, _in_turn(*(sorted(each.positions, key=rank.__getitem__) for each in found)))


def _in_turn(*queues: list[int]) -> list[int]:
    return list(dict.fromkeys(at for heads in zip_longest(*queues) for at in heads if at is not None))


def describe_silence(
    outcomes: Sequence[Outcome], logs: Sequence[list[Event]], hearers: Sequence[int]
) -> dict[str, Any]:
    """One silence in every run. `hearers` has a run's position for each distinct waveform."""
    first, timelines = outcomes[0], [build_timeline(log) for log in logs]
    return {
        "id": first.id,
        "kind": kind_of(first),
        "gap": None if first.is_turn_end else first.gap_s,
        "text": first.text,
        "tags": first.tags,
        "start": timelines[0].start,
        "end": max(timeline.end for timeline in timelines) + _MARGIN_S,
        "peaks": [timelines[position].peaks for position in hearers],
        "lanes": [_lane(*each) for each in zip(outcomes, logs, timelines, strict=True)],
    }


def _lane(outcome: Outcome, log: list[Event], timeline: Timeline) -> dict[str, Any]:
    return {
        "result": result_of(outcome),
        "harm": harm(outcome),
        "why": explain(outcome, log),
        "offset": describe_vad_offset(outcome),
        "vad": timeline.vad,
        "llm": timeline.llm,
        "scores": [
            (
                score["at"],
                round(score["p"], 3),
                score.get("threshold"),
                score["positive"],
                describe_score(score),
            )
            for score in timeline.scores
        ],
        **{name: timeline.times(name) for name in ("eager", "cancel", "commit", "reply_heard")},
    }


def _is_sooner(one: Outcome, other: Outcome) -> bool:
    return one.is_turn_end and one.wait_s <= other.wait_s - _NOTICEABLE_S
