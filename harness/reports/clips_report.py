"""What `eval --clips` prints."""

from typing import Any

from rich.console import Group

from harness.reports.grid import grid, share, shown
from harness.reports.text import plain

_TITLES = {"frozen": "Frozen classifier", "model": "Model"}
_HEADINGS = ["", "Clips", "Accuracy", "Precision", "Recall", "F1", "FPR", "FNR"]


def clips_report(found: dict[str, Any]) -> Group:
    return Group(
        plain(f"Clips: {found['clips']}, {found['n_clips']} of them"),
        plain(f"Model: {found['model']}"),
        *(_classifier(_TITLES[name], report) for name, report in found["classifiers"].items()),
        plain("Complete is the positive class. FPR and FNR are shares of all clips.", "dim"),
    )


def _classifier(title: str, report: dict[str, Any]) -> Group:
    rows = [_row("all", report)]
    for field in ("language", "source"):
        rows += [[f"by {field}"], *(_row(f" {name}", each) for name, each in report[f"by_{field}"].items())]
    took = "Inference: {mean:.1f} ms a clip on one thread; median {p50:.1f}.".format(**report["inference_ms"])
    return grid(title, _HEADINGS, rows, took)


def _row(name: str, figures: dict[str, Any]) -> list[str]:
    return [
        name,
        str(figures["n"]),
        share(figures["accuracy"]),
        *(shown(figures[figure], "{:.3f}") for figure in ("precision", "recall", "f1")),
        *(share(figures[figure]) for figure in ("fpr", "fnr")),
    ]
