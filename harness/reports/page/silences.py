"""The list of silences, as the data that the page's scripts draw."""

from collections.abc import Callable, Sequence
from itertools import repeat, zip_longest
from typing import NamedTuple, TypedDict

from harness.base.events import PEAK_STEP_S, Block
from harness.reports.explain import (
    Timeline,
    describe_score,
    describe_vad_offset,
    explain,
    harm,
    kind_of,
    result_of,
)
from harness.reports.page.audio import hearings_of
from harness.reports.page.charts import colour_of
from harness.scoring.outcomes import Outcome
from harness.store.read import Run

# A smaller difference in one reply's time is not worth listening for.
_NOTICEABLE_S = 0.2
# Room for the mark of a reply that comes last.
_MARGIN_S = 0.15

# Each asks of a silence's outcome in the baseline and in another run.
_CONTRASTS: dict[str, tuple[str, Callable[[Outcome, Outcome], bool | None]]] = {
    "held": ("Pauses cut by {baseline}, not {run}", lambda base, other: base.split and other.split is False),
    "split": ("Pauses cut by {run}, not {baseline}", lambda base, other: other.split and base.split is False),
    "sooner": ("Turn ends that {run} answers sooner", lambda base, other: _is_sooner(other, base)),
    "later": ("Turn ends that {run} answers later", lambda base, other: _is_sooner(base, other)),
}


class Contrast(NamedTuple):
    """The silences on which a run and its baseline differ in one way, by their positions."""

    key: str
    label: str
    positions: list[int]


class Listing(TypedDict):
    peakStep: float
    hearings: list[str]
    runs: list[dict[str, object]]
    silences: list[dict[str, object]]
    worstFirst: list[int]
    views: dict[str, list[int]]


def contrasts(baseline: Run, run: Run) -> list[Contrast]:
    """Those that any silence shows."""
    pairs = list(enumerate(zip(baseline.outcomes, run.outcomes, strict=True)))
    return [
        Contrast(f"{key}:{run.name}", label.format(baseline=baseline.name, run=run.name), positions)
        for key, (label, holds) in _CONTRASTS.items()
        if (positions := [at for at, pair in pairs if holds(*pair)])
    ]


def listing(runs: Sequence[Run], blocks: Sequence[list[Block]], found: Sequence[Contrast]) -> Listing:
    hearings, heard = hearings_of(runs)
    hearers = [heard.index(position) for position in range(len(hearings))]
    timelines = (
        map(Timeline.of, run.outcomes, its, repeat(run.llm_latency))
        for run, its in zip(runs, blocks, strict=True)
    )
    ends = [outcome.is_turn_end for outcome in runs[0].outcomes]
    tagged: dict[str, list[int]] = {}
    for at, outcome in enumerate(runs[0].outcomes):
        for tag in outcome.tags:
            tagged.setdefault(f"tag:{tag}", []).append(at)
    return Listing(
        peakStep=PEAK_STEP_S,
        hearings=[str(hearing.condition) for hearing in hearings],
        runs=[
            {"name": run.name, "colour": colour_of(at), "hearing": heard[at]} for at, run in enumerate(runs)
        ],
        silences=[_silence(each, hearers) for each in zip(*timelines, strict=True)],
        worstFirst=_worst_first(runs, ends),
        views={
            "turn-ends": [at for at, is_end in enumerate(ends) if is_end],
            "pauses": [at for at, is_end in enumerate(ends) if not is_end],
            **tagged,
            **{contrast.key: contrast.positions for contrast in found},
        },
    )


def worth_hearing(worst: list[int], found: Sequence[Contrast]) -> list[int]:
    """The worst silences in turn with the worst of each contrast, so that each gets some audio."""
    rank = {position: place for place, position in enumerate(worst)}
    return _in_turn(worst, _in_turn(*(sorted(each.positions, key=rank.__getitem__) for each in found)))


def _worst_first(runs: Sequence[Run], ends: list[bool]) -> list[int]:
    """Positions of pauses and turn ends in turn, by the worst any run did, then by how the runs differ."""
    harms = [list(map(harm, outcomes)) for outcomes in zip(*(run.outcomes for run in runs), strict=True)]
    ranked = sorted(range(len(harms)), key=lambda at: (-round(max(harms[at]), 1), min(harms[at])))
    return _in_turn([at for at in ranked if not ends[at]], [at for at in ranked if ends[at]])


def _in_turn(*queues: list[int]) -> list[int]:
    return list(dict.fromkeys(at for heads in zip_longest(*queues) for at in heads if at is not None))


def _silence(timelines: Sequence[Timeline], hearers: Sequence[int]) -> dict[str, object]:
    """One silence in every run. `hearers` has a run's position for each distinct waveform."""
    first = timelines[0].outcome
    return {
        "id": first.id,
        "kind": kind_of(first),
        "gap": None if first.is_turn_end else first.gap_s,
        "text": first.text,
        "tags": first.tags,
        "start": timelines[0].start,
        "end": max(timeline.end for timeline in timelines) + _MARGIN_S,
        "peaks": [timelines[position].peaks for position in hearers],
        "lanes": list(map(_lane, timelines)),
    }


def _lane(timeline: Timeline) -> dict[str, object]:
    return {
        "result": result_of(timeline.outcome),
        "wait": timeline.outcome.wait_s,
        "harm": harm(timeline.outcome),
        "why": explain(timeline),
        "offset": describe_vad_offset(timeline.outcome),
        "vad": timeline.vad,
        "llm": timeline.llm,
        "scores": [
            (each["at"], round(each["p"], 3), each["threshold"], each["positive"], describe_score(each))
            for each in timeline.scores
        ],
        **{name: timeline.times(name) for name in ("eager", "cancel", "commit", "reply_heard")},
    }


def _is_sooner(one: Outcome, other: Outcome) -> bool:
    return one.is_turn_end and harm(one) <= harm(other) - _NOTICEABLE_S
