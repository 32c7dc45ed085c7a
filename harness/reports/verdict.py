"""A verdict in plain words, the same in the terminal and on the page."""

from collections.abc import Sequence

from harness.comparing.comparison import Compared
from harness.comparing.verdict import SPLITS, WAIT, Verdict
from harness.scoring.metrics import METRICS


def advice(verdict: Verdict, runs: Sequence[Compared]) -> str:
    named = {run["name"]: run for run in runs}
    baseline, name = named[verdict["baseline"]], verdict["baseline"]
    if verdict["outcome"] == "one_label":
        lacking = "pauses" if baseline["n_complete"] else "turn ends"
        return f"These silences include no {lacking}, so they can't weigh splits against waiting."
    if verdict["outcome"] == "alone":
        splits, wait = figure(baseline, SPLITS), figure(baseline, WAIT)
        return f"{name} cuts the user off in {splits} of pauses, and answers after {wait} on average."
    if verdict["choice"] is None:
        count = baseline["n_complete"] + baseline["n_incomplete"]
        return f"On these {count} silences, nothing clearly beats {name} in splits or in mean response."
    best = named[verdict["choice"]]
    shift = best["differences"][WAIT]["value"]
    return (
        f"{best['name']} cuts the user off in {figure(best, SPLITS)} of pauses, against "
        f"{figure(baseline, SPLITS)} for {name}{_hedge(best, SPLITS)}, and answers {abs(shift):.2f} s "
        f"{'later' if shift > 0 else 'sooner'} on average{_hedge(best, WAIT)}."
    )


def figure(run: Compared, key: str) -> str:
    metric = METRICS[key]
    return metric.shown(metric.of(run)) + (" s" if metric.unit == "s" else "")


def _hedge(run: Compared, key: str) -> str:
    return " (within noise)" if run["differences"][key]["verdict"] == "noise" else ""
