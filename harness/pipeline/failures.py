"""Turns the errors that Pipecat only logs into a failed replay."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from loguru import logger

_listening: ContextVar[list[str] | None] = ContextVar("listening", default=None)


@contextmanager
def logged_errors() -> Iterator[list[str]]:
    """Collects errors logged by this task and its children, and by threads, which belong to no task.

    Pipecat catches exceptions in processors, handlers and the VAD, logs them and carries on. Left alone,
    a broken analyzer would be scored as one that heard nothing.
    """
    errors: list[str] = []
    token = _listening.set(errors)
    sink = logger.add(
        lambda message: errors.append(message.record["message"]),
        level="ERROR",
        format=lambda record: "",
        colorize=False,
        filter=lambda record: _listening.get() is errors or _listening.get() is None,
    )
    try:
        yield errors
    finally:
        logger.remove(sink)
        _listening.reset(token)
