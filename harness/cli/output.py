"""Printing. Only results use stdout, so that it can be piped."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console

from harness.base.progress import Progress
from harness.reports.tables import Document, Line, for_terminal, visible

if TYPE_CHECKING:
    from harness.comparing.limits import Gate

Found = TypeVar("Found")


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


def warn(*warnings: str) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


class ProgressBars:
    """A `Progress` that draws bars on a terminal, and writes a line for each stage in a log."""

    def __init__(self) -> None:
        from rich import progress  # here, since `--help` draws no bar

        name = progress.TextColumn("{task.description}", markup=False)
        self._bars = progress.Progress(
            *(name, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )

    def __call__(self, stage: str, steps: int) -> Callable[[], None]:
        if self._bars.console.is_terminal:
            self._bars.start()
        else:
            say(f"{stage}: {steps} to do")
        task = self._bars.add_task(visible(stage), total=steps)
        return lambda: self._bars.advance(task)

    def clear(self) -> None:
        """Makes way for results. The next stage draws its bar below them."""
        for task in self._bars.task_ids:
            self._bars.update(task, visible=False)
        if self._bars.live.is_started:
            self._bars.refresh()
            self._bars.stop()


@contextmanager
def progress_bars() -> Iterator[ProgressBars]:
    bars = ProgressBars()
    try:
        yield bars
    finally:
        bars.clear()


def run_and_show(run: Callable[[Progress], Found], report: Callable[[Found], Document], json: bool) -> Found:
    with progress_bars() as progress:
        found = run(progress)
    if json:
        show_json(found)
    else:
        show(report(found))
    return found


def gate(checked: "Gate") -> int:
    for line in [*(f"replay: {failure}" for failure in checked.failures), *checked.notes]:
        say(line)
    return 1 if checked.failures else 0
