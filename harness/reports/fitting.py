"""What `fit`, `train` and `export` print."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from analyzers.rules import PUBLISHED_POINTS, Rule
from harness.comparing.differences import JITTER_S
from harness.comparing.verdict import SPLITS, UNANSWERED, WAIT
from harness.fitting.fit import Fit, Spent
from harness.packing import pack_line
from harness.plan.grid import VadSettings
from harness.reports.runs import OUTCOMES, Row, metric_cell, side_by_side
from harness.reports.tables import Document, Line, Table, counted, label_counts, set_name, share, shown
from harness.scoring.metrics import METRICS, Figures
from harness.store.summary import Summary

if TYPE_CHECKING:
    from harness.training.export import Exported

_COMMIT = "commit_s.mean"
_SHOWN = (SPLITS, "talk_over_rate", "generation_rate", "response_s.p50", "response_s.p90", WAIT, UNANSWERED)
_ROWS = [
    *(row for row in OUTCOMES if row.label in [METRICS[key].label for key in _SHOWN]),
    Row(METRICS[_COMMIT].label, partial(metric_cell, key=_COMMIT)),
]
_MOST_THRESHOLDS = 5


def fit_report(fit: Fit, width: int) -> Document:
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
        f"Budget: cut in on {' and '.join(budgets)}"
        + ("" if calls is None else f", call the LLM in {calls * 100:g}%"),
        _rule(Rule.model_validate(fit["rules"]["fitted"])),
        *_held_out(fit, width),
        "",
        *_learning(fit),
        *_budgets(fit),
        "",
        Line(_choice(fit), "title"),
        "To pack the fitted rule for a bot:",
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
    elif not fit["stt_latency"]:
        yield Line(
            "The words were taken to arrive at once. Give --stt-latency to fit for your STT.", "caution"
        )


def _budgets(fit: Fit) -> Iterator[str | Line]:
    fitted = fit["held_out"]["fitted"]
    if fit["unheard"]:
        yield Line(
            f"Any rule cuts in on {counted(fit['unheard'], 'pause')}: the VAD missed the words, so Pipecat "
            "ends the turn itself. Try a lower --vad-start-secs or --vad-min-volume.",
            "caution",
        )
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
                f"Held out, {splits} of {pauses} were cut, which is over the budget of {asked}.", "caution"
            )
        elif budget["of"]:
            yield f"Held out, {splits} of {pauses} were cut, within the budget of {asked}."
    if (calls := fit["max_generations"]) is not None and (fitted["generation_rate"] or 0) > calls:
        yield Line(f"Held-out LLM calls ({fitted['generation_rate']:.1%}) are over the budget.", "caution")


def _timer(fit: Fit) -> str:
    return f"timer:{fit['rules']['timer']['backstop_s']:g}"


def _choice(fit: Fit) -> str:
    """One sentence. What is simpler is chosen wherever the fitted rule is no better."""
    held_out, verdicts = fit["held_out"], {name: each["verdict"] for name, each in fit["against"].items()}
    fitted, timer = held_out["fitted"], held_out["timer"]
    baseline = next((name for name in verdicts if name != "timer"), None)

    def is_as_good(name: str) -> bool:
        # Eager replies can come sooner even where the turn ends no sooner.
        return verdicts.get(name) in ("as_good", "worse") and not _is_slower(held_out[name], fitted)

    if baseline and is_as_good(baseline):
        return f"Keep {baseline}, as the fitted rule is no better: it {_feels(held_out[baseline], fitted)}."
    if is_as_good("timer"):
        return f"Choose {_timer(fit)}, which is as good and needs no model: it {_feels(timer, fitted)}."
    for name in filter(None, (baseline, "timer")):
        if verdicts.get(name, "unclear") == "unclear":
            shown_as = _timer(fit) if name == "timer" else name
            return (
                f"This set is too small to tell the fitted rule from {shown_as}, so label more calls: "
                f"the rule {_feels(fitted, held_out[name])}."
            )
    rival = held_out[baseline or "timer"]
    cut, waiting = "being cut off", "waiting"
    cuts_less = (fitted["split_rate"] or 0) < (rival["split_rate"] or 0)
    worse, lesser = (cut, waiting) if cuts_less else (waiting, cut)
    # Cutting in less is a trade if the rule looks slower, even where the set is too small to be sure.
    free = (cuts_less or verdicts[baseline or "timer"] == "better") and not _is_slower(fitted, rival)
    trade = "" if free else f" if {worse} is worse for your callers than {lesser}"
    return f"Choose the fitted rule over {baseline or _timer(fit)}{trade}: it {_feels(fitted, rival)}."


def _is_slower(one: Figures, other: Figures) -> bool:
    return (one["response_s"]["mean"] or 0) - (other["response_s"]["mean"] or 0) >= JITTER_S


def _feels(figures: Figures, rival: Figures | None = None) -> str:
    def figure(key: str) -> str:
        ours, theirs = (METRICS[key].shown(METRICS[key].of(each or {})) for each in (figures, rival))
        return f"{ours} (against {theirs})" if rival else ours

    return f"cuts the caller off in {figure(SPLITS)} of pauses, with a mean wait of {figure(WAIT)}"


def _rule(rule: Rule) -> Table:
    """A few of the points, among those whose thresholds don't round to always or never."""
    points = [point for point, each in rule.thresholds.items() if min(each) < 0.995 and each[0] > 0.005]
    points = points or [point for point, each in rule.thresholds.items() if each[0] <= 1][-1:]
    rows = [
        [f"{point:g} s", *(shown(value if value <= 1 else None) for value in rule.thresholds[point])]
        for point in points[:: len(points) // (_MOST_THRESHOLDS + 1) + 1]
    ]
    rows.append([f"{rule.backstop_s:g} s", "any", "-"])
    note = f"While speech may be starting, it waits up to {rule.hold_s:g} s longer."
    headings = ["After a\nsilence of", "Score that\nends the turn", "Score that\ncalls the LLM"]
    table = Table("Fitted rule", headings, rows, [note] if rule.hold_s else [])
    return table if min(rule.eager_or_never) <= 1 else table.only([0, 1])


def _held_out(fit: Fit, width: int) -> Document:
    on, names = fit["held_out_on"], {"timer": "best timer", "fitted": "fitted rule"}
    title = (
        f"Held out: {set_name(on['scenarios'], on['synthetic'])}"
        if on["scenarios"]
        else f"Held out: {on['folds']}-fold cross-validation over {on['groups']} conversations"
    )
    runs = [
        cast(Summary, {**figures, "name": names.get(name, name), "broken": None})
        for name, figures in fit["held_out"].items()
    ]
    notes = [
        "The replay as predicted with free compute. Ranges are 95% intervals.",
        f"On the calls that it was fitted on, which flatter it, the rule {_feels(fit['in_sample'])}.",
    ]
    tables = side_by_side(runs, {"": _ROWS}, width)
    return ["", Line(title, "title"), *tables, *(Line(note, "note") for note in notes)]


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


def export_report(exported: "Exported") -> Document:
    from harness.training.export import LEAST_SLOPE  # here, so that `fit` does not wait for onnx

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
