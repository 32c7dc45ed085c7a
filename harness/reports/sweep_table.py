"""One table for any number of configurations, with the best trade-offs marked."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from harness.reports.grid import share, shown
from harness.reports.summary import Summary, figure_at
from harness.reports.table import comparison_table, describe_runs
from harness.reports.text import plain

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
            table.add_row(mark, plain(name), *(_cell(run, path) for path in columns.values()))
    within = " in its condition" if len(conditions) > 1 else ""
    note = (
        f"{_MARK} A best trade-off: no other{within} is as good on both splits and mean response, and better "
        "on one. Responses are in seconds; --json has every figure and its interval."
    )
    return Group(*map(plain, describe_runs(runs)), table, plain(note, "dim"))


def _cell(run: Summary, path: str) -> Text:
    value = figure_at(run, path)
    return Text(shown(value) if path.startswith("response_s") else share(value))
