"""The authors' figures beside ours."""

from collections.abc import Sequence

from harness.reports.tables import (
    Document,
    Table,
    shown,
)
from harness.store.summary import Summary, figure_at

_SOURCE = "the authors of OpenHRI/smart-turn-streaming: 160 AMI test silences, Pipecat 1.14, Apple M4"
# Path in a summary: label, format, and how far the authors' rounding may have moved the figure.
_FIGURES = {
    "split_rate": ("Splits", "{:.1%}", 0.0005),
    "generation_rate": ("LLM calls", "{:.1%}", 0.0005),
    "talk_over_rate": ("Talk-over", "{:.1%}", 0.0005),
    "model_commit_rate": ("Model commits", "{:.0%}", 0.005),
    "commit_s.p50": ("Commit p50, s", "{:.2f}", 0.005),
    "commit_s.p90": ("Commit p90, s", "{:.2f}", 0.005),
    "response_s.p50": ("Response p50, s", "{:.2f}", 0.005),
    "response_s.p90": ("Response p90, s", "{:.2f}", 0.005),
    "response_s.mean": ("Response mean, s", "{:.2f}", 0.005),
}
_AUTHORS = {
    "stock-fp32": (0.425, 0.425, 0.075, 0.70, 0.23, 3.20, 1.03, 4.00, 1.89),
    "far10": (0.025, 0.025, 0.0, 0.78, 1.21, 3.00, 2.01, 3.80, 2.36),
    "far15": (0.050, 0.050, 0.012, 0.93, 1.19, 1.27, 1.99, 2.07, 1.92),
    "far15+far15_gen30": (0.050, 0.188, 0.025, 0.93, 1.19, 1.26, 1.31, 2.04, 1.55),
}


def with_authors_figures(runs: Sequence[Summary]) -> list[Summary]:
    """Each run with an `authors` entry, which is None if they published no such row."""
    return [run | {"authors": _authors(run) if run["name"] in _AUTHORS else None} for run in runs]


def published_table(runs: Sequence[Summary]) -> Document:
    compared = [run for run in with_authors_figures(runs) if run["authors"]]
    tables = [
        Table(
            run["name"],
            ("", "Ours", "Our 95% interval", "Authors'", "Inside"),
            [_row(run, path) for path in _FIGURES],
        )
        for run in compared
    ]
    notes = [f"Authors' figures were not measured here. They are from {_SOURCE}."]
    if any((run["n_complete"], run["n_incomplete"]) != (80, 80) for run in compared):
        notes.append("Not like for like: the authors replayed 80 turn ends and 80 pauses.")
    if any("unpinned" in (run["model"] or "") for run in compared):
        notes.append("Not like for like: the model's files are not the published ones.")
    return [*tables, "", *notes]


def _authors(run: Summary) -> Summary:
    figures = dict(zip(_FIGURES, _AUTHORS[run["name"]], strict=True))
    inside = {path: _is_inside(run, path, value) for path, value in figures.items()}
    return {"source": _SOURCE, "figures": figures, "inside_our_interval": inside}


def _is_inside(run: Summary, path: str, value: float) -> bool | None:
    interval, rounding = figure_at(run, f"intervals.{path}"), _FIGURES[path][2]
    return bool(interval[0] - rounding <= value <= interval[1] + rounding) if interval else None


def _row(run: Summary, path: str) -> list[str]:
    label, form, _ = _FIGURES[path]
    interval = figure_at(run, f"intervals.{path}") or ()
    return [
        label,
        shown(figure_at(run, path), form),
        " to ".join(shown(max(0, end), form) for end in interval) or "-",
        shown(run["authors"]["figures"][path], form),
        {True: "yes", False: "no", None: "-"}[run["authors"]["inside_our_interval"][path]],
    ]
