"""Collects one silence's events."""

import time
from collections.abc import Callable
from typing import Any

from harness.events import Event


class EventLog:
    """Stamps events with the time since the labelled end of speech, and shows each to the listeners."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.end_of_speech = 0.0
        self.listeners: list[Callable[[Event], None]] = []

    def add(self, event: str, **fields: Any) -> None:
        at = round(time.monotonic() - self.end_of_speech, 4) + 0.0  # never -0.0
        record = {"event": event, "at": at, **fields}
        self.events.append(record)
        for listener in self.listeners:
            listener(record)
