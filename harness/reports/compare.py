"""`replay compare`'s tables: the runs, how each differs from its baseline, and the slices."""

import csv
import io
from collections.abc import Iterator, Sequence

from harness.comparing.comparison import By, Compared
from harness.comparing.differences import JITTER_S, Difference
from harness.comparing.limits import leaves_of
from harness.comparing.verdict import SPLITS, WAIT
from harness.reports.runs import runs_table
from harness.reports.tables import (
    Document,
    Line,
    Table,
    counted,
    share,
    shown,
    visible,
)
from harness.scoring.intervals import LEAST_CONVERSATIONS
from harness.scoring.metrics import METRICS, Figures, Metric
from scenarios.cells import protect

_CHANGE = ("Change", "95% interval", "Verdict")
# Beyond this many runs, the tables of differences keep to the guarded metrics.
_MOST_IN_FULL = 5


def compare_table(runs: Sequence[Compared], width: int) -> Document:
    by_name = {run["name"]: run for run in runs}
    in_full = len(runs) <= _MOST_IN_FULL
    document = runs_table(runs, width)
    for run in runs:
        document += _against(by_name[run["baseline"]], run, in_full) if run["baseline"] else []
    document += _slice_tables(runs)
    if any(run["baseline"] for run in runs):
        document += ["", Line(_how_to_read(runs[0]["conversations"]), "note")]
    return document


def _against(baseline: Compared, run: Compared, in_full: bool) -> Document:
    found = {
        path: difference
        for path, difference in run["differences"].items()
        if METRICS[path].guarded or (in_full and not path.endswith(".p99"))
    }
    rows = [
        (path, _figure(baseline, path), _figure(run, path), *_change(path, difference))
        for path, difference in found.items()
    ]
    table = Table(f"{run['name']} against {baseline['name']}", ("Metric", "Baseline", "Run", *_CHANGE), rows)
    return [table, *_in_words(found)]


def _in_words(differences: dict[str, Difference]) -> Iterator[str]:
    openings = {
        "better": "Better",
        "worse": "Worse",
        "noise": "Within noise, so not shown to differ",
        "too few": "Too few silences to tell from noise",
    }
    for verdict, opening in openings.items():
        if paths := [path for path, difference in differences.items() if _verdict(difference) == verdict]:
            yield f"{opening}: {', '.join(paths)}."


def _slice_tables(runs: Sequence[Compared]) -> Iterator[Table]:
    for kind in runs[0]["slices"]:
        names = dict.fromkeys(name for run in runs for name in run["slices"][kind])
        for path in (SPLITS, WAIT):
            if rows := [row for name in names for row in _slice_rows(runs, kind, name, path)]:
                yield Table(f"{path} by {kind.replace('-', ' ')}", ("", "Figure", *_CHANGE), rows)


def _slice_rows(runs: Sequence[Compared], kind: By, name: str, path: str) -> Iterator[Sequence[str]]:
    parts = {run["name"]: run["slices"][kind][name] for run in runs if name in run["slices"][kind]}
    parts = {run: part for run, part in parts.items() if METRICS[path].of(part) is not None}
    if not parts:
        return
    first = next(iter(parts.values()))
    count, noun = (first["n_incomplete"], "pause") if path == SPLITS else (first["n_complete"], "turn end")
    yield [f"{name} ({counted(count, noun)})"]
    for run, part in parts.items():
        change = _change(path, part["differences"][path]) if path in part["differences"] else ()
        yield [f"  {run}", _figure(part, path), *change]


def _figure(run: Figures, path: str) -> str:
    return (share if METRICS[path].unit == "rate" else shown)(METRICS[path].of(run))


def change_range(metric: Metric, difference: Difference) -> str:
    ends = (difference["low"], difference["high"])
    return " to ".join(metric.shown_change(end) for end in ends if end is not None) or "-"


def _change(path: str, difference: Difference) -> tuple[str, str, str]:
    metric = METRICS[path]
    return metric.shown_change(difference["value"]), change_range(metric, difference), _verdict(difference)


def _verdict(difference: Difference) -> str:
    return "too few" if difference["low"] is None else difference["verdict"]


def _how_to_read(conversations: int) -> str:
    resampled = (
        f"resample the {conversations} conversations"
        if conversations >= LEAST_CONVERSATIONS
        else f"resample silences: with only {counted(conversations, 'conversation')}, "
        "they say nothing about others"
    )
    return (
        f"Changes are in percentage points and seconds. Intervals are paired, and {resampled}. "
        f"A change is noise if its interval holds 0, or if it is under {JITTER_S:g} s."
    )


_NAMING = ("name", "baseline", "scenarios", "model", "clock", "llm_latency")
_LEFT_OUT = ("settings", "slices", "clock_check")


def compare_csv(runs: Sequence[Compared]) -> str:
    rows = [{path: _cell(value) for path, value in leaves_of(row)} for run in runs for row in _rows(run)]
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(path for row in rows for path in row), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _rows(run: Compared) -> Iterator[dict[str, object]]:
    whole = dict(run)
    naming = {key: whole[key] for key in _NAMING} | {"condition": run["settings"]["condition"]}
    yield naming | {"by": None, "slice": None} | {key: whole[key] for key in whole if key not in _LEFT_OUT}
    for kind, parts in run["slices"].items():
        for name, figures in parts.items():
            yield {**naming, "by": kind, "slice": name, **figures}


def _cell(value: object) -> object:
    return protect(visible(value)) if isinstance(value, str) else value
