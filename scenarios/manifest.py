"""Reading and writing manifests: CSV files with a row per labelled silence."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from scenarios.audio import AudioInfo, pick_channel, probe
from scenarios.cells import (
    decimal_marks,
    parse_channel,
    parse_label,
    parse_seconds,
    parse_tags,
    protect,
    shown,
)
from scenarios.errors import ScenarioError
from scenarios.files import drafted, relative_to
from scenarios.recordings import RecordingFinder, readable
from scenarios.silence import Label, Silence
from scenarios.table import COLUMNS, Faults, Table, read_table

TIME_COLUMNS = ("t", "gap_s", "b_onset_s", "turn_s")
MAX_PAUSE_S = 60
MAX_PATH_CHARS = 1024
# Speech that runs to the end of a recording often has its time rounded up.
_END_TOLERANCE_S = 0.05


def read_manifest(path: Path, *, audio_dir: Path | None = None, check_audio: bool = True) -> list[Silence]:
    """Read a manifest and check it against its recordings, which are in `audio_dir` or else beside it.

    Raises:
        ScenarioError: Once, naming every bad row by its line.
    """
    table = read_table(path)
    silences = parse_rows(table, RecordingFinder(audio_dir or path.parent))
    if check_audio:
        _check_recordings(silences, table.faults)
    table.faults.raise_any()
    return list(silences.values())


def parse_manifest(path: Path, *, audio_dir: Path | None = None) -> list[Silence]:
    """As `read_manifest`, but the recordings are not opened and need not exist yet."""
    return read_manifest(path, audio_dir=audio_dir, check_audio=False)


def write_manifest(path: Path, silences: Iterable[Silence]) -> None:
    """Write a manifest in one step: `path` holds either what it held before or every row."""
    try:
        with drafted(path) as draft:
            draft.write_bytes(encode_manifest(path, silences))
    except OSError as error:
        raise ScenarioError(f"can't write {path} ({error.strerror}): choose another place") from error


def encode_manifest(path: Path, silences: Iterable[Silence]) -> bytes:
    """What a manifest at `path` holds."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for silence in silences:
        row = {column: getattr(silence, column) for column in COLUMNS}
        row["audio"] = relative_to(path, silence.audio)
        row["tags"] = "|".join(silence.tags)
        writer.writerow(
            {key: protect(readable(cell)) if isinstance(cell, str) else cell for key, cell in row.items()}
        )
    return text.getvalue().encode()


def parse_rows(table: Table, finder: RecordingFinder) -> dict[int, Silence]:
    """Silences by line. Faults go to the table; a bad row is kept if its audio can still be checked."""
    times = (row.get(column, "") for row in table.rows.values() for column in TIME_COLUMNS)
    marks = decimal_marks(times, table.delimiter)
    locate = partial(_headset, finder)
    if "audio" in table.columns:
        locate = partial(_recording, finder, _short_names(table, finder))
    silences: dict[int, Silence] = {}
    line_of_id: dict[str, int] = {}
    for line, row in table.rows.items():
        cells = defaultdict(str, row)
        label: Label = "complete"
        seconds: dict[str, float | None] = dict.fromkeys(TIME_COLUMNS)
        with table.faults.on(line):
            label = parse_label(cells["label"])
        for column in TIME_COLUMNS:
            with table.faults.on(line):
                seconds[column] = _seconds(column, cells[column], marks, label)
        with table.faults.on(line):
            audio, channel, conversation, speaker = locate(cells)
            t = seconds["t"] or 0.0
            silences[line] = silence = Silence(
                id=cells["id"] or f"{speaker}@{t:.3f}",
                audio=audio,
                t=t,
                label=label,
                gap_s=seconds["gap_s"],
                b_onset_s=seconds["b_onset_s"],
                turn_s=seconds["turn_s"],
                channel=channel,
                group=cells["group"] or conversation,
                text=cells["text"],
                tags=parse_tags(cells["tags"]),
            )
            has_id = cells["id"] or line not in table.faults
            if has_id and (first := line_of_id.setdefault(silence.id, line)) != line:
                raise ScenarioError(
                    f"duplicate id {shown(silence.id)}, also on line {first}: remove one or change its id"
                )
    return silences


def _seconds(column: str, cell: str, marks: set[str], label: Label) -> float | None:
    seconds = parse_seconds(column, cell, marks)
    if column != "b_onset_s" and seconds is not None and seconds < 0:
        raise ScenarioError(f"{column} is {seconds:g}: it can't be negative")
    if column == "t" and seconds is None:
        raise ScenarioError("t has no value: give the end of speech, in seconds")
    if column == "gap_s" and label == "incomplete":
        if not seconds:
            raise ScenarioError("a pause needs gap_s: give the seconds from t until the speaker resumes")
        if seconds > MAX_PAUSE_S:
            raise ScenarioError(
                f"gap_s {seconds:g} is over the {MAX_PAUSE_S} s limit for a pause: "
                f"if it is in milliseconds, write {seconds / 1000:g}"
            )
    return seconds


def _file_name(column: str, cell: str) -> str:
    # Windows Explorer's "Copy as path" adds the quotation marks.
    if not (name := cell.strip('"')):
        raise ScenarioError(f"{column} is empty: name the recording")
    if len(name) > MAX_PATH_CHARS or "\0" in name:
        raise ScenarioError(f"{column} {shown(name)} is not a file name: name the recording")
    return name


def _short_names(table: Table, finder: RecordingFinder) -> dict[Path, str]:
    recordings = set()
    for cell in {row.get("audio", "") for row in table.rows.values()}:
        with suppress(ScenarioError):
            recordings.add(finder.find(_file_name("audio", cell)))
    return finder.short_names(recordings)


def _recording(
    finder: RecordingFinder, names: dict[Path, str], cells: dict[str, str]
) -> tuple[Path, int | None, str, str]:
    """The file, the channel in it, and names for the conversation and the speaker."""
    audio = finder.find(_file_name("audio", cells["audio"]))
    channel = parse_channel(cells["channel"])
    name = names[audio]
    return audio, channel, name, name if channel is None else f"{name}:{channel}"


def _headset(finder: RecordingFinder, cells: dict[str, str]) -> tuple[Path, int | None, str, str]:
    """As `_recording`, for the published form, whose `channel` picks a file."""
    meeting = _file_name("meeting", cells["meeting"])
    if (headset := parse_channel(cells["channel"])) is None:
        raise ScenarioError("channel is empty: give the speaker's headset number")
    return finder.find_headset(meeting, headset), 0, meeting, f"{meeting}.{cells['speaker'] or headset}"


def _check_recordings(silences: dict[int, Silence], faults: Faults) -> None:
    # A recording may stop before anyone speaks again, so only a column of large whole numbers is suspect.
    whole_number_columns = [
        column
        for column in ("gap_s", "b_onset_s")
        if all((getattr(silence, column) or 0) % 1 == 0 for silence in silences.values())
    ]
    lines_by_recording = defaultdict(list)
    for line, silence in silences.items():
        lines_by_recording[silence.audio].append(line)
    for recording, lines in lines_by_recording.items():
        try:
            info = probe(recording)
        except ScenarioError as error:
            for line in lines:
                faults[line].append(str(error))
            continue
        for line in lines:
            with faults.on(line):
                pick_channel(recording, silences[line].channel, info.channels)
            for misfit in _misfits(silences[line], info, whole_number_columns):
                faults[line].append(misfit)


def _misfits(silence: Silence, info: AudioInfo, whole_number_columns: list[str]) -> Iterator[str]:
    """The times of a row that don't fit its recording."""

    def past_end(column: str, seconds: float, *, likely_ms: bool) -> str:
        in_ms = f"if it is in milliseconds, write {seconds / 1000:.10g}"
        return (
            f"{column} {seconds:.10g} is past the end of {silence.audio.name!r} ({info.duration_s:.2f} s): "
            + (in_ms if likely_ms else "check the time and the file")
        )

    end = info.duration_s + _END_TOLERANCE_S
    if not info.duration_s:
        yield f"{silence.audio.name!r} holds no audio: export it again"
    elif silence.t > end:
        yield past_end("t", silence.t, likely_ms=10 * end < silence.t <= 1000 * end)
    for column in whole_number_columns:
        onset = getattr(silence, column) or 0
        if onset > MAX_PAUSE_S and silence.t + onset > end:
            yield past_end(column, onset, likely_ms=True)
