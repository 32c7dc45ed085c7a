"""What the readers of label files share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scenarios.cells import decimal_marks, parse_seconds, shown
from scenarios.errors import ScenarioError
from scenarios.labelling.speech import Span
from scenarios.manifest_table import MAX_BYTES, Table

_NOT_SPEECH = re.compile(
    r"|<?(?:sil|sp|silent|silence|pause|noise)/?>?|#|(?:\[[^\[\]]*\]\s*)+", re.IGNORECASE
)
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
# Not #VALUE! and its like, which a spreadsheet leaves in place of a time.
_COMMENT = re.compile(r";|#(?![A-Z/0]+[!?\t])")
_ANY_SPEECH = ("sounding", "speech")


class Entry(NamedTuple):
    """One label. `recording` is empty in formats that don't name it."""

    speaker: str
    span: Span
    recording: str = ""


def spoken_words(label: str) -> str | None:
    """A label's words without markup; empty for speech whose words are unknown, None for no speech."""
    if _NOT_SPEECH.fullmatch(label.strip()):
        return None
    return "" if label.strip().lower() in _ANY_SPEECH else " ".join(_MARKUP.sub(" ", label).split())


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise ScenarioError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a label file: split it")


def parse_lines(
    path: Path, time_columns: slice, parse: Callable[[str, set[str]], Entry | None]
) -> list[Entry]:
    """Give `parse` each line that is not blank or a comment, and the file's decimal marks.

    Raises:
        ScenarioError: Once, naming every bad line.
    """
    check_size(path)
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ScenarioError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    marks = decimal_marks((cell for line in lines for cell in line.split()[time_columns]), " ")
    report, entries = Table(path, " ", []), []
    for number, line in enumerate(map(str.strip, lines), start=1):
        try:
            if line and not _COMMENT.match(line) and (entry := parse(line, marks)):
                entries.append(entry)
        except ScenarioError as error:
            report.faults[number].append(str(error))
    report.raise_faults()
    return entries


def parse_time(column: str, cell: str, marks: set[str]) -> float:
    seconds = parse_seconds(column, cell, marks)
    if seconds is None or seconds < 0:
        raise ScenarioError(f"{column} is {shown(cell)}: write seconds, 0 or more")
    return seconds
