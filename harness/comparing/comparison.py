"""Saved runs as the JSON objects that `replay compare` prints and its tables read."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from harness.comparing.differences import outcome_differences
from harness.comparing.slices import By, slices_of
from harness.comparing.trade_offs import with_trade_offs
from harness.reports.summary import Summary, summarise
from harness.scoring.metrics import measure
from harness.store.runs import Run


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
