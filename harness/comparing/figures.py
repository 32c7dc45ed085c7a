"""The numbers in a run's JSON by dotted path, and which paths a command will have before it has run."""

from collections.abc import Iterator
from typing import Any

from harness.reports.summary import Summary
from harness.scoring.clock_check import check_clocks
from harness.scoring.metrics import measure
from harness.store.records import Cost

_NOT_FIGURES = {"name", "dir", "scenarios", "model", "clock", "baseline", "settings", "machine", "software"}
_TIMED = ("frame_ms", "late_ms", "decision_delay_ms", "queue_ms", "inference_ms")
# Measuring these imports Pipecat, so they are named here. A test holds the list to a real profile.
_PROFILED = [
    *Cost.model_fields,
    *("detector_share", "tight_loop_share", "further_call_mb", "import_s", "load_s", "blas_threads"),
    *("late_ms_p99", "decisions", "stale_decisions"),
    *(f"stage_share.{stage}" for stage in ("vad", "features", "encoder", "heads", "pipeline")),
    *(f"{timed}.{rank}" for timed in _TIMED for rank in ("p50", "p99", "max")),
]


def figures_of(run: Summary) -> dict[str, float | None]:
    """None where not measured. A list's items are numbered from 0, as in `intervals.split_rate.1`."""
    leaves = leaves_of({key: value for key, value in run.items() if key not in _NOT_FIGURES})
    return {path: value for path, value in leaves if not isinstance(value, str)}


def leaves_of(value: Any, *keys: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves_of(inner, *keys, str(key))
    else:
        yield ".".join(keys), value


def replay_paths() -> set[str]:
    clock_check = figures_of({"clock_check": check_clocks([], [])})
    return {*_scored_paths(), *Cost.model_fields, *clock_check, "best_trade_off"}


def profile_paths() -> set[str]:
    spread = (f"spread.{path}.{end}" for path in _PROFILED for end in (0, 1))
    extras = ("soak.minutes", "soak.growth_mb", "soak.peak_mb", "capacity.calls")
    return {*_scored_paths(), *_PROFILED, *spread, *extras, "calls", "seconds", "repeats"}


def _scored_paths() -> Iterator[str]:
    for path in figures_of(measure([]) | {"llm_latency": None, "synthetic": None}):
        yield from (f"{path}.0", f"{path}.1") if path.startswith("intervals.") else (path,)
