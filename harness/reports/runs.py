"""The comparison table: a column for each configuration, a row for each figure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Group
from rich.table import Table
from rich.text import Text

from harness.reports.tables import label_counts, plain, set_name, share, shown
from harness.running.replay import LATE_MS
from harness.store.summary import Summary, figure_at

DASH = "-"
_LABEL_WIDTH = 18


@dataclass(frozen=True)
class Row:
    """A row's label, and a run's figure with the interval to show under or beside it."""

    label: str
    cell: Callable[[Summary], tuple[str, str]]
    # Left out when no run has anything to report.
    optional: bool = False
    # Left out unless a run used the agent pipeline.
    for_agents: bool = False


def rate_cell(run: Summary, name: str) -> tuple[str, str]:
    """A rate with its count, and its interval."""
    if run[name] is None:
        return DASH, ""
    (count, total), (low, high) = run["counts"][name], run["intervals"][name]
    return f"{run[name]:.0%} {count}/{total}", f"{low * 100:.0f}-{high:.0%}"


def _rate(label: str, name: str) -> Row:
    return Row(label, lambda run: rate_cell(run, name))


def _number(label: str, path: str, form: str = "{:.2f}", optional: bool = False) -> Row:
    def cell(run: Summary) -> tuple[str, str]:
        value, interval = figure_at(run, path), figure_at(run, f"intervals.{path}")
        return shown(value, form), "-".join(f"{max(0, end):.2f}" for end in interval or ())

    return Row(label, cell, optional)


def _count(label: str, *paths: str) -> Row:
    return Row(label, lambda run: (str(sum(figure_at(run, path) or 0 for path in paths)), ""), optional=True)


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


def comparison_table(
    runs: Sequence[Summary],
    width: int,
    sections: dict[str, list[Row]] = SECTIONS,
    note: str = "Ranges are 95% intervals.",
) -> Group:
    """Runs that don't fit the width side by side continue in a further table."""
    rows = {title: [row for row in section if is_shown(row, runs)] for title, section in sections.items()}
    cells = [row.cell(run) for section in rows.values() for row in section for run in runs]
    stacked = max(len(part) for cell in cells for part in cell)
    stacked = max(stacked, min(12, max(cell_len(part) for run in runs for part in _heading(run).split())))
    beside = max(len(figure) + len(interval) + 1 for figure, interval in cells)
    room = width - _LABEL_WIDTH
    one_line = len(runs) * (beside + 2) <= room
    at_once = len(runs) if one_line else max(1, room // (stacked + 1))
    tables = [_table(runs[first : first + at_once], rows, one_line) for first in range(0, len(runs), at_once)]
    return Group(*map(plain, describe_runs(runs)), *tables, plain(note, "dim"))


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


def is_shown(row: Row, runs: Sequence[Summary]) -> bool:
    if row.for_agents:
        return any(map(_is_agent, runs))
    return not row.optional or any(row.cell(run)[0] not in (DASH, "0") for run in runs)


def _heading(run: Summary) -> str:
    return run["name"].replace("+", "+\n").replace(" ", "\n").replace(":continuous", "\n:continuous")


def _table(runs: Sequence[Summary], rows: dict[str, list[Row]], one_line: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, int(one_line)), pad_edge=False, show_edge=False)
    table.add_column(width=_LABEL_WIDTH, no_wrap=True)
    for run in runs:
        table.add_column(plain(_heading(run)), justify="right", overflow="fold")
    for title, section in rows.items():
        if section:
            table.add_row(Text(title, "bold"))
        for row in section:
            table.add_row(f" {row.label}", *(_cell(*row.cell(run), one_line) for run in runs))
    return table


def _cell(figure: str, interval: str, one_line: bool) -> Text:
    return Text.assemble(figure, ((" " if one_line else "\n") + interval if interval else "", "dim"))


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


def runs_table(runs: Sequence[Summary], width: int) -> Group:
    """A column for each run while they fit, and beyond that a row each. The runs have `best_trade_off`."""
    side_by_side = comparison_table(runs, width)
    if sum(isinstance(part, Table) for part in side_by_side.renderables) > 1:
        return _row_each(runs)
    return Group(side_by_side, *map(plain, _best_in_words(runs)))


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


def _row_each(runs: Sequence[Summary]) -> Group:
    columns = {
        heading: path
        for heading, path in _COLUMNS.items()
        if any(figure_at(run, path) is not None for run in runs)
    }
    table = Table(box=box.SIMPLE_HEAD, padding=0, pad_edge=False, show_edge=False)
    table.add_column(no_wrap=True, min_width=1)
    table.add_column(overflow="fold")
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True, min_width=6)
    conditions = _by_condition(runs)
    for condition, rivals in conditions.items():
        if len(conditions) > 1:
            table.add_row("", plain(condition, "bold"))
        for run in rivals:
            name = " ".join(word for word in run["name"].split(" ") if word != condition) or run["name"]
            mark = _MARK if run["best_trade_off"] else ""
            table.add_row(mark, plain(name), *(_figure_cell(run, path) for path in columns.values()))
    within = " in its condition" if len(conditions) > 1 else ""
    note = (
        f"{_MARK} A best trade-off: no other{within} is as good on both splits and mean response, and better "
        "on one. Responses are in seconds; --json has every figure and its interval."
    )
    return Group(*map(plain, describe_runs(runs)), table, plain(note, "dim"))


def _figure_cell(run: Summary, path: str) -> Text:
    value = figure_at(run, path)
    return Text(shown(value) if path.startswith("response_s") else share(value))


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
