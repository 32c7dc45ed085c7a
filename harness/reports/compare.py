"""How runs differ: from their baselines, from one condition to another, and slice by slice."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence

from harness.comparing.comparison import Compared
from harness.comparing.differences import JITTER_S, Difference
from harness.comparing.limits import leaves_of
from harness.comparing.verdict import SPLITS, WAIT
from harness.options import By
from harness.reports.runs import cost_report, metric_cell, outcomes_report
from harness.reports.tables import DASH, Cell, Document, Line, Table, counted, listed, visible
from harness.reports.verdict import figure, how_many_more, verdict_report
from harness.scoring.metrics import METRICS, Metric
from scenarios.cells import protect

HOW_TO_READ = (
    "Changes are in percentage points and seconds, each with its 95% interval, from the same silences on "
    f"both sides. A change is noise if its interval holds 0, or if it is under {JITTER_S:g} s: these "
    "silences can't tell, which is not to say that there is none."
)
_CHANGE = ("Change", "95% interval", "Verdict")
_NAMING = ("name", "baseline", "scenarios", "model", "clock", "llm_latency")
_LEFT_OUT = ("settings", "slices", "clock_check")


def compare_report(runs: Sequence[Compared], width: int) -> Document:
    named = {run["name"]: run for run in runs}
    against = [
        _against(named[run["baseline"]], run) for run in runs if run["baseline"] and run["differences"]
    ]
    return [*outcomes_report(runs, width), *closing_report(runs, width, against)]


def closing_report(runs: Sequence[Compared], width: int, against: Sequence[Table] = ()) -> Document:
    """All that follows the outcomes, down to what to choose."""
    changes = [*against, *condition_tables(runs), *_slice_tables(runs)]
    has_changes = any(table.rows and "Change" in table.headings for table in changes)
    note: Document = ["", Line(HOW_TO_READ, "note")] if has_changes else []
    in_sample = [Line(each, "caution") for each in slice_cautions(runs)]
    return [*cost_report(runs, width), *changes, *in_sample, *note, *verdict_report(runs)]


def change_range(metric: Metric, difference: Difference) -> str:
    """Empty if the silences are too few for one."""
    ends = (difference["low"], difference["high"])
    return " to ".join(metric.shown_change(end) for end in ends if end is not None)


def worth_showing(baseline: Compared, run: Compared) -> Iterator[tuple[Metric, Difference]]:
    """The differences in guarded metrics, less faults that neither run has. None if no silence changed."""
    for key, difference in run["differences"].items() if run["changed_silences"] else ():
        metric = METRICS[key]
        if metric.guarded and (metric.of(run) or metric.of(baseline) or key == SPLITS):
            yield metric, difference


def pair_notes(run: Compared) -> Iterator[str]:
    """What sets a run apart from an earlier one of its name."""
    if (changed := run["changed_silences"]) is not None:
        yield f"{changed} of {counted(run['n_complete'] + run['n_incomplete'], 'silence')} ended differently."
    if versions := [
        f"{name} {before} to {after}" for name, (before, after) in run["software_changes"].items()
    ]:
        yield f"Versions that differ: {', '.join(versions)}."


def slice_cautions(runs: Sequence[Compared]) -> Iterator[str]:
    if fitted := [run["name"] for run in runs if run["slices"] and run["fitted_here"]]:
        yield f"Slices are not held out, so they flatter what was fitted on these calls: {listed(fitted)}."


def condition_tables(runs: Sequence[Compared]) -> Iterator[Table]:
    """What a condition does to each analyzer: every run against its own in the first condition."""
    named = {run["name"]: run for run in runs}
    effects = [(run, effect) for run in runs if (effect := run["condition_effect"])]
    for key in (SPLITS, WAIT):
        rows = [
            [
                run["name"],
                figure(named[effect["against"]], key),
                figure(run, key),
                *_change(key, effect["differences"]),
            ]
            for run, effect in effects
            if key in effect["differences"]
        ]
        if rows:
            title = f"What a condition does to each analyzer: {METRICS[key].label.lower()}"
            note = "From is the same analyzer in the first condition."
            yield Table(title, ("", "From", "To", *_CHANGE), rows, [note] if key == WAIT else [])


def _against(baseline: Compared, run: Compared) -> Table:
    rows = [
        [metric.label, *_change(metric.key, run["differences"]), _to_settle(found)]
        for metric, found in worth_showing(baseline, run)
    ]
    headings = ["", *_CHANGE, "Conversations\nto settle it"]
    table = Table(f"{run['name']} against {baseline['name']}", headings, rows, list(pair_notes(run)))
    return table if any(row[-1] for row in rows) else table.only(range(len(headings) - 1))


def _slice_tables(runs: Sequence[Compared]) -> Iterator[Table]:
    for kind, parts in runs[0]["slices"].items():
        by = kind.replace("-", " ")
        if not runs[1:]:
            cells: list[list[str | Cell]] = [
                [name, metric_cell(part, SPLITS), metric_cell(part, WAIT)] for name, part in parts.items()
            ]
            yield Table(f"By {by}", ("", METRICS[SPLITS].label, METRICS[WAIT].label), cells)
            continue
        names = dict.fromkeys(name for run in runs for name in run["slices"][kind])
        for key in (SPLITS, WAIT):
            if rows := [row for name in names for row in _slice_rows(runs, kind, name, key)]:
                table = Table(f"{METRICS[key].label}, by {by}", ("", "Figure", *_CHANGE), rows)
                yield table if any(row[2:] for row in rows) else table.only((0, 1))


def _slice_rows(runs: Sequence[Compared], kind: By, name: str, key: str) -> Iterator[list[str]]:
    metric = METRICS[key]
    parts = {run["name"]: run["slices"][kind][name] for run in runs if name in run["slices"][kind]}
    if any(metric.of(part) is not None for part in parts.values()):
        first = next(iter(parts.values()))
        count, noun = (first["n_incomplete"], "pause") if key == SPLITS else (first["n_complete"], "turn end")
        yield [f"{name} ({counted(count, noun)})"]
        for run, part in parts.items():
            yield [f"  {run}", metric.shown(metric.of(part)), *_change(key, part["differences"])]


def _change(key: str, differences: Mapping[str, Difference]) -> list[str]:
    if (found := differences.get(key)) is None:
        return []
    interval = change_range(METRICS[key], found)
    return [
        METRICS[key].shown_change(found["value"]),
        interval or DASH,
        found["verdict"] if interval else "too few",
    ]


def _to_settle(difference: Difference) -> str:
    return f"{how_many_more(more)} more" if (more := difference.get("conversations_needed")) else ""


def compare_csv(runs: Sequence[Compared]) -> str:
    """A row for each run and each of its slices, with the JSON's paths as columns."""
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
