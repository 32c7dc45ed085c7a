"""The comparison table: a column for each configuration, a row for each figure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from harness.base.settings import AnalyzerSettings
from harness.comparing.comparison import is_best_trade_off
from harness.reports.tables import (
    DASH,
    Cell,
    Document,
    Line,
    Table,
    label_counts,
    listed,
    set_name,
    share,
    shown,
)
from harness.running.replay import LATE_MS
from harness.scoring.metrics import METRICS, Figures, Metric, figure_at
from harness.scoring.outcomes import EndedBy
from harness.store.summary import Summary

_LABEL_WIDTH = 18


@dataclass(frozen=True)
class Row:
    """A row's label, and a run's figure with the interval to show under or beside it."""

    label: str
    cell: Callable[[Summary], Cell]
    # Left out when no run has anything to report.
    optional: bool = False
    # Left out unless a run used the agent pipeline.
    for_agents: bool = False


def label_of(metric: Metric) -> str:
    return f"{metric.label}, {metric.unit}" if metric.unit in ("s", "ms", "MB") else metric.label


def rate_cell(figures: Figures, key: str) -> Cell:
    metric = METRICS[key]
    if (interval := metric.interval(figures)) is None:
        return Cell(DASH)
    (count, total), (low, high) = figures["counts"][key], map(metric.shown, interval)
    return Cell(metric.shown(metric.of(figures)), f"{count}/{total}", f"{low.rstrip('%')}-{high}")


def _row(key: str, optional: bool = False, for_agents: bool = False) -> Row:
    metric = METRICS[key]

    def cell(run: Summary) -> Cell:
        if metric.unit == "rate":
            return rate_cell(run, key)
        ends = (metric.shown(max(0, end)) for end in metric.interval(run) or ())
        return Cell(metric.shown(metric.of(run)), range="-".join(ends))

    return Row(label_of(metric), cell, optional, for_agents)


def _endings(label: str, kind: str, *endings: EndedBy) -> Row:
    return Row(label, lambda run: Cell(str(sum(run["ended_by"][kind][each] for each in endings))), True)


SECTIONS = {
    "Pauses": [
        _row("split_rate"),
        _row("talk_over_rate"),
        replace(_row("talk_over_s.p50", for_agents=True), label="  lasts p50, s"),
        _row("generation_rate"),
        _endings("No turn open", "incomplete", "never_opened", "closed_early"),
    ],
    "Turn ends": [
        *map(_row, ("model_commit_rate", "commit_s.p50", "commit_s.p90")),
        *map(_row, ("response_s.p50", "response_s.p90", "response_s.mean")),
        _endings("Never opened", "complete", "never_opened"),
        _endings("Closed early", "complete", "closed_early"),
        _endings("Never ended", "complete", "never_ended"),
    ],
    "All LLM calls": [_row(f"llm_calls.{fate}", for_agents=True) for fate in ("started", "used", "wasted")],
    "Server": [_row("server_failures", optional=True)],
    "Cost, paced": [
        *map(_row, ("core_share", "rss_mb", "rss_added_mb", "frame_ms_p99")),
        *(_row(key, optional=True) for key in ("late_ms_p99", "stale_decisions")),
    ],
}


def side_by_side(runs: Sequence[Summary], sections: dict[str, list[Row]], width: float) -> list[Table]:
    """A column for each run. Those that don't fit the width continue in a further table."""
    rows = {title: [row for row in section if _is_shown(row, runs)] for title, section in sections.items()}
    cells = [row.cell(run) for section in rows.values() for row in section for run in runs]
    heading = min(12, max(cell_len(part) for run in runs for part in _heading(run).split()))
    stacked = max(heading, *(max(len(str(cell)), len(cell.range)) for cell in cells))
    room = width - _LABEL_WIDTH
    narrow = len(runs) * (max(len(f"{cell} {cell.range}") for cell in cells) + 2) > room
    at_once = max(1, int(room // (stacked + 1))) if narrow else len(runs)
    return [_table(runs[first : first + at_once], rows, narrow) for first in range(0, len(runs), at_once)]


def describe_runs(runs: Sequence[Summary]) -> Iterator[str]:
    """The set, the models and the clock, which every table names."""
    sets = (f"{set_name(run['scenarios'], run['synthetic'])}, {label_counts(run)}" for run in runs)
    yield f"Set: {'; '.join(dict.fromkeys(sets))}"
    if (conditions := dict.fromkeys(run["settings"]["condition"] for run in runs)).keys() != {"clean"}:
        yield f"Condition: {', '.join(conditions)}"
    yield f"Model: {_who_has(runs, lambda run: run['model']) or 'none'}"
    yield f"Clock: {_who_has(runs, _clock)}. LLM latency: {_who_has(runs, _llm_latency)}"
    if any(map(_is_agent, runs)):
        yield f"Pipeline: {'; '.join(dict.fromkeys(map(_pipeline, runs)))}"


def describe_analyzer(analyzer: AnalyzerSettings) -> str:
    match analyzer:
        case {"kind": "smart-turn", "stop_secs": stop_secs}:
            return (
                "Pipecat's Smart Turn analyzer. It asks its model once, when the VAD stops, and if the "
                f"answer is no it waits {stop_secs:g} s more."
            )
        case {"kind": "timer", "seconds": seconds} | {"rule": {"points": [], "backstop_s": seconds}}:
            return f"No model: it ends the turn after {seconds:g} s of silence."
        case {"kind": "streaming", "rule": dict(rule)}:
            points = listed(f"{point:g}" for point in rule["points"])
            eager = " On a lower score it starts the reply early, and holds it until the turn ends."
            return (
                f"It asks its model at {points} s of silence, and ends the turn on a high enough "
                f"score or else at {rule['backstop_s']:g} s.{eager if rule.get('eager') else ''}"
            )
    return f"Kind of analyzer: {analyzer['kind']}."


def _is_agent(run: Summary) -> bool:
    return run["settings"].get("pipeline") == "agent"


def _pipeline(run: Summary) -> str:
    if not _is_agent(run):
        return "turns"
    settings = run["settings"]
    parts = ["agent", f"STT {_seconds(settings, 'stt_latency')}"]
    if settings["voice_latency"]:
        parts.append(f"voice {_seconds(settings, 'voice_latency')}")
    if share := settings["transcript_change"]:
        parts.append(f"{share * 100:g}% of transcripts change")
    return ", ".join(parts)


def _clock(run: Summary) -> str:
    scale = run["settings"]["cpu_scale"]
    return run["clock"] if scale in (None, 1) else f"fast, compute x{scale:g}"


def _llm_latency(run: Summary) -> str:
    return _seconds(run, "llm_latency")


def _seconds(settings: Mapping[str, object], name: str) -> str:
    return "-".join(f"{end:g}" for end in figure_at(settings, f"{name}_spread") or [settings[name]]) + " s"


def _who_has(runs: Sequence[Summary], value_of: Callable[[Summary], str | None]) -> str:
    names: dict[str, dict[str, None]] = {}
    for run in runs:
        if value := value_of(run):
            names.setdefault(value, {})[run["settings"]["analyzer"]["name"]] = None
    if len(names) == 1:
        return next(iter(names))
    return "; ".join(f"{value} for {', '.join(users)}" for value, users in names.items())


def _is_shown(row: Row, runs: Sequence[Summary]) -> bool:
    if row.for_agents:
        return any(map(_is_agent, runs))
    return not row.optional or any(row.cell(run).figure not in (DASH, "0") for run in runs)


def _heading(run: Summary) -> str:
    return run["name"].replace("+", "+\n").replace(" ", "\n").replace(":continuous", "\n:continuous")


def _table(runs: Sequence[Summary], sections: dict[str, list[Row]], narrow: bool) -> Table:
    rows: list[list[str | Cell]] = []
    for title, section in sections.items():
        rows += [[title]] if section else []
        rows += [[f" {row.label}", *(row.cell(run) for run in runs)] for row in section]
    return Table("", [" " * _LABEL_WIDTH, *map(_heading, runs)], rows, narrow=narrow)


_MARK = "*"
_COLUMNS = {
    "Splits": "split_rate",
    "Talk-\nover": "talk_over_rate",
    "LLM\ncalls": "generation_rate",
    "Resp.\np50": "response_s.p50",
    "Resp.\np90": "response_s.p90",
    "Resp.\nmean": "response_s.mean",
    "Core\nshare": "core_share",
}


def runs_table(runs: Sequence[Summary], width: int) -> Document:
    """A column for each run while they fit, and beyond that a row each."""
    table, *more = side_by_side(runs, SECTIONS, width)
    if more:
        return [*describe_runs(runs), _row_each(runs)]
    return [*describe_runs(runs), table, Line("Ranges are 95% intervals.", "note"), *_best_in_words(runs)]


def _by_condition(runs: Sequence[Summary]) -> dict[str, list[Summary]]:
    conditions: dict[str, list[Summary]] = {}
    for run in runs:
        conditions.setdefault(run["settings"]["condition"], []).append(run)
    return conditions


def _best_in_words(runs: Sequence[Summary]) -> Iterator[str]:
    conditions = _by_condition(runs)
    for condition, rivals in conditions.items():
        if len(rivals) > 1 and (best := [run["name"] for run in rivals if is_best_trade_off(run, rivals)]):
            where = f" ({condition})" if len(conditions) > 1 else ""
            yield f"Best trade-offs of splits against mean response{where}: {', '.join(best)}"


def _row_each(runs: Sequence[Summary]) -> Table:
    columns = {
        heading: path
        for heading, path in _COLUMNS.items()
        if any(figure_at(run, path) is not None for run in runs)
    }
    rows = []
    conditions = _by_condition(runs)
    for condition, rivals in conditions.items():
        if len(conditions) > 1:
            rows.append(["", condition])
        for run in rivals:
            name = " ".join(word for word in run["name"].split(" ") if word != condition) or run["name"]
            mark = _MARK if is_best_trade_off(run, rivals) else ""
            rows.append([mark, name, *(_figure_cell(run, path) for path in columns.values())])
    within = " in its condition" if len(conditions) > 1 else ""
    note = (
        f"{_MARK} A best trade-off: no other{within} is as good on both splits and mean response, and better "
        "on one. Responses are in seconds; --json has every figure and its interval."
    )
    headings = [" ", "", *("\n".join(part.rjust(6) for part in each.split()) for each in columns)]
    return Table("", headings, rows, [note], word_columns=(0, 1), narrow=True)


def _figure_cell(run: Summary, path: str) -> str:
    value = figure_at(run, path)
    return shown(value) if path.startswith("response_s") else share(value)


def timing_warnings(run: Summary) -> Iterator[str]:
    if (run["late_ms_p99"] or 0) > LATE_MS:
        yield (
            f"{run['name']}: paced frames ran {run['late_ms_p99']:.0f} ms late (p99), so the machine was "
            "busy or the analyzer blocks the loop; to measure again, close other work and give another --out"
        )
    if run["clock_check"] and (differing := run["clock_check"]["differing"]):
        yield (
            f"{run['name']}: silence {', '.join(differing)} ended differently in real time, most likely "
            "from a score near its threshold; --clock real replays every silence that way"
        )
