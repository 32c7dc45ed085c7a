"""Puts the page together: words, tables, charts, silences and scripts, in one file."""

import base64
import gzip
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from plotly.offline import get_plotlyjs

from harness.base.progress import Progress, no_progress
from harness.comparing.comparison import Compared, compare_runs
from harness.comparing.verdict import verdicts
from harness.reports.compare import change_range
from harness.reports.page import charts
from harness.reports.page.assets import render
from harness.reports.page.audio import MAX_CLIPS, encode_clips
from harness.reports.page.silences import Contrast, contrasts, listing, worth_hearing
from harness.reports.runs import SECTIONS, describe_analyzer, describe_runs, side_by_side, timing_warnings
from harness.reports.verdict import advice, figure
from harness.scoring.metrics import METRICS
from harness.scoring.predict import TimerPoint, timer_curve
from harness.store.read import Run
from scenarios.silence import Silence

_SIGNATURE = b'<meta name="generator" content="turn-replay'


class Card(NamedTuple):
    """A run against its baseline. By verdict, `changes` has two figures and their difference's range."""

    run: Compared
    changes: dict[str, list[tuple[str, str]]]
    timer: TimerPoint | None
    contrasts: list[Contrast]


def build_page(runs: Sequence[Run], recordings: dict[str, Silence], progress: Progress = no_progress) -> str:
    """`runs` come from `load_runs`. Audio is embedded for silences that are in `recordings`."""
    compared = compare_runs(runs)
    blocks = [run.blocks() for run in runs]
    timers = [
        timer_curve(its, run.record.settings, run.llm_latency) for run, its in zip(runs, blocks, strict=True)
    ]
    cards = list(_cards(runs, compared, timers))
    found = [contrast for card in cards for contrast in card.contrasts]
    listed = listing(runs, blocks, found)
    ids = [runs[0].outcomes[position].id for position in worth_hearing(listed["worstFirst"], found)]
    clips = encode_clips(list(recordings.values()), ids, runs, progress) if recordings else {}
    figures = charts.every_chart(runs, compared, blocks, timers)
    verdict = verdicts(compared)[0]
    return render(
        "page.html",
        plotly=get_plotlyjs(),
        colours={run.name: charts.colour_of(position) for position, run in enumerate(runs)},
        runs=compared,
        headline=advice(verdict, compared),
        chosen=next((card for card in cards if card.run["name"] == verdict["choice"]), None),
        facts=list(describe_runs(compared)),
        warnings=[warning for run in compared for warning in timing_warnings(run)],
        cards=cards,
        has_timers=bool(timers[0]),
        describe_analyzer=describe_analyzer,
        table=side_by_side(compared, SECTIONS, math.inf)[0],
        machines=dict.fromkeys(run.record.machine["cpu"] for run in runs),
        costs=charts.COSTS,
        figures=figures,
        scorers=[at for at in range(len(runs)) if f"scores-{at}" in figures],
        listing=base64.b64encode(gzip.compress(json.dumps(listed).encode(), 6, mtime=0)).decode(),
        clips=list(clips.items()),
        max_clips=MAX_CLIPS,
        total=len(ids),
    )


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)


def _cards(
    runs: Sequence[Run], compared: Sequence[Compared], timers: Sequence[list[TimerPoint]]
) -> Iterator[Card]:
    positions = {run.name: position for position, run in enumerate(runs)}
    for run, figures, curve in zip(runs, compared, timers, strict=True):
        if figures["baseline"] is None:
            continue
        baseline = positions[figures["baseline"]]
        changes: dict[str, list[tuple[str, str]]] = {}
        for key, difference in figures["differences"].items():
            if (metric := METRICS[key]).guarded:
                both = f"{metric.label} {figure(compared[baseline], key)} → {figure(figures, key)}"
                changes.setdefault(difference["verdict"], []).append((both, change_range(metric, difference)))
        as_safe = (point for point in curve if point.split_rate <= (figures["split_rate"] or 0))
        timer = None if figures["settings"]["analyzer"]["kind"] == "timer" else next(as_safe, None)
        yield Card(figures, changes, timer, contrasts(runs[baseline], run))
