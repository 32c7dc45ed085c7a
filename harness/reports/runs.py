"""Runs' figures as tables: a column for each run while they fit, and beyond that a row each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from harness.comparing.comparison import Compared, by_condition
from harness.comparing.verdict import SPLITS, WAIT
from harness.reports.heading import analyzer_key, describe_runs, name_among, platform_notes
from harness.reports.tables import DASH, Cell, Document, Line, Table, counted
from harness.scoring.intervals import LEAST_CONVERSATIONS
from harness.scoring.metrics import METRICS, Figures, figure_at
from harness.store.summary import Summary

_OF_PAUSES = (SPLITS, "talk_over_rate", "generation_rate")


@dataclass(frozen=True)
class Row:
    """A figure of each run. It is left out if no run measured it.

    Attributes:
        optional: It is also left out if it is 0 in every run.
        brief: Its heading where runs have a row each. Without one it is left out there.
        meaning: For the page's list of terms.
    """

    label: str
    cell: Callable[[Summary], Cell]
    optional: bool = False
    brief: str = ""
    meaning: str = ""


def metric_cell(figures: Figures, key: str) -> Cell:
    metric = METRICS[key]
    if (value := metric.of(figures)) is None:
        return Cell(DASH)
    return Cell(
        metric.shown(value), "/".join(map(str, metric.count(figures) or ())), metric.shown_range(figures)
    )


def _row(key: str, brief: str = "", optional: bool = False) -> Row:
    def cell(run: Summary) -> Cell:
        """A count leaves out its denominator if that is every pause or every turn end, as in the heading."""
        found = metric_cell(run, key)
        every = run["n_incomplete" if key in _OF_PAUSES else "n_complete"]
        return replace(found, count=found.count and f"({found.count.removesuffix(f'/{every}')})")

    return Row(METRICS[key].label, cell, optional, brief, METRICS[key].meaning)


def _observed(key: str) -> Row:
    """For the agent pipeline, where it is seen and not worked out."""
    row = _row(key)
    return replace(row, cell=lambda run: row.cell(run) if run["pipeline"] == "agent" else Cell(DASH))


def _held_out(key: str, brief: str) -> Row:
    def cell(run: Summary) -> Cell:
        held_out = run["fitted_here"] and run["fitted_here"]["held_out"]
        return Cell(METRICS[key].shown(METRICS[key].of(held_out or {})))

    meaning = "The figure above as `replay fit` found it, on conversations that the rule was not fitted on."
    return Row("  held out, when fitted", cell, brief=brief, meaning=meaning)


def _unopened(run: Summary) -> Cell:
    return Cell(str(run["n_incomplete"] - figure_at(run, f"counts.{SPLITS}")[1]))


OUTCOMES = [
    _row(SPLITS, "Pauses\ncut"),
    _held_out(SPLITS, "Held\nout"),
    _row("talk_over_rate", "Talked\nover"),
    _row("generation_rate", "Called\nLLM"),
    Row(
        "Pauses with no turn open",
        _unopened,
        optional=True,
        brief="No turn\nopen",
        meaning="The pipeline had not heard the caller, so it could not go wrong. The rates leave these out.",
    ),
    _row("response_s.p50", "Median\nwait"),
    _row("response_s.p90", "p90\nwait"),
    _row(WAIT, "Mean\nwait"),
    _held_out(WAIT, ""),
    _row("unanswered_rate", "No\nreply", optional=True),
    _row("cut_short_rate", "Cut\nshort", optional=True),
    _row("commit_s.p50"),
    _row("model_commit_rate", optional=True),
    *map(_observed, ("talk_over_s.p50", "llm_calls.started", "llm_calls.used", "llm_calls.wasted")),
    _row("server_failures", "Server\nfailed", optional=True),
]
COSTS = [
    _row("core_share", "Share of\na core"),
    _row("rss_added_mb", "Memory\nadded"),
    _row("rss_mb", "Memory"),
    _row("frame_ms_p99", "Frame\np99"),
    _row("late_ms_p99"),
    _row("stale_decisions", "Stale\ndecisions", optional=True),
]


def outcomes_report(runs: Sequence[Compared], width: int) -> Document:
    """What callers lived through, which is known before cost is measured."""
    table, *more = side_by_side(runs, {"": OUTCOMES}, width)
    notes = [intervals_note(runs[0]), *_best_in_words(runs)]
    if more:
        table = _row_each(runs, OUTCOMES)
        notes = [
            "* A best trade-off: no other in its condition is as good on both pauses cut and mean wait, and "
            "better on one. --json has every figure and its interval.",
            *["! Broken: see below."] * any(run["broken"] for run in runs),
        ]
    notes += [*analyzer_key(runs), *platform_notes(runs)]
    return [*describe_runs(runs), "", table, "", *(Line(note, "note") for note in notes)]


def cost_report(runs: Sequence[Compared], width: int) -> Document:
    if not shown_rows(COSTS, runs):
        return []
    table, *more = side_by_side(runs, {"": COSTS}, width)
    return ["", Line("Cost, in real time", "title"), _row_each(runs, COSTS) if more else table]


def intervals_note(run: Summary) -> str:
    conversations = counted(run["conversations"], "conversation")
    if run["conversations"] < LEAST_CONVERSATIONS:
        return f"Ranges are 95% intervals. With only {conversations}, they say nothing about others."
    return f"Ranges are 95% intervals, over {conversations}."


def shown_rows(rows: Iterable[Row], runs: Sequence[Summary]) -> list[Row]:
    def is_shown(row: Row) -> bool:
        empty = (DASH, "0", "0% (0)") if row.optional else (DASH,)
        return any(str(row.cell(run)) not in empty for run in runs)

    return list(filter(is_shown, rows))


def side_by_side(runs: Sequence[Summary], sections: dict[str, list[Row]], width: float) -> list[Table]:
    """A column for each run. Those that don't fit the width continue in a further table."""
    rows: list[list[str | Cell]] = []
    for title, section in sections.items():
        shown = shown_rows(section, runs)
        rows += [[title]] if title and shown else []
        rows += [[f" {row.label}" if title else row.label, *map(row.cell, runs)] for row in shown]
    headings = ["", *map(_heading, runs)]
    room = width - max((cell_len(str(row[0])) for row in rows), default=0)

    def needs(column: int, narrow: bool) -> int:
        cells = [cell for row in rows if row[1:] and isinstance(cell := row[column], Cell)]
        lines = [str(cell) + ("\n" if narrow else " ") + cell.range for cell in cells]
        longest = max(map(cell_len, "\n".join([headings[column], *lines]).splitlines()))
        return longest + (1 if narrow else 2)

    columns = range(1, len(headings))
    narrow = sum(needs(column, False) for column in columns) > room
    groups: list[list[int]] = [[]]
    for column in columns:
        if groups[-1] and sum(needs(each, narrow) for each in [*groups[-1], column]) > room:
            groups.append([])
        groups[-1].append(column)
    return [Table("", headings, rows, narrow=narrow).only([0, *group]) for group in groups]


def _heading(run: Summary) -> str:
    name = run["name"].replace("+", "+\n").replace(" ", "\n").replace(":continuous", "\n:continuous")
    return f"{name}\n(broken)" if run["broken"] else name


def _best_in_words(runs: Sequence[Compared]) -> Iterator[str]:
    conditions = by_condition(runs)
    for condition, rivals in conditions.items():
        if len(rivals) > 2 and (best := [name_among(run, rivals) for run in rivals if run["best_trade_off"]]):
            where = f" ({condition})" if len(conditions) > 1 else ""
            yield f"Best trade-offs of pauses cut against mean wait{where}: {', '.join(best)}"


def _row_each(runs: Sequence[Compared], figures: Sequence[Row]) -> Table:
    columns = [row for row in shown_rows(figures, runs) if row.brief]
    conditions = by_condition(runs)
    rows = []
    for condition, rivals in conditions.items():
        rows += [[condition]] if len(conditions) > 1 else []
        for run in rivals:
            mark = "!" if run["broken"] else "*" if run["best_trade_off"] and figures is OUTCOMES else " "
            rows.append([f"{mark} {name_among(run, rivals)}", *(each.cell(run).figure for each in columns)])
    return Table("", ["", *(column.brief for column in columns)], rows, narrow=True)
