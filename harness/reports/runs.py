"""The comparison table: a column for each configuration, a row for each figure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.cells import cell_len

from harness.reports.tables import (
    DASH,
    Cell,
    Document,
    Line,
    Table,
    label_counts,
    set_name,
    share,
    shown,
)
from harness.running.replay import LATE_MS
from harness.store.summary import Summary, figure_at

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


def rate_cell(run: Summary, name: str) -> Cell:
    if run[name] is None:
        return Cell(DASH)
    (count, total), (low, high) = run["counts"][name], run["intervals"][name]
    return Cell(f"{run[name]:.0%}", f"{count}/{total}", f"{low * 100:.0f}-{high:.0%}")


def _rate(label: str, name: str) -> Row:
    return Row(label, lambda run: rate_cell(run, name))


def _number(label: str, path: str, form: str = "{:.2f}", optional: bool = False) -> Row:
    def cell(run: Summary) -> Cell:
        value, interval = figure_at(run, path), figure_at(run, f"intervals.{path}")
        return Cell(shown(value, form), range="-".join(f"{max(0, end):.2f}" for end in interval or ()))

    return Row(label, cell, optional)


def _count(label: str, *paths: str) -> Row:
    return Row(label, lambda run: Cell(str(sum(figure_at(run, path) or 0 for path in paths))), optional=True)


def _observed(label: str, path: str, form: str = "{:.2f}") -> Row:
    return replace(_number(label, path, form), for_agents=True)


SECTIONS: dict[str, list[Row]] = {
    "Pauses": [
        _rate("Splits", "split_rate"),
        _rate("Talk-over", "talk_over_rate"),
        _observed("  lasts p50, s", "talk_over_s.p50"),
        _rate("LLM calls", "generation_rate"),
        _count("No turn open", "ended_by.incomplete.never_opened", "ended_by.incomplete.closed_early"),
    ],
    "Turn ends": [
        _rate("Model commits", "model_commit_rate"),
        _number("Commit p50, s", "commit_s.p50"),
        _number("Commit p90, s", "commit_s.p90"),
        _number("Response p50, s", "response_s.p50"),
        _number("Response p90, s", "response_s.p90"),
        _number("Response mean, s", "response_s.mean"),
        _count("Never opened", "ended_by.complete.never_opened"),
        _count("Closed early", "ended_by.complete.closed_early"),
        _count("Never ended", "ended_by.complete.never_ended"),
    ],
    "All LLM calls": [
        _observed("Started", "llm_calls.started", "{}"),
        _observed("Used", "llm_calls.used", "{}"),
        _observed("Wasted", "llm_calls.wasted", "{}"),
    ],
    "Server": [_count("Failed requests", "server_failures")],
    "Cost, paced": [
        _number("Core share", "core_share", "{:.1%}"),
        _number("RSS, MB", "rss_mb", "{:.0f}"),
        _number("RSS added, MB", "rss_added_mb", "{:.0f}"),
        _number("Frame p99, ms", "frame_ms_p99"),
        _number("Late p99, ms", "late_ms_p99", "{:.1f}", optional=True),
        _count("Stale decisions", "stale_decisions"),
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
    return _seconds(run["settings"] | run, "llm_latency")


def _seconds(settings: dict[str, Any], name: str) -> str:
    return "-".join(f"{end:g}" for end in settings.get(f"{name}_spread") or [settings[name]]) + " s"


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
    """A column for each run while they fit, and beyond that a row each. The runs have `best_trade_off`."""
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
        if len(rivals) > 1 and (best := [run["name"] for run in rivals if run["best_trade_off"]]):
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
            mark = _MARK if run["best_trade_off"] else ""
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
