"""Turning a manifest's rows into silences, without opening any audio."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from scenarios.cells import decimal_marks, parse_channel, parse_label, parse_seconds, parse_tags, shown
from scenarios.errors import ScenarioError
from scenarios.manifest_table import Table
from scenarios.recordings import RecordingFinder
from scenarios.silence import Label, Silence

TIME_COLUMNS = ("t", "gap_s", "b_onset_s", "turn_s")
MAX_PAUSE_S = 60
MAX_PATH_CHARS = 1024

T = TypeVar("T")


def parse_rows(table: Table, finder: RecordingFinder) -> dict[int, Silence]:
    """Silences by line. Faults go to the table; a bad row is kept if its audio can still be checked."""
    times = (row.get(column, "") for row in table.rows.values() for column in TIME_COLUMNS)
    marks = decimal_marks(times, table.delimiter)
    silences: dict[int, Silence] = {}
    line_of_id: dict[str, int] = {}
    for line, cells in table.rows.items():
        row = _Row(cells, marks)
        if silence := row.to_silence(finder, table.is_published_form):
            silences[line] = silence
            first = line_of_id.setdefault(silence.id, line) if cells.get("id") or not row.faults else line
            if first != line:
                row.faults.append(
                    f"duplicate id {shown(silence.id)}, also on line {first}: remove one or change its id"
                )
        if row.faults:
            table.faults[line] += row.faults
    return silences


class _Row:
    """Parses every cell of a row, even after one has failed, so that all its faults are told at once."""

    def __init__(self, cells: dict[str, str], marks: set[str]) -> None:
        self.faults: list[str] = []
        self._cells = cells
        self._marks = marks

    def to_silence(self, finder: RecordingFinder, published: bool) -> Silence | None:
        label = self._attempt(parse_label, self._cell("label"))
        t = self._attempt(self._end_of_speech)
        gap_s = self._attempt(self._gap, label)
        b_onset_s = self._attempt(self._seconds, "b_onset_s")
        turn_s = self._attempt(self._duration, "turn_s")
        source = self._attempt(self._headset if published else self._recording, finder)
        if source is None:
            return None
        audio, channel, conversation, speaker = source
        return Silence(
            id=self._cell("id") or f"{speaker}@{t or 0:.3f}",
            audio=audio,
            t=t or 0.0,
            label=label or "complete",
            gap_s=gap_s,
            b_onset_s=b_onset_s,
            turn_s=turn_s,
            channel=channel,
            group=self._cell("group") or conversation,
            text=self._cell("text"),
            tags=parse_tags(self._cell("tags")),
        )

    def _attempt(self, parse: Callable[..., T], *arguments: object) -> T | None:
        try:
            return parse(*arguments)
        except ScenarioError as error:
            self.faults.append(str(error))
            return None

    def _cell(self, column: str) -> str:
        return self._cells.get(column, "")

    def _seconds(self, column: str) -> float | None:
        return parse_seconds(column, self._cell(column), self._marks)

    def _duration(self, column: str) -> float | None:
        seconds = self._seconds(column)
        if seconds is not None and seconds < 0:
            raise ScenarioError(f"{column} is {seconds:g}: it can't be negative")
        return seconds

    def _end_of_speech(self) -> float:
        if (t := self._duration("t")) is None:
            raise ScenarioError("t has no value: give the end of speech, in seconds")
        return t

    def _gap(self, label: Label | None) -> float | None:
        gap_s = self._duration("gap_s")
        if label == "incomplete":
            if not gap_s:
                raise ScenarioError("a pause needs gap_s: give the seconds from t until the speaker resumes")
            if gap_s > MAX_PAUSE_S:
                raise ScenarioError(
                    f"gap_s {gap_s:g} is over the {MAX_PAUSE_S} s limit for a pause: "
                    f"if it is in milliseconds, write {gap_s / 1000:g}"
                )
        return gap_s

    def _file_name(self, column: str) -> str:
        # Windows Explorer's "Copy as path" adds the quotation marks.
        name = self._cell(column).strip('"')
        if not name:
            raise ScenarioError(f"{column} is empty: name the recording")
        if len(name) > MAX_PATH_CHARS or "\0" in name:
            raise ScenarioError(f"{column} {shown(name)} is not a file name: name the recording")
        return name

    def _recording(self, finder: RecordingFinder) -> tuple[Path, int | None, str, str]:
        """The file, the channel in it, and names for the conversation and the speaker."""
        audio = finder.find(self._file_name("audio"))
        channel = parse_channel(self._cell("channel"))
        name = finder.short_name(audio)
        return audio, channel, name, name if channel is None else f"{name}:{channel}"

    def _headset(self, finder: RecordingFinder) -> tuple[Path, int | None, str, str]:
        """As `_recording`, for the published form, whose `channel` picks a file."""
        meeting = self._file_name("meeting")
        if (headset := parse_channel(self._cell("channel"))) is None:
            raise ScenarioError("channel is empty: give the speaker's headset number")
        return (
            finder.find_headset(meeting, headset),
            0,
            meeting,
            f"{meeting}.{self._cell('speaker') or headset}",
        )
