"""Puts the page together: words, table, charts, silences and scripts, in one file."""

import base64
import gzip
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from harness.base.events import PEAK_STEP_S, Event
from harness.base.outputs import check_writable
from harness.base.progress import Progress, no_progress
from harness.comparing.differences import differences
from harness.errors import BadInput
from harness.reports.page import charts
from harness.reports.page.assets import render
from harness.reports.page.audio import MAX_CLIPS, encode_clips, hearing_of
from harness.reports.page.silences import contrasts, describe_silence, worst_first, worth_hearing
from harness.reports.page.timer_curve import TimerPoint, timer_curve
from harness.reports.page.verdict import Challenger, extremes, has_both_labels, headline, strongest
from harness.reports.runs import SECTIONS, describe_runs, side_by_side, timing_warnings
from harness.store.read import Run
from harness.store.summary import Summary, summarise
from scenarios.silence import Silence

_COSTS = {
    "core_share": ("Share of one core", "{:.1%}"),
    "rss_added_mb": ("Memory added", "{:.0f} MB"),
    "frame_ms_p99": ("Time on a frame, p99", "{:.2f} ms"),
    "generation_rate": ("Pauses that cost an LLM call", "{:.0%}"),
}


def build_page(runs: Sequence[Run], recordings: dict[str, Silence], progress: Progress = no_progress) -> str:
    """`runs` come from `load_runs`. Audio is embedded for silences that are in `recordings`."""
    baseline = runs[0]
    summaries = [summarise(run) for run in runs]
    logs = [_logs_in_order(run) for run in runs]
    timers = timer_curve(baseline, logs[0])
    challengers = [
        Challenger(
            summaries[at],
            summaries[0],
            differences(baseline, run),
            contrasts(baseline, run, str(at)),
            timer_curve(run, logs[at]),
        )
        for at, run in enumerate(runs[1:], 1)
    ]
    listing = _listing(runs, logs)
    found = [contrast for challenger in challengers for contrast in challenger.contrasts]
    listing["views"] |= {contrast.key: contrast.positions for contrast in found}
    ids = [baseline.outcomes[position].id for position in worth_hearing(listing["worstFirst"], found)]
    hearings = list(dict.fromkeys(map(hearing_of, runs)))
    clips = encode_clips([recordings[id] for id in ids], hearings, progress) if recordings else {}
    figures = _figures(runs, summaries, logs, timers)

    return render(
        "page.html",
        plotly=get_plotlyjs(),
        colour_of=charts.colour_of,
        runs=summaries,
        headline=headline(summaries[0], challengers),
        extremes=extremes(summaries),
        facts=list(describe_runs(summaries)),
        warnings=[warning for summary in summaries for warning in timing_warnings(summary)],
        challengers=challengers,
        timers=timers,
        strongest=strongest(challengers),
        describe_analyzer=describe_analyzer,
        table=side_by_side(summaries, SECTIONS, math.inf)[0],
        costs=_COSTS,
        machines=dict.fromkeys(run.record.machine["cpu"] for run in runs),
        figures=figures,
        scorers=[at for at in range(len(runs)) if f"scores-{at}" in figures],
        listing=base64.b64encode(gzip.compress(json.dumps(listing).encode(), 6, mtime=0)).decode(),
        clips=list(clips.items()),
        max_clips=MAX_CLIPS,
        total=len(ids),
    )


def _logs_in_order(run: Run) -> list[list[Event]]:
    logs = {log[0]["id"]: log for log in run.logs()}
    return [logs[outcome.id] for outcome in run.outcomes]


def _listing(runs: Sequence[Run], logs: list[list[list[Event]]]) -> dict[str, Any]:
    heard = [hearing_of(run) for run in runs]
    hearings = list(dict.fromkeys(heard))
    hearers = [heard.index(hearing) for hearing in hearings]
    outcomes = list(zip(*(run.outcomes for run in runs), strict=True))
    return {
        "peakStep": PEAK_STEP_S,
        "hearings": [condition for condition, *_ in hearings],
        "runs": [
            {"name": run.name, "colour": charts.colour_of(at), "hearing": hearings.index(heard[at])}
            for at, run in enumerate(runs)
        ],
        "silences": [
            describe_silence(*each, hearers) for each in zip(outcomes, zip(*logs, strict=True), strict=True)
        ],
        "worstFirst": worst_first(runs),
        "views": {
            label: [at for at, outcome in enumerate(runs[0].outcomes) if outcome.label == label]
            for label in ("complete", "incomplete")
        },
    }


def _figures(
    runs: Sequence[Run], summaries: list[Summary], logs: list[list[list[Event]]], timers: list[TimerPoint]
) -> dict[str, Any]:
    """By name. A chart with nothing to show is left out."""
    figures = {
        "trade-off": charts.trade_off(summaries, timers) if has_both_labels(summaries[0]) else None,
        "responses": charts.response_times(runs) if summaries[0]["n_complete"] else None,
        **{f"scores-{at}": charts.scores_by_silence(run, logs[at]) for at, run in enumerate(runs)},
        **{metric: charts.cost(summaries, metric, *shown) for metric, shown in _COSTS.items()},
    }
    return {name: figure.to_dict() for name, figure in figures.items() if figure is not None}


def describe_analyzer(analyzer: dict[str, Any]) -> str:
    """From a run's settings."""
    match analyzer:
        case {"kind": "smart-turn", "stop_secs": stop_secs}:
            return (
                "Pipecat's Smart Turn analyzer. It asks its model once, when the VAD stops, and if the "
                f"answer is no it waits {stop_secs:g} s more."
            )
        case {"kind": "timer", "seconds": seconds} | {"rule": {"points": [], "backstop_s": seconds}}:
            return f"No model: it ends the turn after {seconds:g} s of silence."
        case {"kind": "streaming", "rule": {"points": points, "backstop_s": backstop_s} as rule}:
            eager = " On a lower score it starts the reply early, and holds it until the turn ends."
            return (
                f"It asks its model at {_listed(points)} s of silence, and ends the turn on a high enough "
                f"score or else at {backstop_s:g} s.{eager if rule.get('eager') else ''}"
            )
    return f"Kind of analyzer: {analyzer['kind']}."


def _listed(values: Sequence[float]) -> str:
    *first, last = (f"{value:g}" for value in values)
    return f"{', '.join(first)} and {last}" if first else last


_SIGNATURE = b'<meta name="generator" content="turn-replay'


def check_destination(path: Path) -> None:
    """An earlier report may be replaced, and no other file."""
    if path.exists() and not _is_report(path):
        raise BadInput(f"{path} exists and is not a report; give --out another file name")
    check_writable(path)


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
