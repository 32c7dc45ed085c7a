"""The authors' figures beside ours."""

from collections.abc import Sequence
from typing import TypedDict

from harness.reports.tables import Document, Table, shown
from harness.scoring.metrics import METRICS, Metric
from harness.store.summary import Summary

_SOURCE = "the authors of OpenHRI/smart-turn-streaming: 160 AMI test silences, Pipecat 1.14, Apple M4"
# How many decimals the authors give of each, so how far their rounding may have moved it.
_DECIMALS = {
    **dict.fromkeys(("split_rate", "generation_rate", "talk_over_rate"), 3),
    **dict.fromkeys(("model_commit_rate", "commit_s.p50", "commit_s.p90"), 2),
    **dict.fromkeys(("response_s.p50", "response_s.p90", "response_s.mean"), 2),
}
_AUTHORS = {
    "stock-fp32": (0.425, 0.425, 0.075, 0.70, 0.23, 3.20, 1.03, 4.00, 1.89),
    "far10": (0.025, 0.025, 0.0, 0.78, 1.21, 3.00, 2.01, 3.80, 2.36),
    "far15": (0.050, 0.050, 0.012, 0.93, 1.19, 1.27, 1.99, 2.07, 1.92),
    "far15+far15_gen30": (0.050, 0.188, 0.025, 0.93, 1.19, 1.26, 1.31, 2.04, 1.55),
}


class Authors(TypedDict):
    """`not_like_for_like` says how the run differs from theirs. If it does, no figure is judged."""

    source: str
    not_like_for_like: list[str]
    figures: dict[str, float]
    inside_our_interval: dict[str, bool | None]


def authors_figures(run: Summary, doubt: str | None) -> Authors | None:
    """None if they published no such row. `doubt` is how the sample differs from theirs."""
    if run["name"] not in _AUTHORS:
        return None
    figures = dict(zip(_DECIMALS, _AUTHORS[run["name"]], strict=True))
    unlike = [doubt] if doubt else []
    if (run["n_complete"], run["n_incomplete"]) != (80, 80):
        unlike.append("the authors replayed 80 turn ends and 80 pauses")
    if "unpinned" in (run["model"] or ""):
        unlike.append("the model's files are not the published ones")
    inside = {key: None if unlike else _is_inside(run, key, value) for key, value in figures.items()}
    return Authors(source=_SOURCE, not_like_for_like=unlike, figures=figures, inside_our_interval=inside)


def published_table(runs: Sequence[Summary], doubt: str | None) -> Document:
    theirs = [(run, authors) for run in runs if (authors := authors_figures(run, doubt))]
    headings = ("", "Ours", "Our 95% interval", "Authors'", "Inside")
    tables = [Table(run["name"], headings, [_row(run, its, key) for key in _DECIMALS]) for run, its in theirs]
    notes = [
        "Both use the authors' definitions, which stop at the end of the labelled pause and charge a set "
        "time for a turn that never ends. Times are in seconds.",
        f"Authors' figures were not measured here. They are from {_SOURCE}.",
    ]
    unlike = dict.fromkeys(reason for _, authors in theirs for reason in authors["not_like_for_like"])
    return [*tables, "", *notes, *(f"Not like for like: {reason}." for reason in unlike)]


def _as_published(key: str) -> Metric:
    return METRICS.get(f"published.{key}", METRICS[key])


def _is_inside(run: Summary, key: str, value: float) -> bool | None:
    interval, rounding = _as_published(key).interval(run), 10 ** -_DECIMALS[key] / 2
    return bool(interval[0] - rounding <= value <= interval[1] + rounding) if interval else None


def _row(run: Summary, authors: Authors, key: str) -> list[str]:
    metric = _as_published(key)
    form = f"{{:.{_DECIMALS[key] - 2}%}}" if metric.unit == "rate" else "{:.2f}"
    return [
        METRICS[key].label,
        shown(metric.of(run), form),
        " to ".join(shown(max(0, end), form) for end in metric.interval(run) or ()) or "-",
        shown(authors["figures"][key], form),
        {True: "yes", False: "no", None: "-"}[authors["inside_our_interval"][key]],
    ]
