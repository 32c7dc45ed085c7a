"""What `fit`, `train` and `export` print."""

from collections.abc import Iterator
from typing import Any

from analyzers.rules import Rule
from harness.comparing.differences import JITTER_S
from harness.reports.runs import rate_cell
from harness.reports.tables import Document, Line, Table, label_counts, set_name, share, shown
from harness.training.export import LEAST_SLOPE, Exported

Fit = dict[str, Any]

_RIVALS = {"stock": "stock", "timer": "the best timer", "single_query": "the best single query"}
_RATES = {"Splits": "split_rate", "Talk-over": "talk_over_rate", "LLM calls": "generation_rate"}
_TIMES = {
    "Commit mean, s": ("commit_s", "mean"),
    "Commit p50, s": ("commit_s", "p50"),
    "Commit p90, s": ("commit_s", "p90"),
    "Response mean, s": ("response_s", "mean"),
}


def fit_report(fit: Fit) -> Document:
    generations = fit["max_generations"]
    lines = [
        f"Set: {set_name(fit['scenarios'], fit['synthetic'])}, {label_counts(fit)}",
        f"Model: {fit['model']}. Search: {fit['method']}. LLM latency: {fit['llm_latency']:g} s",
        f"Budget: splits in {fit['max_split'] * 100:g}% of pauses"
        + ("" if generations is None else f", LLM calls in {generations * 100:g}%"),
    ]
    return [
        *lines,
        _rule(fit),
        _held_out(fit),
        "",
        *findings(fit),
        "",
        "In a Pipecat bot:",
        "",
        Line(pipecat_lines(fit), "code"),
    ]


def pipecat_lines(fit: Fit) -> str:
    """Python that builds the `user_turn_strategies` of a bot."""
    is_eager = any(eager <= 1 for eager in fit["rules"]["fitted"]["eager"] or ())
    strategy = f"TurnAnalyzer{'Eager' if is_eager else ''}UserTurnStopStrategy"
    return "\n".join(
        [
            "from analyzers import StreamingEOTAnalyzer, StreamingEOTParams",
            f"from {'analyzers' if is_eager else 'pipecat.turns.user_stop'} import {strategy}",
            "from pipecat.turns.user_turn_strategies import UserTurnStrategies",
            "",
            f"analyzer = StreamingEOTAnalyzer(params=StreamingEOTParams.from_rule({fit['rule_file']!r}))",
            f"stop = {strategy}(turn_analyzer=analyzer)",
            "user_turn_strategies = UserTurnStrategies(stop=[stop])",
        ]
    )


def findings(fit: Fit) -> Iterator[str]:
    for name, rival in _RIVALS.items():
        yield _against(rival, fit["against"][name])
    fitted, timer = fit["held_out"]["fitted"], fit["held_out"]["timer"]
    if fit["against"]["timer"]["verdict"] in ("as_good", "worse"):
        advice = f"A timer is as good here: timer:{fit['rules']['timer']['backstop_s']:g} needs no model."
        if (sooner := timer["response_s"]["mean"] - fitted["response_s"]["mean"]) >= JITTER_S:
            advice += f" The fitted rule's replies still come {sooner:.2f} s sooner."
        yield advice
    for what, name, budget in (
        ("splits", "split_rate", fit["max_split"]),
        ("LLM calls", "generation_rate", fit["max_generations"]),
    ):
        if budget is not None and fitted[name] > budget:
            yield (
                f"Held-out {what} ({fitted[name]:.1%}) are over the budget; "
                "a search fits the quirks of a small set, so add conversations or ask for a lower budget."
            )


def _against(rival: str, compared: dict[str, Any]) -> str:
    verdict = {
        "better": "better",
        "worse": "worse",
        "trade_off": "a trade-off",
        "as_good": "no better",
        "unclear": "the set is too small to tell them apart",
    }[compared["verdict"]]
    commit = _change(compared["commit_s"], "{:+.2f}")
    splits = _change(compared["split_rate"], "{:+.0%}").replace("%", "")
    return f"Against {rival}: {verdict}.\n  Mean commit, s: {commit}. Splits, points: {splits}."


def _change(figure: dict[str, Any], form: str) -> str:
    value, low, high = (shown(figure[part], form) for part in ("value", "low", "high"))
    return value if figure["low"] is None else f"{value} ({low} to {high})"


def _rule(fit: Fit) -> Table:
    rule = Rule(**fit["rules"]["fitted"])
    rows = [
        [f"{point:g} s", *(shown(value if value <= 1 else None) for value in thresholds)]
        for point, thresholds in rule.thresholds.items()
    ]
    backstop = [f"{rule.backstop_s:g} s", "always", "-"]
    return Table("Fitted rule", ["Silence", "Commit at", "Eager at"], [*rows, backstop])


def _held_out(fit: Fit) -> Table:
    on, columns = fit["held_out_on"], [*fit["held_out"].values(), fit["in_sample"]]
    title = (
        f"Held out: {on['folds']}-fold cross-validation over {on['groups']} conversations"
        if on["folds"]
        else f"Held out: {set_name(on['scenarios'], on['synthetic'])}"
    )
    rows = []
    for label, name in _RATES.items():
        cells = [rate_cell(each, name) for each in columns]
        rows += [[label, *map(str, cells)], ["", *(cell.range for cell in cells)]]
    rows += [
        [label, *(shown(each[name][part]) for each in columns)] for label, (name, part) in _TIMES.items()
    ]
    headings = ["", "stock", "best\ntimer", "best single\nquery", "fitted\nrule", "fitted,\nin sample"]
    note = "The replay as predicted with free compute. Ranges are 95% intervals."
    return Table(title, headings, rows, [note])


def train_report(trained: dict[str, Any]) -> Document:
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
    return [
        Table("Trained on", ["Set", "Turn ends", "Pauses", "Windows", "Share"], sets),
        Table(
            f"On {_named(about['dev'])}",
            ["", "Mean AUC at 0.2 and 1.2 s"],
            aucs,
            ["The epoch was chosen here. Run `replay eval` on another set for a fair figure."],
        ),
        Table("Commit thresholds", ["Rule", "0.2 s", "0.5 s", "1.2 s"], rules, [about["tables"]]),
    ]


def export_report(exported: Exported) -> Document:
    rows = [[name.title(), shown(exported[name], "{:.4f}")] for name in ("slope", "intercept")]
    if fitted := exported["calibration"]:
        rows += [["Brier score before", f"{fitted['brier_before']:.3f}"]]
        rows += [["Brier score after", f"{fitted['brier_after']:.3f}"]]
        notes = [
            f"Fitted and scored on {set_name(fitted['scenarios'], fitted['synthetic'])}: "
            f"{fitted['n_complete']} windows of turn ends and {fitted['n_incomplete']} of pauses."
        ]
    else:
        notes = ["The authors' own calibration. Give --scenarios to fit another."]
    if exported["slope"] <= LEAST_SLOPE:
        notes.append("The model does no better than chance on this set, so the file scores all audio alike.")
    return [Table(f"Calibration of {exported['model']}", ["", "Value"], rows, notes)]


def _named(described: dict[str, Any]) -> str:
    return set_name(described["name"], described["synthetic_speech"])
