"""A run folder's files: what `run.json` holds, and how `events.jsonl` is laid out."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from harness.base.events import Event

RUN_FILE = "run.json"
EVENTS_FILE = "events.jsonl"
PACED_FILE = "paced.jsonl"
SILENCES_FILE = "silences.csv"


class Cost(BaseModel):
    """Measured in real time, in a process of the configuration's own.

    Attributes:
        core_share: CPU time of all threads over wall time, from each first frame to the last.
        rss_mb: Resident memory at the end of the first call.
        rss_added_mb: The part of that which loading the analyzer and running the call added.
        frame_ms_p99: Wall time of `append_audio`: the 99th percentile of each call, then their median.
    """

    core_share: float
    rss_mb: float
    rss_added_mb: float
    frame_ms_p99: float


class SetRecord(BaseModel):
    """`hash` covers the labels and the audio."""

    name: str
    synthetic: bool
    silences: int
    hash: str


class RunRecord(BaseModel):
    """A run's settings and state.

    Attributes:
        identity: A hash of everything that can change an outcome. Only an equal one resumes the run.
        settings: `Configuration.describe`, and the size of the paced pass.
        software: Versions, and a hash of this project's source.
        machine: The CPU and its limits when the run began.
    """

    format: Literal[1] = 1
    status: Literal["running", "interrupted", "failed", "complete"] = "running"
    name: str
    identity: str
    started: str
    model: str | None
    scenarios: SetRecord
    settings: dict[str, Any]
    software: dict[str, str]
    machine: dict[str, Any]
    cost: Cost | None = None
    error: str | None = None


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
