"""Writes a run silence by silence, and resumes one whose identity is the same."""

import csv
import hashlib
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from analyzers.errors import AnalyzerError
from analyzers.rules import read_stored
from harness.base.cache import recording_hash
from harness.base.events import Block
from harness.base.outputs import write_output, writing_to
from harness.base.settings import AskedAs, FittedOn, Settings
from harness.base.software import cpu_name, machine, software
from harness.errors import BadInput, RunFailed
from harness.scoring.outcomes import Outcome
from harness.store.read import Run
from harness.store.record import (
    EVENTS_FILE,
    PACED_FILE,
    RUN_FILE,
    SILENCES_FILE,
    Cost,
    FittedHere,
    RunRecord,
    SetRecord,
    encode,
    folder_stem,
    read_blocks,
)
from harness.store.summary import still_holding
from scenarios.cells import protect
from scenarios.sets import ScenarioSet


def new_record(
    name: str,
    model: str | None,
    settings: Settings,
    scenarios: SetRecord,
    *,
    baseline: str | None = None,
    fitted_here: FittedHere | None = None,
    asked_as: AskedAs | None = None,
) -> RunRecord:
    # The source's hash stands for this project's version. The CPU counts because compute is charged, and
    # because int8 kernels differ between CPUs.
    code = {part: version for part, version in software().items() if part != "turn-replay"}
    facts = [name, model, settings, scenarios.model_dump(), code, cpu_name()]
    return RunRecord(
        name=name,
        identity=hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest(),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        model=model,
        scenarios=scenarios,
        settings=settings,
        software=software(),
        machine=machine(),
        asked=datetime.now(UTC).isoformat(timespec="microseconds"),
        baseline=baseline,
        fitted_here=fitted_here,
        asked_as=asked_as,
    )


def find_fitted_here(
    origins: Sequence[FittedOn], found: ScenarioSet, llm_latency: float, stt_latency: float = 0
) -> FittedHere | None:
    """For the first of an analyzer's origins that has seen any of the set, even in a renamed recording."""
    recordings = Counter(silence.audio for silence in found.silences)
    for origin in origins:
        if marks := set(origin.conversations):
            length = len(origin.conversations[0])
            seen = sum(count for path, count in recordings.items() if recording_hash(path)[:length] in marks)
        else:
            seen = len(found.silences) if origin.scenarios == found.name else 0
        if seen:
            same_llm, same_stt = origin.llm_latency == llm_latency, (origin.stt_latency or 0) == stt_latency
            held_out = still_holding(origin.held_out, same_llm=same_llm, same_commits=same_stt)
            return FittedHere(what=origin.what, silences=seen, held_out=held_out)
    return None


class RunWriter:
    """`done` has the manifest positions that are saved."""

    def __init__(self, folder: Path, record: RunRecord, fresh: bool) -> None:
        self.folder = folder
        self.record = record
        # A damaged record is made again; the folder's name still vouches for its events.
        with suppress(AnalyzerError):
            self.record = read_stored(RunRecord, folder / RUN_FILE, "run record")
        if self.record.identity != record.identity:
            raise BadInput(f"{folder} holds another run; move it away, or choose another --out")
        if fresh:
            self.record = record
            (folder / EVENTS_FILE).unlink(missing_ok=True)
        for field in ("asked", "baseline", "fitted_here", "asked_as"):
            setattr(self.record, field, getattr(record, field))
        if len(list(read_blocks(folder / PACED_FILE))) != record.settings["paced"]:
            self.record.cost = None

        self.done: set[int] = set()
        whole = 0
        for block, position in read_blocks(folder / EVENTS_FILE):
            self.done.add(block.labels["index"])
            whole = position
        (folder / EVENTS_FILE).touch()
        os.truncate(folder / EVENTS_FILE, whole)
        self._reused = self.is_whole and self.record.status == "complete"
        # A finished run stays finished, even if the command that reuses it is killed.
        if not self.is_whole:
            self.record.status, self.record.error = "running", None
            self.save_record()

    @property
    def needs_cost(self) -> bool:
        return self.record.settings["paced"] > 0 and self.record.cost is None

    @property
    def is_whole(self) -> bool:
        return len(self.done) == self.record.scenarios.silences and not self.needs_cost

    def append(self, block: Block) -> None:
        with writing_to(self.folder), (self.folder / EVENTS_FILE).open("ab") as file:
            file.write(encode(block))
        self.done.add(block.labels["index"])

    def save_cost(self, cost: Cost, blocks: Iterable[Block]) -> None:
        write_output(self.folder / PACED_FILE, b"".join(map(encode, blocks)))
        self.record.cost = cost
        self.save_record()

    def finish(self) -> Run:
        run = Run(self.folder, self.record, self.record.settings["llm_latency"], reused=self._reused)
        self._save_table(silences_csv(run.outcomes))
        self.record.status, self.record.error = "complete", None
        self.save_record()
        return run

    def _save_table(self, table: bytes) -> None:
        """Users open this file, and edit it. Unless it was only cut short, what is there is never lost."""
        path = self.folder / SILENCES_FILE
        if not path.exists() or table.startswith(path.read_bytes()):
            write_output(path, table)
        elif not self._reused:
            write_output(path, table, keep_earlier=True)

    def save_record(self) -> None:
        write_output(self.folder / RUN_FILE, (self.record.model_dump_json(indent=2) + "\n").encode())


@contextmanager
def open_run(
    out: Path, record: RunRecord, *, reuse_finished: bool = True, fresh: bool = False
) -> Iterator[RunWriter]:
    """The run's folder, named by its identity and locked. If the block fails, the record says so.

    `fresh` measures again in place. Otherwise a finished run that may not be reused gets a new folder.
    """
    folder = out / f"{folder_stem(record)}-{record.identity[:10]}"
    first, repeats = folder.name, count(2)
    while not (reuse_finished or fresh) and (folder / SILENCES_FILE).exists():
        folder = out / f"{first}-{next(repeats)}"
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BadInput(f"another replay is writing {folder}; wait for it, or choose another --out") from None
    except OSError as error:
        raise BadInput(f"can't write to {out} ({error.strerror}); choose another --out") from error
    try:
        writer = RunWriter(folder, record, fresh)
        try:
            yield writer
        except BaseException as error:
            # The disk may be what failed.
            with suppress(RunFailed):
                _note_failure(writer, error)
            raise
    finally:
        lock.release()


def _note_failure(writer: RunWriter, error: BaseException) -> None:
    if writer.is_whole:
        writer.finish()
        return
    writer.record.status = "failed" if isinstance(error, Exception) else "interrupted"
    writer.record.error = _shareable(str(error)) or None
    writer.save_record()


def _shareable(message: str) -> str:
    """A run is passed around, so it must not carry addresses, secrets, or more of a path than its end."""
    message = re.sub(r"\b(\w+://)\S+", r"\1...", message.replace(str(Path.home()), "~"))
    message = re.sub(
        r"(?i)(token|key|secret|password|authorization)(\W*[=:]).*|\b(bearer) .*", r"\1\3 ...", message
    )
    # A folder's name may hold spaces, so all goes from the first path's start to the line's last separator.
    return re.sub(r"(?<![\w:/])(?:~?/|[A-Za-z]:\\|\\\\)(?:.*(?<![:/])[/\\](?!/))?", "", message)


COLUMNS = (
    *("id", "label", "t", "gap_s", "commit_s", "eager_s", "cancel_s", "response_s", "ended_by"),
    *("vad_offset_s", "split", "talk_over", "generation", "group", "text"),
    *("talk_over_s", "llm_calls", "llm_calls_used"),
    *("heard_again_s", "wait_s", "unanswered", "cut_short"),
)


def silences_csv(outcomes: Iterable[Outcome]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([_cell(getattr(outcome, column)) for column in COLUMNS] for outcome in outcomes)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return int(value)
    return protect(value) if isinstance(value, str) else value
