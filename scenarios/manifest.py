"""Reading and writing manifests: CSV files with a row per labelled silence."""

import csv
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from scenarios.audio import AudioInfo, pick_channel, probe
from scenarios.cells import protect
from scenarios.errors import ScenarioError
from scenarios.manifest_rows import MAX_PAUSE_S, TIME_COLUMNS, parse_rows
from scenarios.manifest_table import COLUMNS, Table, read_table
from scenarios.recordings import RecordingFinder
from scenarios.silence import Silence

# Speech that runs to the end of a recording often has its time rounded up.
_END_TOLERANCE_S = 0.05


def read_manifest(path: Path, *, audio_dir: Path | None = None) -> list[Silence]:
    """Read a manifest and check it against its recordings, which are in `audio_dir` or else beside it.

    Raises:
        ScenarioError: Once, naming every bad row by its line.
    """
    table = read_table(path)
    silences = parse_rows(table, RecordingFinder(audio_dir or path.parent))
    _check_recordings(table, silences)
    table.raise_faults()
    return list(silences.values())


def parse_manifest(path: Path, *, audio_dir: Path | None = None) -> list[Silence]:
    """As `read_manifest`, but the recordings are not opened and need not exist yet."""
    table = read_table(path)
    silences = parse_rows(table, RecordingFinder(audio_dir or path.parent))
    table.raise_faults()
    return list(silences.values())


def write_manifest(path: Path, silences: Iterable[Silence]) -> None:
    """Write a manifest in one step: `path` holds either what it held before or every row."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = path.parent.resolve()
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            draft = Path(scratch, path.name)
            with draft.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
                writer.writerows(_to_row(silence, folder) for silence in silences)
            draft.replace(path)
    except OSError as error:
        raise ScenarioError(f"can't write {path} ({error.strerror}): choose another place") from error


def _to_row(silence: Silence, folder: Path) -> dict[str, object]:
    texts = {
        "audio": os.path.relpath(silence.audio.parent.resolve() / silence.audio.name, folder),
        "id": silence.id,
        "group": silence.group,
        "text": silence.text,
        "tags": "|".join(silence.tags),
    }
    values = {column: getattr(silence, column) for column in (*TIME_COLUMNS, "label", "channel")}
    return values | {column: protect(text) for column, text in texts.items()}


def _check_recordings(table: Table, silences: dict[int, Silence]) -> None:
    lines_by_recording = defaultdict(list)
    for line, silence in silences.items():
        lines_by_recording[silence.audio].append(line)
    whole_number_columns = [
        column
        for column in ("gap_s", "b_onset_s")
        if all((getattr(silence, column) or 0) % 1 == 0 for silence in silences.values())
    ]
    for recording, lines in lines_by_recording.items():
        try:
            info = probe(recording)
        except ScenarioError as error:
            for line in lines:
                table.faults[line].append(str(error))
            continue
        for line in lines:
            for fault in _misfits(silences[line], info, whole_number_columns):
                table.faults[line].append(fault)


def _misfits(silence: Silence, info: AudioInfo, whole_number_columns: list[str]) -> Iterator[str]:
    """The ways in which a row doesn't fit its recording."""
    try:
        pick_channel(silence.audio, silence.channel, info.channels)
    except ScenarioError as error:
        yield str(error)
    end = info.duration_s + _END_TOLERANCE_S
    if not info.duration_s:
        yield f"{silence.audio.name!r} holds no audio: export it again"
    elif silence.t > end:
        likely_ms = silence.t > 10 * end and silence.t / 1000 <= end
        yield _past_end("t", silence.t, silence, info, likely_ms=likely_ms)
    # A recording may stop before anyone speaks again, so only a column of large whole numbers is suspect.
    for column in whole_number_columns:
        onset = getattr(silence, column) or 0
        if onset > MAX_PAUSE_S and silence.t + onset > end:
            yield _past_end(column, onset, silence, info, likely_ms=True)


def _past_end(column: str, seconds: float, silence: Silence, info: AudioInfo, *, likely_ms: bool) -> str:
    fix = (
        f"if it is in milliseconds, write {seconds / 1000:.10g}"
        if likely_ms
        else "check the time and the file"
    )
    return (
        f"{column} {seconds:.10g} is past the end of {silence.audio.name!r} ({info.duration_s:.2f} s): {fix}"
    )
