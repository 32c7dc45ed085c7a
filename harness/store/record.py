"""A run folder's files: what `run.json` holds, and how `events.jsonl` is laid out."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator
from typing_extensions import TypedDict

from analyzers.rules import Rule
from harness.base.events import Block, Event, Labels
from harness.base.settings import AskedAs, Settings
from harness.scoring.metrics import figure_at

RUN_FILE = "run.json"
EVENTS_FILE = "events.jsonl"
PACED_FILE = "paced.jsonl"
SILENCES_FILE = "silences.csv"

# What is read of each kind of analyzer.
_NEEDED = {
    "streaming": ("rule.points", "rule.backstop_s", "cadence"),
    "timer": ("seconds",),
    "smart-turn": ("stop_secs",),
}
_LINE: TypeAdapter[Labels | Event] = TypeAdapter(Annotated[Labels | Event, Field(discriminator="event")])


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
    """`hash` covers the labels and the audio, and `words_hash` the words.

    Attributes:
        tags: Those that the set was narrowed to.
        words: How many silences have words from a `file`, from `text`, or only `placeholders`.
    """

    name: str
    synthetic: bool
    silences: int
    hash: str
    tags: list[str] = []
    words: dict[str, int] = {}
    words_hash: str = ""


class FittedHere(TypedDict):
    """How many of a run's silences are from conversations that its rule or model was fitted on."""

    what: Literal["rule", "model"]
    silences: int
    held_out: dict[str, Any] | None


class RunRecord(BaseModel):
    """A run's settings and state.

    Attributes:
        identity: A hash of everything that can change an outcome. Only an equal one resumes the run.
        software: Versions, and a hash of this project's source.
        machine: The CPU and its limits when the run began.
        asked: When a command last made or reused the run.
        baseline: The name of the analyzer that this command compared it with.
    """

    format: Literal[1] = 1
    status: Literal["running", "interrupted", "failed", "complete"] = "running"
    name: str
    identity: str
    started: str
    model: str | None
    scenarios: SetRecord
    settings: Settings
    software: dict[str, str]
    machine: dict[str, Any]
    cost: Cost | None = None
    error: str | None = None
    asked: str = ""
    baseline: str | None = None
    fitted_here: FittedHere | None = None
    asked_as: AskedAs | None = None

    @property
    def had_baseline(self) -> bool:
        """False after `--baseline none`. A run from before `asked` was kept doesn't say, so it had one."""
        return self.baseline is not None or not self.asked

    @model_validator(mode="after")
    def _lacks_nothing(self) -> Self:
        analyzer = self.settings["analyzer"]
        for path in _NEEDED.get(analyzer["kind"], ()):
            if figure_at(analyzer, path) is None:
                raise ValueError(f"settings.analyzer has no {path}")
        if "rule" in analyzer:
            Rule.model_validate(analyzer["rule"])
        if "cpu" not in self.machine:
            raise ValueError("machine has no cpu")
        return self


def folder_stem(record: RunRecord) -> str:
    name = f"{record.name}-{record.scenarios.name.removesuffix('.csv')}"
    return re.sub(r"[^\w.+=]+", "-", name, flags=re.ASCII).strip("-.")[:100]


def encode(block: Block) -> bytes:
    lines = ({"id": block.labels["id"], **line} for line in (block.labels, *block.events))
    return "".join(json.dumps(line, allow_nan=False) + "\n" for line in lines).encode()


def read_blocks(path: Path) -> Iterator[tuple[Block, int]]:
    """Each whole block and the file position after it, up to the first that is cut short or damaged."""
    if not path.exists():
        return
    block = None
    with path.open("rb") as file:
        for text in file:
            try:
                line = _LINE.validate_json(text)
            except ValidationError:
                return
            if line["event"] == "silence" and block is None:
                block = Block(line, [])
            elif line["event"] == "silence" or block is None or not text.endswith(b"\n"):
                return
            else:
                block.events.append(line)
                if line["event"] == "end":
                    yield block, file.tell()
                    block = None
