"""How long jobs tell of their progress and their doubts, without knowing who is watching."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes a stage's name and size, and gives a function to call after each step.
Progress = Callable[[str, int], Callable[[], None]]

# `analyzers` and `scenarios` import nothing of the harness, so they use this logger by name.
_notices = logging.getLogger("turn_replay")


def no_progress(stage: str, steps: int) -> Callable[[], None]:
    return lambda: None


def notify(line: str) -> None:
    """Tell the user something. In a Python program it is a warning of the `turn_replay` logger."""
    _notices.warning(line)


@contextmanager
def notices_to(say: Callable[[str], None]) -> Iterator[None]:
    class Saying(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    before = _notices.handlers, _notices.propagate
    _notices.handlers, _notices.propagate = [Saying()], False
    try:
        yield
    finally:
        _notices.handlers, _notices.propagate = before
