"""`events.jsonl`: each silence's events together, from its `silence` line to its `end` line."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness.events import Event


def encode(events: list[Event]) -> bytes:
    return "".join(json.dumps(event, allow_nan=False) + "\n" for event in events).encode()


def read_whole_silences(path: Path) -> Iterator[tuple[list[Event], int]]:
    """Each silence's events and the file position after them, up to the first cut or damaged one."""
    if not path.exists():
        return
    events: list[Event] = []
    with path.open("rb") as file:
        for line in file:
            try:
                event = json.loads(line)
                name = event["event"]
            except (ValueError, KeyError, TypeError):
                return
            if not line.endswith(b"\n") or (name == "silence") == bool(events):
                return
            events.append(event)
            if name == "end":
                yield events, file.tell()
                events = []


def count_whole_silences(path: Path) -> int:
    return sum(1 for _ in read_whole_silences(path))
