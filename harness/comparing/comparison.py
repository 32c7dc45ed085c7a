"""Runs beside their baselines: the JSON objects that the terminal, `compare` and the page all read."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from operator import le
from typing import Literal, TypedDict

from harness.base.settings import Situation
from harness.comparing.differences import Difference, changed_silences, outcome_differences
from harness.errors import BadInput
from harness.options import By
from harness.scoring.metrics import METRICS, Figures, measure
from harness.scoring.outcomes import Outcome
from harness.store.read import Run, Side
from harness.store.summary import Summary, flattery, headline, summarise
from scenarios.silence import Silence

MOST_SLICES = 200
_SITUATION = {
    "frame_ms": "{:g} ms frames",
    "stt_latency": "STT {:g} s",
    "llm_latency": "LLM {:g} s",
    "voice_latency": "voice {:g} s",
    "transcript_change": "transcript change {:g}",
    "stt_fault": "STT fault {}",
}


class Slice(Figures):
    differences: dict[str, Difference]


class ConditionEffect(TypedDict):
    """How a run differs from the same analyzer's in the first run's condition."""

    against: str
    differences: dict[str, Difference]


class Compared(Summary):
    """See docs/reference/comparing.md. `differences` is empty if the run or its baseline is broken."""

    baseline: str | None
    differences: dict[str, Difference]
    changed_silences: int | None
    software_changes: dict[str, list[str | None]]
    condition_effect: ConditionEffect | None
    side: Side | None
    slices: dict[By, dict[str, Slice]]
    best_trade_off: bool | None


def compare_runs(
    runs: Sequence[Run],
    by: Sequence[By] = (),
    *,
    has_baseline: bool = True,
    sliced: Collection[str] = METRICS,
) -> list[Compared]:
    """The runs hold the same silences, and the baseline's comes first. Slices get the `sliced` metrics."""
    summaries = {run.name: summarise(run) for run in runs}

    def differences(other: Run | None, run: Run, part: Sequence[int] = ()) -> dict[str, Difference]:
        """Over the whole set, or a part of it. Held-out figures are only known for the whole."""
        if other is None or summaries[other.name]["broken"] or summaries[run.name]["broken"]:
            return {}
        if part:
            theirs, own = ([each.outcomes[at] for at in part] for each in (other, run))
            return outcome_differences(theirs, own, keys=sliced)
        before, after = summaries[other.name], summaries[run.name]
        shifts = {key: flattery(after, key) - flattery(before, key) for key in METRICS}
        return outcome_differences(other.outcomes, run.outcomes, shifts)

    def slices(run: Run, baseline: Run | None, kind: By) -> dict[str, Slice]:
        return {
            name: {
                **measure([run.outcomes[at] for at in part], sliced),
                "differences": differences(baseline, run, part),
            }
            for name, part in slices_of(runs[0].outcomes, kind, run.situation.condition).items()
        }

    def compared(run: Run) -> Compared:
        baseline = baseline_of(run, runs) if has_baseline or run.side else None
        usual = _in_first_condition(run, runs)
        effect = usual and differences(usual, run)
        return {
            **summaries[run.name],
            "baseline": baseline.name if baseline else None,
            "differences": differences(baseline, run),
            "changed_silences": changed_silences(baseline.outcomes, run.outcomes) if baseline else None,
            "software_changes": _software_changes(baseline or run, run),
            "condition_effect": {"against": usual.name, "differences": effect} if usual and effect else None,
            "side": run.side,
            "slices": {kind: slices(run, baseline, kind) for kind in by},
            "best_trade_off": is_best_trade_off(summaries[run.name], list(summaries.values())),
        }

    return [compared(run) for run in runs]


def baseline_of(run: Run, runs: Sequence[Run]) -> Run | None:
    """In two folders, its partner. Otherwise the first run's analyzer in its condition, at its VAD if any.

    The first of that analyzer's runs in a condition, and a run with none there, meet the first run of all.
    """
    if run.side:
        return next((each for each in runs if each.name == run.partner), None)
    alike = [each for each in runs if _is_same(each, runs[0], "analyzer") and each.situation == run.situation]
    same_vad = [each for each in alike if _is_same(each, run, "vad")]
    return next((each for each in [*same_vad[:1], *alike[:1], runs[0]] if each is not run), None)


def situation_of(run: Summary) -> Situation:
    return Situation.of(run["settings"], run["llm_latency"])


def by_condition(runs: Sequence[Compared]) -> dict[str, list[Compared]]:
    """Rivals, under their audio condition and whatever else tells it from the others."""
    situations = [situation_of(run)._asdict() for run in runs]
    varying = [field for field in _SITUATION if len({each[field] for each in situations}) > 1]
    rivals = defaultdict(list)
    for run, its in zip(runs, situations, strict=True):
        parts = (_SITUATION[field].format(its[field]) for field in varying)
        rivals[", ".join([its["condition"], *parts])].append(run)
    return rivals


def is_best_trade_off(run: Summary, runs: Sequence[Summary]) -> bool | None:
    """No rival is as good on both splits and mean response, and better on one. None if it can't be judged.

    A run that leaves more turn ends unanswered beats none that leaves fewer, since its waits omit them.
    """

    def point(run: Summary) -> tuple[float, ...] | None:
        splits, response = headline(run, "split_rate"), headline(run, "response_s.mean")
        if run["broken"] or splits is None or response is None:
            return None
        # Rounded as the table rounds it, so that a millisecond of compute decides nothing.
        return splits, round(response, 2), run["unanswered_rate"] or 0

    if (own := point(run)) is None:
        return None
    rivals = {point(each) for each in runs if situation_of(each) == situation_of(run)} - {own}
    return not any(rival and all(map(le, rival, own)) for rival in rivals)


def _is_same(one: Run, other: Run, setting: Literal["analyzer", "vad"]) -> bool:
    return one.record.settings[setting] == other.record.settings[setting]


def _in_first_condition(run: Run, runs: Sequence[Run]) -> Run | None:
    usual = (each for each in runs if each.situation == runs[0].situation != run.situation)
    alike = (each for each in usual if _is_same(each, run, "analyzer") and _is_same(each, run, "vad"))
    return next((each for each in alike if each.side == run.side), None)


def _software_changes(baseline: Run, run: Run) -> dict[str, list[str | None]]:
    before, after = baseline.record.software, run.record.software
    return {
        name: [before.get(name), after.get(name)]
        for name in before | after
        if before.get(name) != after.get(name)
    }


def _by_length(seconds: float | None, edges: Sequence[float]) -> list[tuple[int, str]]:
    if seconds is None:
        return []
    rank = bisect_right(edges, seconds)
    if rank == len(edges):
        return [(rank, f"{edges[-1]:g} s or more")]
    return [(rank, f"{edges[rank - 1]:g} to {edges[rank]:g} s" if rank else f"under {edges[0]:g} s")]


# The rank and name of each slice that a silence is in, and what a manifest needs for there to be any.
_CUTS: dict[By, tuple[Callable[[str, Outcome | Silence], list[tuple[int, str]]], str]] = {
    "pause-length": (
        lambda _, each: [] if each.is_turn_end else _by_length(each.gap_s, (0.5, 1.5)),
        "pauses",
    ),
    "turn-length": (lambda _, each: _by_length(each.turn_s, (1, 5)), "a turn_s column"),
    "tag": (lambda _, each: [(0, tag) for tag in set(each.tags)], "a tags column"),
    "condition": (lambda condition, _: [(0, condition)], "silences"),
}


def slices_of(labels: Sequence[Outcome | Silence], by: By, condition: str = "") -> dict[str, list[int]]:
    """Each slice's positions among these silences."""
    cut, needed = _CUTS[by]
    positions: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for position, silence in enumerate(labels):
        for found in cut(condition, silence):
            positions[found].append(position)
    if not positions:
        raise BadInput(f"--by {by} finds nothing to slice in these silences; replay a manifest with {needed}")
    if len(positions) > MOST_SLICES:
        raise BadInput(
            f"--by {by} makes {len(positions)} slices and the limit is {MOST_SLICES}; use broader tags"
        )
    return {name: positions[rank, name] for rank, name in sorted(positions)}
