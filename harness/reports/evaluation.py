"""What `eval` prints."""

from collections.abc import Iterator
from typing import Literal

from harness.evaluating.clips import Classified, ClassifierFigures, ClipBenchmark
from harness.evaluating.evaluate import CUTOFF_BUDGETS, LATENCY_BUDGETS_S, PAUSE_LENGTHS, Evaluation
from harness.reports.tables import Document, Line, Table, counted, label_counts, set_name, share, shown

_POLICIES: dict[Literal["model", "frozen", "silence"], str] = {
    "model": "model, asked at each point",
    "frozen": "frozen, asked once",
    "silence": "silence alone",
}


def eval_report(found: Evaluation) -> Document:
    return [
        f"Set: {set_name(found['scenarios'], found['synthetic'])}, {label_counts(found)}",
        f"Model: {found['model']}. Clock: none (offline; no VAD, no compute time)",
        _auc(found),
        _commit_rules(found),
        _responses(found),
        _operating_points(found),
        *_precision_change(found),
    ]


def _auc(found: Evaluation) -> Table:
    columns = found["auc"].values()
    names = [name for name in found["auc"]["0"] if name != "n_incomplete"]
    rows = [[name, *(shown(column[name], "{:.3f}") for column in columns)] for name in names]
    rows.append(["pauses", *(str(column["n_incomplete"]) for column in columns)])
    note = f"All {found['n_complete']} turn ends against the pauses that last longer than that."
    return Table("AUC", ["Silence, s", *found["auc"]], rows, [note])


def _commit_rules(found: Evaluation) -> Table:
    rules = found["rules"]
    counts = next(iter(rules.values()))["counts"]
    rows = [
        [
            name,
            share(rule["recall"]),
            share(rule["far"]),
            *map(share, rule["far_by_pause"].values()),
            share(rule["split_rate"]),
            *(shown(rule["commit_s"][part]) for part in ("mean", "p50", "p90")),
        ]
        for name, rule in rules.items()
        # An eager table leaves its commit rule's figures as they are.
        if "+" not in name or name.partition("+")[0] not in rules
    ]
    headings = [
        "",
        f"Recall\nof {found['n_complete']}",
        f"FAR\nof {found['n_queried']}",
        *(f"{length} s\nof {counts[length][1]}" for length in PAUSE_LENGTHS),
        f"Splits\nof {found['n_queried']}",
        *(f"{part}\ns" for part in ("Mean", "p50", "p90")),
    ]
    return Table(
        "Commit rules",
        headings,
        rows,
        [
            "FAR: pauses over 0.2 s that the model commits in, overall and by their length.",
            "Splits add the backstop. Latency is over turn ends; a miss costs the backstop.",
        ],
    )


def _responses(found: Evaluation) -> Table:
    rows = [
        [
            name,
            share(rule["generation_rate"]),
            share(rule["talk_over_rate"]),
            *(shown(rule["response_s"][part]) for part in ("mean", "p50", "p90")),
        ]
        for name, rule in found["rules"].items()
    ]
    pauses = f"of {found['n_queried']}"
    headings = ["", f"LLM calls\n{pauses}", f"Talk-over\n{pauses}", "Mean\ns", "p50\ns", "p90\ns"]
    return Table(f"Response, with an LLM that takes {found['llm_latency']:g} s", headings, rows)


def _operating_points(found: Evaluation) -> Table:
    bench = found["eot_bench"]
    headings = [
        "",
        *(f"Cut-offs\nat {seconds:g} s" for seconds in LATENCY_BUDGETS_S),
        *(f"Latency, s\nat {rate:.0%}" for rate in CUTOFF_BUDGETS),
    ]
    rows = [
        [
            label,
            *map(share, bench[name]["cutoff_rate_at_latency"].values()),
            *map(shown, bench[name]["latency_s_at_cutoff"].values()),
        ]
        for name, label in _POLICIES.items()
    ]
    pauses = counted(bench["n_incomplete"], "pause")
    note = f"Over {pauses} of 0.2 to 5 s. Tuned on these same silences, so optimistic."
    return Table("eot-bench's operating points", headings, rows, [note])


def _precision_change(found: Evaluation) -> Iterator[Table]:
    if change := found["precision_change"]:
        windows, silences = change["n_windows"], found["n_complete"] + found["n_incomplete"]
        rows = [
            ["Mean score change", f"{change['mean_score_change']:.4f}"],
            ["Largest score change", f"{change['max_score_change']:.4f}"],
            ["Windows flipped at 0.5", f"{change['flipped_at_half']}/{windows}"],
            ["Silences decided differently"],
            *([f" {name}", f"{count}/{silences}"] for name, count in change["silences_changed"].items()),
        ]
        yield Table("Against the model's default encoder", ["", found["model"]], rows)


_TITLES = {"frozen": "Frozen classifier", "model": "Model"}
_HEADINGS = ["", "Clips", "Accuracy", "Precision", "Recall", "F1", "FPR", "FNR"]


def clips_report(found: ClipBenchmark) -> Document:
    return [
        f"Clips: {found['clips']}, {found['n_clips']} of them",
        f"Model: {found['model']}",
        *(_classifier(_TITLES[name], report) for name, report in found["classifiers"].items()),
        Line("Complete is the positive class. FPR and FNR are shares of all clips.", "note"),
    ]


def _classifier(title: str, report: ClassifierFigures) -> Table:
    rows = [_row("all", report)]
    for field, slices in (("language", report["by_language"]), ("source", report["by_source"])):
        rows += [[f"by {field}"], *(_row(f" {name}", each) for name, each in slices.items())]
    took = "Inference: {mean:.1f} ms a clip on one thread; median {p50:.1f}.".format(**report["inference_ms"])
    return Table(title, _HEADINGS, rows, [took])


def _row(name: str, figures: Classified) -> list[str]:
    return [
        name,
        str(figures["n"]),
        share(figures["accuracy"]),
        *(shown(figures[figure], "{:.3f}") for figure in ("precision", "recall", "f1")),
        *(share(figures[figure]) for figure in ("fpr", "fnr")),
    ]
