"""The page's charts, as Plotly figures."""

import colorsys
import html
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from harness.base.events import Block, Event, Score
from harness.comparing.verdict import SPLITS, WAIT
from harness.reports.explain import own_scores
from harness.scoring.metrics import METRICS, Metric
from harness.scoring.predict import TimerPoint
from harness.store.read import Run
from harness.store.summary import Summary, headline

# The baseline's grey, then colours that stay apart for colour-blind readers, on white and on black.
_COLOURS = ("#788193", "#c98a00", "#009e73", "#c163a9", "#2f7de1", "#d55e00", "#3aa8c8", "#96703a")
_SYMBOLS = ("square", "triangle-up", "diamond", "hexagon", "circle", "star", "cross")
_LABELLED_TIMERS_S = (0.2, 0.5, 1.0, 1.5, 2.0, 3.0)
_GREY, _CLEAR = _COLOURS[0], "rgba(0,0,0,0)"
_MOST_TICKS = 4
_GOLDEN_TURN = 0.381966
COSTS = ("core_share", "rss_added_mb", "frame_ms_p99", "generation_rate")


def colour_of(position: int) -> str:
    """Each run's own, however many there are."""
    if position < len(_COLOURS):
        return _COLOURS[position]
    parts = colorsys.hls_to_rgb(position * _GOLDEN_TURN % 1, 0.42 + position % 2 * 0.14, 0.6)
    return "#" + bytes(round(part * 255) for part in parts).hex()


def every_chart(
    runs: Sequence[Run],
    compared: Sequence[Summary],
    groups: Sequence[list[str]],
    blocks: Sequence[list[Block]],
    timers: Sequence[list[TimerPoint]],
) -> dict[str, object]:
    """By name. Each of the `groups` of rivals has its own. A chart with nothing to show is left out."""
    figures = {key: _cost(compared, METRICS[key]) for key in COSTS}
    for number, names in enumerate(groups):
        rivals = [at for at, run in enumerate(runs) if run.name in names]
        judged = {at: compared[at] for at in rivals if not compared[at]["broken"]}
        figures[f"trade-off-{number}"] = _trade_off(judged, next((timers[at] for at in judged), []))
        figures[f"responses-{number}"] = _response_times({at: runs[at] for at in rivals})
    figures |= {f"scores-{at}": scores_by_silence(run, blocks[at]) for at, run in enumerate(runs)}
    return {name: figure.to_dict() for name, figure in figures.items() if figure is not None}


def _trade_off(runs: Mapping[int, Summary], timers: Sequence[TimerPoint]) -> go.Figure | None:
    runs = {at: run for at, run in runs.items() if None not in (headline(run, SPLITS), headline(run, WAIT))}
    if not runs:
        return None
    figure = _figure(METRICS[SPLITS].label, f"{METRICS[WAIT].label}, s", len(runs))
    figure.add_scatter(
        name="plain timers",
        x=[point.split_rate for point in timers],
        y=[point.response_s for point in timers],
        text=[f"{point.seconds:g} s" if point.seconds in _LABELLED_TIMERS_S else "" for point in timers],
        customdata=[point.seconds for point in timers],
        mode="lines+text",
        textposition="top right",
        textfont_size=11,
        line={"color": _GREY, "dash": "dot"},
        hovertemplate="A %{customdata} s timer: %{x:.0%} split, %{y:.2f} s<extra></extra>",
        legendrank=2000,
        cliponaxis=False,
    )
    for position, run in runs.items():
        splits, response, colour = headline(run, SPLITS), headline(run, WAIT), colour_of(position)
        held_out = (splits, response) != (METRICS[SPLITS].of(run), METRICS[WAIT].of(run))
        figure.add_scatter(
            name=_literal(run["name"]) + " (held out)" * held_out,
            x=[splits],
            y=[response],
            mode="markers",
            marker={"color": colour, "size": 13, "symbol": _SYMBOLS[position % len(_SYMBOLS)]},
            error_x=None if held_out else _error_bar(METRICS[SPLITS], run, colour),
            error_y=None if held_out else _error_bar(METRICS[WAIT], run, colour),
            hovertemplate="%{x:.0%} split, %{y:.2f} s",
            cliponaxis=False,
        )
    return figure.update_xaxes(tickformat=".0%", rangemode="tozero").update_layout(margin_r=36)


def _response_times(runs: Mapping[int, Run]) -> go.Figure | None:
    """A run that leaves turn ends unanswered never reaches the top."""
    figure = _figure("Seconds after the end of speech", "Turn ends answered", len(runs))
    for position, run in runs.items():
        waits = [outcome.wait_s for outcome in run.outcomes if outcome.is_turn_end]
        times, counts = np.unique([round(wait, 2) for wait in waits if wait is not None], return_counts=True)
        if not len(times):
            continue
        figure.add_scatter(
            name=_literal(run.name),
            x=[times[0].item(), *times.tolist()],
            y=[0, *(counts.cumsum() / len(waits)).round(4).tolist()],
            mode="lines",
            line={"color": colour_of(position), "shape": "hv", "width": 2},
            hovertemplate="%{y:.0%} within %{x:.2f} s",
        )
    figure.update_xaxes(rangemode="tozero").update_yaxes(tickformat=".0%", range=[0, 1.03])
    return figure if figure.data else None


def scores_by_silence(run: Run, blocks: Sequence[Block]) -> go.Figure | None:
    """None for an analyzer that gives no scores."""
    scores: dict[tuple[bool, float], list[float]] = defaultdict(list)
    thresholds: dict[str, dict[float, float]] = {"commit from": {}, "eager from": {}}
    for outcome, (_, log) in zip(run.outcomes, blocks, strict=True):
        for score in own_scores(outcome, log):
            tau = score.get("tau") or _silence_before(score, log)
            scores[outcome.is_turn_end, tau].append(score["p"])
            for name, value in (
                ("commit from", score["threshold"]),
                ("eager from", score.get("eager_threshold")),
            ):
                if value is not None and value <= 1:
                    thresholds[name][tau] = round(value, 3)
    if not scores:
        return None

    figure = _figure("Silence so far, by the VAD", "Score")
    for name, is_end, colour in (("turn ends", True, _COLOURS[4]), ("pauses", False, _COLOURS[5])):
        taus = sorted(tau for label, tau in scores if label == is_end)
        spreads = [np.percentile(scores[is_end, tau], [5, 25, 50, 75, 95]).round(3).tolist() for tau in taus]
        parts = zip(
            ("lowerfence", "q1", "median", "q3", "upperfence"), zip(*spreads, strict=True), strict=False
        )
        figure.add_box(
            name=name, x=[str(tau) for tau in taus], marker_color=colour, line_width=1.5, **dict(parts)
        )
    for (name, values), symbol in zip(thresholds.items(), ("diamond", "circle-open"), strict=True):
        if values:
            marker = {"symbol": symbol, "size": 10, "color": _GREY}
            figure.add_scatter(
                name=name, x=list(map(str, values)), y=list(values.values()), mode="markers", marker=marker
            )
    taus = sorted({tau for _, tau in scores})
    counts = [
        f"{tau:g} s<br>{len(scores[True, tau])} ends<br>{len(scores[False, tau])} pauses" for tau in taus
    ]
    order, every = list(map(str, taus)), math.ceil(len(taus) / _MOST_TICKS)
    figure.update_xaxes(
        type="category",
        categoryarray=order,
        tickvals=order[::every],
        ticktext=counts[::every],
        tickangle=0,
        showgrid=False,
    )
    return figure.update_yaxes(range=[-0.04, 1.06]).update_layout(boxmode="group", height=480)


def _cost(runs: Sequence[Summary], metric: Metric) -> go.Figure | None:
    """None where no run measured it."""
    values = [metric.of(run) for run in runs]
    if all(value is None for value in values):
        return None
    figure = _figure(metric.label, "")
    figure.add_bar(
        x=values,
        y=list(range(len(runs))),
        text=["" if value is None else metric.shown(value) for value in values],
        orientation="h",
        marker_color=[colour_of(position) for position in range(len(runs))],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    names = [f"{_literal(run['name'])}\N{NO-BREAK SPACE}" for run in runs]
    figure.update_yaxes(tickvals=list(range(len(runs))), ticktext=names, autorange="reversed", showgrid=False)
    figure.update_xaxes(showticklabels=False, showgrid=False, side="top")
    return figure.update_layout(height=40 + 20 * len(runs), showlegend=False, margin={"r": 60, "b": 4})


def _silence_before(score: Score, log: list[Event]) -> float:
    """For an analyzer that doesn't say: the time since the VAD's end of speech, rounded down to 0.1 s."""
    stops = [event for event in log if event["event"] == "vad_stop" and event["at"] <= score["at"]]
    began = stops[-1]["at"] - stops[-1]["stop_secs"] if stops else 0
    return math.floor(round((score["at"] - began) * 10, 2)) / 10


def _literal(name: str) -> str:
    """Plotly reads tags in labels."""
    return html.escape(name, quote=False)


def _error_bar(metric: Metric, run: Summary, colour: str) -> dict[str, object]:
    value = metric.of(run) or 0
    low, high = metric.interval(run) or (value, value)
    return {
        "array": [high - value],
        "arrayminus": [value - low],
        "color": f"rgba{(*bytes.fromhex(colour[1:]), 0.35)}",
        "width": 0,
    }


def _figure(x_title: str, y_title: str, legend_entries: int = 0) -> go.Figure:
    axis = {"zeroline": False, "automargin": True, "fixedrange": True}
    return go.Figure(
        layout={
            "template": "none",
            "paper_bgcolor": _CLEAR,
            "plot_bgcolor": _CLEAR,
            "height": 340 + 14 * legend_entries,
            "font": {"family": "system-ui, sans-serif", "size": 13},
            "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
            "xaxis": axis | {"title": {"text": x_title, "standoff": 8, "font_size": 13}},
            "yaxis": axis | {"title": {"text": y_title, "standoff": 8, "font_size": 13}},
            "showlegend": True,
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font_size": 12},
            "hoverlabel": {"namelength": -1},
        }
    )
