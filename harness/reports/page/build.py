"""Puts the page together: words, tables, charts, silences and scripts, in one file."""

import base64
import gzip
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plotly.offline import get_plotlyjs

from harness.base.progress import Progress, no_progress
from harness.comparing.comparison import MOST_SLICES, Compared, Slice, compare_runs
from harness.comparing.verdict import SPLITS, WAIT
from harness.options import By
from harness.reports.compare import (
    HOW_TO_READ,
    change_range,
    condition_tables,
    pair_notes,
    slice_cautions,
    worth_showing,
)
from harness.reports.explain import RESULTS
from harness.reports.heading import (
    analyzer_key,
    describe_analyzer,
    describe_runs,
    platform_notes,
    timing_warnings,
)
from harness.reports.page import charts, render
from harness.reports.page.audio import MAX_CLIPS, encode_clips
from harness.reports.page.silences import Contrast, contrasts, listing, worth_hearing
from harness.reports.runs import COSTS, OUTCOMES, intervals_note, metric_cell, shown_rows, side_by_side
from harness.reports.tables import Cell, Table
from harness.reports.verdict import advise, cautions, figure, how_many_more
from harness.scoring.metrics import METRICS
from harness.scoring.predict import TimerPoint, timer_curve
from harness.store.read import Run
from harness.store.summary import headline
from scenarios.silence import Silence

_SIGNATURE = b'<meta name="generator" content="turn-replay'
# So many columns of figures fit a sheet of paper.
_SIDE_BY_SIDE = 6


class Card(NamedTuple):
    """A run against its baseline. By verdict, `changes` has two figures and their difference."""

    run: Compared
    changes: dict[str, list[tuple[str, str]]]
    timer: TimerPoint | None
    contrasts: list[Contrast]
    notes: list[str]


def build_page(
    runs: Sequence[Run],
    recordings: dict[str, Silence],
    progress: Progress = no_progress,
    *,
    has_baseline: bool = True,
) -> str:
    """`runs` come from `load_runs`. Audio is embedded for silences that are in `recordings`."""
    tags = sorted({tag for outcome in runs[0].outcomes for tag in outcome.tags})
    by: list[By] = ["tag"] if 0 < len(tags) <= MOST_SLICES else []
    compared = compare_runs(runs, by, has_baseline=has_baseline, sliced=(SPLITS, WAIT))
    blocks = [run.blocks() for run in runs]
    timers = [
        timer_curve(its, run.record.settings, run.llm_latency) for run, its in zip(runs, blocks, strict=True)
    ]
    cards = list(_cards(runs, compared, timers))
    found = [contrast for card in cards for contrast in card.contrasts]
    listed = listing(runs, blocks, found)
    ids = [runs[0].outcomes[position].id for position in worth_hearing(listed["worstFirst"], found)]
    clips = encode_clips(list(recordings.values()), ids, runs, progress) if recordings else {}
    advised = advise(compared)
    verdicts = [advice.verdict for advice in advised]
    figures = charts.every_chart(runs, compared, [each["runs"] for each in verdicts], blocks, timers)
    [table] = side_by_side(compared, {"": OUTCOMES, "Cost, in real time": COSTS}, math.inf)
    return render(
        "page.html",
        plotly=get_plotlyjs(),
        colours={run.name: charts.colour_of(position) for position, run in enumerate(runs)},
        runs=compared,
        advised=advised,
        groups=[", ".join(each["runs"]) if runs[0].side else each["condition"] for each in verdicts],
        chosen=next((card for card in cards if card.run["name"] == verdicts[0]["choice"]), None),
        facts=list(describe_runs(compared)),
        cautions=cautions(compared),
        warnings=[*platform_notes(compared), *(each for run in compared for each in timing_warnings(run))],
        cards=cards,
        how_to_read=HOW_TO_READ,
        intervals=intervals_note(compared[0]),
        has_timers=any(timers),
        describe_analyzer=describe_analyzer,
        key=list(analyzer_key(compared)),
        terms=_terms(compared),
        tables=list(_in_parts(replace(table, headings=["", *(run.name for run in runs)]))),
        conditions=list(condition_tables(compared)),
        tags=tags,
        by_tag=list(_by_tag([run for run in compared if not run["broken"]])),
        tag_cautions=list(slice_cautions(compared)),
        machines=dict.fromkeys(run.record.machine["cpu"] for run in runs),
        costs=charts.COSTS,
        figures=figures,
        listing=base64.b64encode(gzip.compress(json.dumps(listed).encode(), 6, mtime=0)).decode(),
        clips=list(clips.items()),
        max_clips=MAX_CLIPS,
        total=len(ids),
    )


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)


def _terms(runs: Sequence[Compared]) -> dict[str, str]:
    labels = {row.meaning: row.label.strip() for row in shown_rows([*OUTCOMES, *COSTS], runs)}
    results = {f"Result: {result}": meaning for result, meaning in RESULTS.items()}
    return {label: meaning for meaning, label in labels.items()} | results


def _in_parts(table: Table) -> Iterator[Table]:
    """Of even size."""
    columns = range(1, len(table.headings))
    size = math.ceil(len(columns) / math.ceil(len(columns) / _SIDE_BY_SIDE))
    for first in range(0, len(columns), size):
        yield replace(table.only([0, *columns[first : first + size]]), title="" if first else table.title)


def _by_tag(runs: Sequence[Compared]) -> Iterator[Table]:
    for key in (SPLITS, WAIT):
        rows: list[list[str | Cell]] = []
        for tag in runs[0]["slices"].get("tag", ()) if runs else ():
            parts = [run["slices"]["tag"][tag] for run in runs]
            if any(METRICS[key].of(part) is not None for part in parts):
                rows.append([tag, *(_tag_cell(part, key) for part in parts)])
        if rows:
            yield from _in_parts(Table(METRICS[key].label, ["", *(run["name"] for run in runs)], rows))


def _tag_cell(part: Slice, key: str) -> Cell:
    cell, found = metric_cell(part, key), part["differences"].get(key)
    verdict = f", {found['verdict']}" if found and found["verdict"] != "noise" else ""
    return replace(cell, range=cell.range + verdict)


def _cards(
    runs: Sequence[Run], compared: Sequence[Compared], timers: Sequence[list[TimerPoint]]
) -> Iterator[Card]:
    positions = {run.name: position for position, run in enumerate(runs)}
    for run, figures, curve in zip(runs, compared, timers, strict=True):
        baseline = positions[figures["baseline"] or run.name]
        # What another condition does is a table of its own.
        if not figures["differences"] or not (run.partner or runs[baseline].situation == run.situation):
            continue
        changes: dict[str, list[tuple[str, str]]] = {}
        for metric, difference in worth_showing(compared[baseline], figures):
            before, after = figure(compared[baseline], metric.key), figure(figures, metric.key)
            change = change_range(metric, difference) or "too few silences to tell"
            if more := difference.get("conversations_needed"):
                change += f"; {how_many_more(more)} more conversations would settle it"
            changes.setdefault(difference["verdict"], []).append(
                (f"{metric.label} {before} → {after}", change)
            )
        as_safe = (point for point in curve if point.split_rate <= (headline(figures, SPLITS) or 0))
        timer = None if figures["settings"]["analyzer"]["kind"] == "timer" else next(as_safe, None)
        yield Card(figures, changes, timer, contrasts(runs[baseline], run), list(pair_notes(figures)))
