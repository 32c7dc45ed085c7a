"""Runs beside their baselines: the JSON objects that the terminal, `compare` and the page all read."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from harness.base.settings import Situation
from harness.comparing.differences import Difference, outcome_differences
from harness.errors import BadInput
from harness.scoring.metrics import Figures, measure
from harness.scoring.outcomes import Outcome
from harness.store.read import Run
from harness.store.summary import Summary, summarise

By = Literal["pause-length", "turn-length", "tag", "condition"]

MOST_SLICES = 200


class Slice(Figures):
    differences: dict[str, Difference]


class Compared(Summary):
    """`best_trade_off` is None for a run that lacks either splits or a mean response."""

    baseline: str | None
    conversations: int
    differences: dict[str, Difference]
    slices: dict[By, dict[str, Slice]]
    best_trade_off: bool | None


def compare_runs(runs: Sequence[Run], by: Sequence[By] = (), *, has_baseline: bool = True) -> list[Compared]:
    """The runs hold the same silences, and the baseline's comes first."""
    labels = runs[0].outcomes
    summaries = [summarise(run) for run in runs]
    compared: list[Compared] = []
    for run, summary in zip(runs, summaries, strict=True):
        baseline = baseline_of(run, runs) if has_baseline else None
        slices = {
            kind: {name: _slice(baseline, run, part) for name, part in _slices_of(run, kind, labels).items()}
            for kind in by
        }
        compared.append(
            {
                **summary,
                "baseline": baseline.name if baseline else None,
                "conversations": len({outcome.group for outcome in labels}),
                "differences": _differences(baseline, run, range(len(labels))),
                "slices": slices,
                "best_trade_off": is_best_trade_off(summary, summaries),
            }
        )
    return compared


def baseline_of(run: Run, runs: Sequence[Run]) -> Run | None:
    """The first run's analyzer in the same condition, with the same VAD if it ran so; else the first run."""
    first, vad = runs[0], run.record.settings["vad"]
    analyzer = first.record.settings["analyzer"]
    alike = [each for each in runs if each.record.settings["analyzer"] == analyzer]
    alike = [each for each in alike if each.situation == run.situation]
    alike.sort(key=lambda each: each.record.settings["vad"] != vad)
    return next((each for each in [*alike[:1], first] if each is not run), None)


def situation_of(run: Summary) -> Situation:
    return Situation.of(run["settings"], run["llm_latency"])


def is_best_trade_off(run: Summary, runs: Sequence[Summary]) -> bool | None:
    """No run in the same condition is as good on both splits and mean response, and better on one."""

    def point(run: Summary) -> tuple[float, float] | None:
        splits, response = run["split_rate"], run["response_s"]["mean"]
        # Rounded as the table rounds it, so that a millisecond of compute decides nothing.
        return None if splits is None or response is None else (splits, round(response, 2))

    if (own := point(run)) is None:
        return None
    rivals = {point(each) for each in runs if situation_of(each) == situation_of(run)} - {own}
    return not any(rival and rival[0] <= own[0] and rival[1] <= own[1] for rival in rivals)


def _slice(baseline: Run | None, run: Run, positions: Sequence[int]) -> Slice:
    figures = measure([run.outcomes[position] for position in positions])
    return {**figures, "differences": _differences(baseline, run, positions)}


def _differences(baseline: Run | None, run: Run, positions: Sequence[int]) -> dict[str, Difference]:
    if baseline is None:
        return {}
    return outcome_differences(*([each.outcomes[at] for at in positions] for each in (baseline, run)))


def _by_length(seconds: float | None, edges: Sequence[float]) -> list[tuple[int, str]]:
    if seconds is None:
        return []
    rank = bisect_right(edges, seconds)
    if rank == len(edges):
        return [(rank, f"{edges[-1]:g} s or more")]
    return [(rank, f"{edges[rank - 1]:g} to {edges[rank]:g} s" if rank else f"under {edges[0]:g} s")]


# The rank and name of each slice that a silence is in, and what a manifest needs for there to be any.
_CUTS: dict[By, tuple[Callable[[Run, Outcome], list[tuple[int, str]]], str]] = {
    "pause-length": (
        lambda _, each: [] if each.is_turn_end else _by_length(each.gap_s, (0.5, 1.5)),
        "pauses",
    ),
    "turn-length": (lambda _, each: _by_length(each.turn_s, (1, 5)), "a turn_s column"),
    "tag": (lambda _, each: [(0, tag) for tag in set(each.tags)], "a tags column"),
    "condition": (lambda run, _: [(0, run.situation.condition)], "silences"),
}


def _slices_of(run: Run, by: By, labels: Sequence[Outcome]) -> dict[str, list[int]]:
    """Each slice's positions in the run's outcomes. `labels` decide, so that all runs are cut alike."""
    cut, needed = _CUTS[by]
    positions: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for position, silence in enumerate(labels):
        for found in cut(run, silence):
            positions[found].append(position)
    if not positions:
        raise BadInput(f"--by {by} finds nothing to slice in {run.name}; replay a manifest with {needed}")
    if len(positions) > MOST_SLICES:
        raise BadInput(
            f"--by {by} makes {len(positions)} slices and the limit is {MOST_SLICES}; use broader tags"
        )
    return {name: positions[rank, name] for rank, name in sorted(positions)}
