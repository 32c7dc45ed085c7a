"""What `train` and `export` print."""

from typing import Any

from rich.console import Group

from harness.reports.grid import grid, set_name, share, shown
from harness.training.calibration import LEAST_SLOPE


def train_report(trained: dict[str, Any]) -> Group:
    about = trained["about"]
    sets = [
        [
            _named(each),
            str(each["n_complete"]),
            str(each["n_incomplete"]),
            str(each["windows"]),
            share(each["share"]),
        ]
        for each in about["trained_on"]
    ]
    aucs = [
        [f"Heads, epoch {about['epoch']}", shown(max(about["dev_auc_by_epoch"]), "{:.3f}")],
        ["Frozen classifier", shown(about["dev_auc_frozen"], "{:.3f}")],
    ]
    rules = [[name, *map(shown, values)] for name, values in trained["commit"].items()]
    return Group(
        grid("Trained on", ["Set", "Turn ends", "Pauses", "Windows", "Share"], sets),
        grid(
            f"On {_named(about['dev'])}",
            ["", "Mean AUC at 0.2 and 1.2 s"],
            aucs,
            "The epoch was chosen here. Run `replay eval` on another set for a fair figure.",
        ),
        grid("Commit thresholds", ["Rule", "0.2 s", "0.5 s", "1.2 s"], rules, about["tables"]),
    )


def export_report(exported: dict[str, Any]) -> Group:
    rows = [[name.title(), shown(exported[name], "{:.4f}")] for name in ("slope", "intercept")]
    if fitted := exported["calibration"]:
        rows += [
            [f"Brier score {when}", shown(fitted[f"brier_{when}"], "{:.3f}")] for when in ("before", "after")
        ]
        notes = [
            f"Fitted and scored on {set_name(fitted['scenarios'], fitted['synthetic'])}: "
            f"{fitted['n_complete']} windows of turn ends and {fitted['n_incomplete']} of pauses."
        ]
    else:
        notes = ["The authors' own calibration. Give --scenarios to fit another."]
    if exported["slope"] <= LEAST_SLOPE:
        notes.append("The model does no better than chance on this set, so the file scores all audio alike.")
    return grid(f"Calibration of {exported['model']}", ["", "Value"], rows, *notes)


def _named(described: dict[str, Any]) -> str:
    return set_name(described["name"], described["synthetic_speech"])
