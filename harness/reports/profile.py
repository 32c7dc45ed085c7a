"""The profile's table."""

from collections.abc import Sequence

from harness.profiling.profile import Profile
from harness.reports.heading import describe_runs
from harness.reports.runs import Row, side_by_side
from harness.reports.tables import DASH, Cell, Document, Line, counted
from harness.scoring.metrics import figure_at
from harness.store.summary import Summary


def _row(label: str, path: str, digits: int = 2, scale: float = 1, optional: bool = False) -> Row:
    def cell(run: Summary) -> Cell:
        value = figure_at(run, path)
        spread = figure_at(run, f"spread.{path}") if figure_at(run, "repeats") > 1 else None
        shown = [
            f"{each * scale:.{digits}f}" for each in ([value, *(spread or ())] if value is not None else ())
        ]
        return Cell(shown[0], range="-".join(shown[1:])) if shown else Cell(DASH)

    return Row(label, cell, optional)


def _percent(label: str, path: str) -> Row:
    return _row(label, path, scale=100)


def _percentiles(
    label: str, path: str, digits: int, names: Sequence[str] = ("p50", "p99", "max")
) -> list[Row]:
    return [_row(f"{label} {name}", f"{path}.{name}", digits) for name in names]


_SECTIONS = {
    "CPU, % of a core": [
        _percent("Whole process", "core_share"),
        _percent(" VAD", "stage_share.vad"),
        _percent(" Features", "stage_share.features"),
        _percent(" Encoder", "stage_share.encoder"),
        _percent(" Heads", "stage_share.heads"),
        _percent(" Pipeline", "stage_share.pipeline"),
        _percent("Detector, paced", "detector_share"),
        _percent("Detector, tight", "tight_loop_share"),
    ],
    "Frames, ms": [*_percentiles("Wall time", "frame_ms", 3), *_percentiles("Lateness", "late_ms", 1)],
    "Decisions, ms": [
        *_percentiles("Delay", "decision_delay_ms", 1),
        *_percentiles(" Queue", "queue_ms", 1, ("p50", "p99")),
        *_percentiles(" Inference", "inference_ms", 1, ("p50", "p99")),
        _row("Number made", "decisions", 0),
        _row("Number stale", "stale_decisions", 0),
    ],
    "Memory, MB": [
        _row("Resident", "rss_mb", 0),
        _row("Added", "rss_added_mb", 1),
        _row("Each further call", "further_call_mb", 1),
        _row("Soak growth", "soak.growth_mb", 1, optional=True),
        _row("Soak peak", "soak.peak_mb", 0, optional=True),
    ],
    "Start-up, s": [_row("Imports", "import_s"), _row("First analyzer", "load_s")],
    "Capacity": [_row("Calls a core", "capacity.calls", 0, optional=True)],
}


def profile_table(runs: Sequence[Profile], width: int) -> Document:
    first, machine = runs[0], runs[0]["machine"]
    quota = f", quota {machine['cpu_quota']:g}" if machine["cpu_quota"] else ""
    steal = "" if machine["steal"] is None else f", steal {machine['steal']:.1%}"
    pinning = "" if machine["pins_to_one_core"] else " This system can't hold a process to one core."
    blas = round(first["blas_threads"]) if first["blas_threads"] else "not reported"
    notes = (
        f"{counted(first['calls'], 'call')} of {first['seconds']:g} s; "
        f"median and range of {counted(first['repeats'], 'repeat')}.\n"
        f"{machine['cpu']}, {machine['cores']} cores{quota}{steal}. "
        f"Threads: onnxruntime {machine['onnxruntime_threads']}, BLAS {blas}.{pinning}"
    )
    if capacity := first["capacity"]:
        notes += (
            f"\nCarried: frames at most {capacity['max_late_ms']:g} ms late and "
            f"decisions at most {capacity['max_delay_ms']:g} ms late (p99), in one of two trials."
        )
    if not any(run["decisions"] for run in runs):
        notes += "\nNo decision was timed. If the calls ended before their first silence, raise --seconds."
    return [*describe_runs(runs), *side_by_side(runs, _SECTIONS, width), Line(notes, "note")]
