"""Printing. Only results use stdout, so that it can be piped."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBars

from harness.base.progress import Progress
from harness.comparing.limits import Limit, missed_limits
from harness.reports.tables import Document, Line, for_terminal, visible
from harness.store.summary import Summary


def width() -> int:
    return Console().width


def show(document: Document) -> None:
    console = Console()
    for block in document:
        console.print(for_terminal(block), soft_wrap=isinstance(block, Line) and block.style == "code")


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say(message: str) -> None:
    """One line on stderr, never wrapped."""
    print(visible(message), file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars on a terminal; a line for each stage in a log."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    bars = ProgressBars(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=2
    )

    def stage(name: str, steps: int) -> Callable[[], None]:
        if console.is_terminal:
            bars.start()
        else:
            say(f"{name}: {steps} to do")
        task = bars.add_task(visible(name), total=steps)
        return lambda: bars.advance(task)

    try:
        yield stage
    finally:
        if console.is_terminal:
            bars.stop()


def gate(limits: Sequence[Limit], runs: Sequence[Summary], regressions: Sequence[str] = ()) -> int:
    failures = [*missed_limits(limits, runs), *regressions]
    for failure in failures:
        say(f"replay: {failure}")
    if limits and not failures:
        say(f"Limits met by {', '.join(run['name'] for run in runs)}.")
    return 1 if failures else 0
