"""What `fit`, `train` and `export` print."""

from collections.abc import Iterator
from typing import Any

from analyzers.rules import PUBLISHED_POINTS, Rule
from harness.comparing.differences import JITTER_S, Difference
from harness.fitting.fit import Against, Fit, Spent
from harness.packing import pack_line
from harness.plan.grid import VadSettings
from harness.reports.runs import metric_cell
from harness.reports.tables import Cell, Document, Line, Table, counted, label_counts, set_name, share, shown
from harness.scoring.metrics import METRICS
from harness.training.export import LEAST_SLOPE, Exported

_RATES = ("split_rate", "talk_over_rate", "generation_rate", "unanswered_rate")
_TIMES = ("commit_s.mean", "commit_s.p50", "commit_s.p90", "response_s.mean")
_SHOWN_AT = (0.2, 0.5, 0.8, 1.2, 1.8, 2.5)
_VERDICTS = {
    "better": "better",
    "worse": "worse",
    "trade_off": "a trade-off",
    "as_good": "no better",
    "unclear": "the set is too small to tell them apart",
}


def fit_report(fit: Fit) -> Document:
    stt_s, calls = fit["stt_latency"], fit["max_generations"]
    vad = [f"{name}={value:g}" for name, value in fit["vad"].items() if value != getattr(VadSettings(), name)]
    budgets = [f"{each['max_split'] * 100:g}% of {_pauses(each)}" for each in fit["budgets"]]
    return [
        f"Set: {set_name(fit['scenarios'], fit['synthetic'])}, {label_counts(fit)}",
        f"Model: {fit['model']}. Method: {fit['method']}. Audio: {', '.join(fit['conditions'])}",
        f"VAD: {' '.join(vad) or 'Pipecat defaults'}"
        + (f", the best of {fit['vads_tried']} settings" if fit["vads_tried"] > 1 else "")
        + f". LLM latency: {fit['llm_latency']:g} s"
        + ("" if stt_s is None else f". STT latency: {stt_s:g} s"),
        f"Budget: splits in {' and '.join(budgets)}"
        + ("" if calls is None else f", LLM calls in {calls * 100:g}%"),
        _rule(Rule.model_validate(fit["rules"]["fitted"])),
        _held_out(fit),
        "",
        *_learning(fit),
        *_findings(fit),
        "",
        "To put it in a bot:",
        Line(pack_line(fit["rule_file"]), "code"),
    ]


def _pauses(budget: Spent) -> str:
    return f"pauses ({budget['of']})" if budget["of"] else "pauses"


def _learning(fit: Fit) -> Iterator[str | Line]:
    if known := fit["known_to_model"]:
        yield Line(
            f"The model was trained on {known} of these silences, so a replay of them will flatter it. "
            + (
                "So do these figures."
                if fit["method"] == "published"
                else "They were scored without that training."
            ),
            "caution",
        )
    if fit["method"] != "learned":
        return
    before, after = (shown(value) for value in fit["auc"].values())
    if fit["learned"]:
        sources = " and the ".join(fit["learned"])
        yield f"Learned from the {sources}: held-out AUC goes from {before} to {after}."
    else:
        yield f"Learned nothing that holds on other conversations, so the score is kept (AUC {before})."
    if "words" not in fit["learned"]:
        yield from ["The words did not help, so the rule doesn't use them."] if fit["words"] else []
    elif fit["stt_latency"] is None:
        yield Line(
            "The words were taken to arrive at once. Give --stt-latency to fit for your STT.", "caution"
        )


def _findings(fit: Fit) -> Iterator[str | Line]:
    for name, against in fit["against"].items():
        yield _against("the best timer" if name == "timer" else name, against)
    fitted, timer = fit["held_out"]["fitted"], fit["held_out"]["timer"]
    if "timer" in fit["against"] and fit["against"]["timer"]["verdict"] in ("as_good", "worse"):
        advice = f"A timer is as good here: timer:{fit['rules']['timer']['backstop_s']:g} needs no model."
        if (sooner := (timer["response_s"]["mean"] or 0) - (fitted["response_s"]["mean"] or 0)) >= JITTER_S:
            advice += f" The fitted rule's replies still come {sooner:.2f} s sooner."
        yield advice
    for budget in fit["budgets"]:
        (splits, pauses), asked = budget["held_out"], f"{budget['max_split'] * 100:g}% of {_pauses(budget)}"
        if budget["more_pauses"] is None:
            yield Line(f"No set can promise {asked}: expect about 1 in {budget['pauses'] + 1}.", "caution")
        elif more := budget["more_pauses"]:
            yield Line(
                f"{counted(budget['pauses'], 'pause')} can't support a budget of {asked}. It takes at least "
                f"{more} more, about {counted(budget['more_conversations'] or 1, 'more conversation')}.",
                "caution",
            )
        if splits > budget["max_split"] * pauses:
            yield Line(
                f"Held out, {splits} of {pauses} were split, which is over the budget of {asked}.", "caution"
            )
        elif budget["of"]:
            yield f"Held out, {splits} of {pauses} were split, within the budget of {asked}."
    if (calls := fit["max_generations"]) is not None and (fitted["generation_rate"] or 0) > calls:
        yield Line(f"Held-out LLM calls ({fitted['generation_rate']:.1%}) are over the budget.", "caution")


def _against(rival: str, compared: Against) -> str:
    commit = _change(compared["commit_s"], "{:+.2f}")
    splits = _change(compared["split_rate"], "{:+.0%}").replace("%", "")
    verdict = _VERDICTS[compared["verdict"]]
    return f"Against {rival}: {verdict}.\n  Mean commit, s: {commit}. Splits, points: {splits}."


def _change(figure: Difference, form: str) -> str:
    value, low, high = (shown(each, form) for each in (figure["value"], figure["low"], figure["high"]))
    return value if figure["low"] is None else f"{value} ({low} to {high})"


def _rule(rule: Rule) -> Table:
    rows = [
        [f"{point:g} s", *(shown(value if value <= 1 else None) for value in thresholds)]
        for point, thresholds in rule.thresholds.items()
        if point in (*_SHOWN_AT, rule.points[0])
    ]
    note = f"They fall every 0.1 s. While speech may be starting, a commit waits up to {rule.hold_s:g} s."
    rows.append([f"{rule.backstop_s:g} s", "always", "-"])
    return Table("Fitted rule", ["Silence", "Commit at", "Eager at"], rows, [note] if rule.hold_s else [])


def _held_out(fit: Fit) -> Table:
    on, columns = fit["held_out_on"], [*fit["held_out"].values(), fit["in_sample"]]
    title = (
        f"Held out: {set_name(on['scenarios'], on['synthetic'])}"
        if on["scenarios"]
        else f"Held out: {on['folds']}-fold cross-validation over {on['groups']} conversations"
    )
    rows: list[list[str | Cell]] = [
        [METRICS[key].label, *(metric_cell(each, key) for each in columns)] for key in (*_RATES, *_TIMES)
    ]
    headings = ["", *list(fit["held_out"])[:-2], "best\ntimer", "fitted\nrule", "fitted,\nin sample"]
    return Table(
        title, headings, rows, ["The replay as predicted with free compute. Ranges are 95% intervals."]
    )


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
    if "auc" in about:
        title, heading, note = (
            "Cross-validated",
            "AUC at 0.2 s",
            "Over the recordings and their altered copies.",
        )
        aucs = {f"Linear head, penalty {about['penalty']:g}": about["auc"][f"{about['penalty']:g}"]}
        aucs["Frozen classifier"] = about["auc"]["classifier"]
    else:
        title, heading = f"On {_named(about['dev'])}", "Mean AUC at 0.2 and 1.2 s"
        note = "The epoch was chosen here. Run `replay eval` on another set for a fair figure."
        aucs = {f"Heads, epoch {about['epoch']}": max(about["dev_auc_by_epoch"])}
        aucs["Frozen classifier"] = about["dev_auc_frozen"]
    rules = [
        [name, *(shown(values[trained["points"].index(point)]) for point in PUBLISHED_POINTS)]
        for name, values in trained["commit"].items()
    ]
    return [
        Table("Trained on", ["Set", "Turn ends", "Pauses", "Windows", "Share"], sets),
        Table(title, ["", heading], [[name, f"{value:.3f}"] for name, value in aucs.items()], [note]),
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
