"""What the runs come to, in plain words. Only a difference beyond noise is called one."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.comparing.differences import Difference, Verdict
from harness.reports.page.silences import Contrast
from harness.reports.page.timer_curve import TimerPoint
from harness.store.summary import Summary, figure_at

_SPLITS, _WAIT = "split_rate", "response_s.mean"
_METRICS = {
    _SPLITS: "Pauses split",
    "talk_over_rate": "Pauses talked over",
    "generation_rate": "LLM calls on pauses",
    _WAIT: "Mean response",
    "response_s.p50": "Median response",
    "response_s.p90": "p90 response",
}
# By the verdicts on splits and on mean response.
_ADVICE: dict[tuple[Verdict, Verdict], str] = {
    ("better", "better"): "Choose it over {}: it cuts users off less and answers sooner.",
    ("better", "noise"): "It cuts users off less than {}, with no clear change in the mean wait.",
    ("better", "worse"): "A trade. Choose it over {} if being cut off is worse for your users than waiting.",
    ("noise", "better"): "It answers sooner than {}, with no clear change in how often it cuts users off.",
    ("noise", "noise"): "These silences don't tell it from {} in splits or in the mean wait.",
    ("noise", "worse"): "It answers later than {}, and these silences show no clear change in splits.",
    ("worse", "better"): "A trade. Choose it over {} if waiting is worse for your users than being cut off.",
    ("worse", "noise"): "Keep {}: this cuts users off more, with no clear change in the mean wait.",
    ("worse", "worse"): "Keep {}: this cuts users off more and answers later.",
}


@dataclass(frozen=True)
class Challenger:
    """A run against the baseline. `timers` is the timer's curve for what this run heard."""

    run: Summary
    baseline: Summary
    differences: dict[str, Difference]
    contrasts: list[Contrast]
    timers: list[TimerPoint]

    def verdict(self, metric: str) -> Verdict:
        return self.differences[metric].verdict if metric in self.differences else "noise"

    @property
    def advice(self) -> str:
        if not has_both_labels(self.run):
            return "Without both pauses and turn ends, only one side of the trade-off is measured."
        return _ADVICE[self.verdict(_SPLITS), self.verdict(_WAIT)].format(self.baseline["name"])

    def changes(self, verdict: Verdict) -> list[tuple[str, str]]:
        """Each metric with that verdict: its two figures, and the difference with its interval."""
        return [
            (
                f"{label} {_figure(self.baseline, metric)} → {_figure(self.run, metric)}",
                _change(metric, self.differences[metric]),
            )
            for metric, label in _METRICS.items()
            if metric in self.differences and self.verdict(metric) == verdict
        ]

    @property
    def against_timer(self) -> str | None:
        timer = next((each for each in self.timers if each.split_rate <= self.run[_SPLITS]), None)
        if timer is None or self.run["settings"]["analyzer"]["kind"] == "timer":
            return None
        return (
            f"A plain {timer.seconds:g} s timer splits no more pauses, with a mean response of "
            f"{timer.response_s:.2f} s against {_figure(self.run, _WAIT)}."
        )


def has_both_labels(run: Summary) -> bool:
    return bool(run["n_complete"] and run["n_incomplete"])


def strongest(challengers: Sequence[Challenger]) -> Challenger | None:
    """The quickest that clearly splits less; failing that, the safest that is clearly quicker."""
    usable = [each for each in challengers if has_both_labels(each.run)]
    if safer := [each for each in usable if each.verdict(_SPLITS) == "better"]:
        return min(safer, key=lambda each: figure_at(each.run, _WAIT))
    quicker = [each for each in usable if each.verdict(_WAIT) == "better"]
    return min(quicker, key=lambda each: each.run[_SPLITS], default=None)


def headline(baseline: Summary, challengers: Sequence[Challenger]) -> str:
    name = baseline["name"]
    if not has_both_labels(baseline):
        lacking = "pauses" if baseline["n_complete"] else "turn ends"
        return f"These silences include no {lacking}, so they can't weigh splits against waiting."
    if not challengers:
        splits, wait = _figure(baseline, _SPLITS), _figure(baseline, _WAIT)
        return f"{name} cuts the user off in {splits} of pauses, and answers after {wait} on average."
    if (best := strongest(challengers)) is None:
        count = baseline["n_complete"] + baseline["n_incomplete"]
        return f"On these {count} silences, nothing clearly beats {name} in splits or in mean response."
    shift = best.differences[_WAIT].value
    return (
        f"{best.run['name']} cuts the user off in {_figure(best.run, _SPLITS)} of pauses, against "
        f"{_figure(baseline, _SPLITS)} for {name}{_hedge(best, _SPLITS)}, and answers {abs(shift):.2f} s "
        f"{'later' if shift > 0 else 'sooner'} on average{_hedge(best, _WAIT)}."
    )


def extremes(runs: Sequence[Summary]) -> str:
    """The two ends of the trade-off, as measured."""
    if len(runs) < 2 or not has_both_labels(runs[0]):
        return ""

    def lowest(metric: str) -> str:
        best = min(runs, key=lambda run: figure_at(run, metric))
        tied = [run["name"] for run in runs if figure_at(run, metric) == figure_at(best, metric)]
        return f"{', '.join(tied)} ({_figure(best, metric)})"

    return f"Fewest splits measured: {lowest(_SPLITS)}. Shortest mean wait: {lowest(_WAIT)}."


def _hedge(challenger: Challenger, metric: str) -> str:
    return " (within noise)" if challenger.verdict(metric) == "noise" else ""


def _figure(run: Summary, metric: str) -> str:
    return ("{:.0%}" if metric.endswith("_rate") else "{:.2f} s").format(figure_at(run, metric))


def _change(metric: str, difference: Difference) -> str:
    scale, form, unit = (100, "+z.0f", "points") if metric.endswith("_rate") else (1, "+z.2f", "s")
    if difference.low is None or difference.high is None:
        return "too few conversations for an interval"
    return f"{difference.low * scale:{form}} to {difference.high * scale:{form}} {unit}"
