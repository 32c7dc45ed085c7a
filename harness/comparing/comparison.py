"""Saved runs as the JSON objects that `replay compare` prints and its tables read."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Literal

from harness.comparing.differences import outcome_differences
from harness.comparing.verdict import with_trade_offs
from harness.errors import BadInput
from harness.scoring.metrics import measure
from harness.scoring.outcomes import Outcome
from harness.store.read import Run
from harness.store.summary import Summary, summarise

By = Literal["pause-length", "turn-length", "tag", "condition"]

MOST_SLICES = 200
_PAUSE_EDGES_S = (0.5, 1.5)
_TURN_EDGES_S = (1.0, 5.0)

# A slice's rank among its kind, and its name.
_Slice = tuple[int, str]


def _by_length(seconds: float | None, edges: Sequence[float]) -> list[_Slice]:
    if seconds is None:
        return []
    rank = bisect_right(edges, seconds)
    if rank == len(edges):
        return [(rank, f"{edges[-1]:g} s or more")]
    return [(rank, f"{edges[rank - 1]:g} to {edges[rank]:g} s" if rank else f"under {edges[0]:g} s")]


# The slices that a silence is in, and what a manifest needs for there to be any.
_CUTS: dict[By, tuple[Callable[[Run, Outcome], list[_Slice]], str]] = {
    "pause-length": (
        lambda _, silence: _by_length(None if silence.is_turn_end else silence.gap_s, _PAUSE_EDGES_S),
        "pauses",
    ),
    "turn-length": (lambda _, silence: _by_length(silence.turn_s, _TURN_EDGES_S), "a turn_s column"),
    "tag": (lambda _, silence: [(0, tag) for tag in set(silence.tags)], "a tags column"),
    "condition": (lambda run, _: [(0, run.record.settings["condition"])], "silences"),
}


def slices_of(run: Run, by: By, labels: Sequence[Outcome]) -> dict[str, list[int]]:
    """Each slice's positions in the run's outcomes. `labels` decide, so that all runs are cut alike."""
    cut, needed = _CUTS[by]
    positions: defaultdict[_Slice, list[int]] = defaultdict(list)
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


def compare_runs(runs: Sequence[Run], by: Sequence[By] = (), *, has_baseline: bool = True) -> list[Summary]:
    """Each run's summary, with `baseline`, `differences`, `conversations`, `slices` and `best_trade_off`."""
    labels = runs[0].outcomes
    cuts = [{kind: slices_of(run, kind, labels) for kind in by} for run in runs]
    summaries = []
    for run, cut in zip(runs, cuts, strict=True):
        baseline = baseline_of(run, runs) if has_baseline else None
        slices = {
            kind: {name: _slice(baseline, run, positions) for name, positions in parts.items()}
            for kind, parts in cut.items()
        }
        summaries.append(
            summarise(run)
            | {
                "baseline": baseline.name if baseline else None,
                "conversations": len({outcome.group for outcome in labels}),
                "differences": _differences(baseline, run, range(len(labels))),
                "slices": slices,
            }
        )
    return with_trade_offs(summaries)


def baseline_of(run: Run, runs: Sequence[Run]) -> Run | None:
    """In a grid, the baseline's analyzer with the same audio, VAD and STT. Otherwise the first run."""
    first = runs[0]
    if run is first:
        return None
    alike = (each for each in runs if _analyzer(each) == _analyzer(first) and _hearing(each) == _hearing(run))
    found = next(alike, first)
    return first if found is run else found


def candidates(runs: Sequence[Summary]) -> list[Summary]:
    """The runs that limits apply to: those that are no other run's baseline."""
    baselines = {run["baseline"] for run in runs}
    return [run for run in runs if run["name"] not in baselines]


def _analyzer(run: Run) -> object:
    return run.record.settings["analyzer"]


def _hearing(run: Run) -> object:
    return [run.record.settings.get(name) for name in ("condition", "vad", "stt_latency")]


def _slice(baseline: Run | None, run: Run, positions: Sequence[int]) -> dict[str, Any]:
    figures = measure([run.outcomes[position] for position in positions])
    return figures | {"differences": _differences(baseline, run, positions)}


def _differences(baseline: Run | None, run: Run, positions: Sequence[int]) -> dict[str, Any]:
    if baseline is None:
        return {}
    before, after = ([each.outcomes[position] for position in positions] for each in (baseline, run))
    return {path: asdict(found) for path, found in outcome_differences(before, after).items()}
