"""Ways to cut a run's silences into parts that are measured separately."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from harness.errors import BadInput
from harness.scoring.outcomes import Outcome
from harness.store.runs import Run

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
