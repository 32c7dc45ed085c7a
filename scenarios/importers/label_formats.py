"""Readers of RTTM, TextGrid and Audacity labels."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from scenarios.cells import decimal_marks, parse_seconds, shown
from scenarios.errors import ScenarioError
from scenarios.labelling.speech import Span
from scenarios.table import Faults, read_bytes, read_text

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


def parse_lines(
    path: Path, time_columns: slice, parse: Callable[[str, set[str]], Entry | None]
) -> list[Entry]:
    """Give `parse` each line that is not blank or a comment, and the file's decimal marks.

    Raises:
        ScenarioError: Once, naming every bad line.
    """
    lines = re.split(r"\r\n?|\n", read_text(path))
    marks = decimal_marks((cell for line in lines for cell in line.split()[time_columns]), " ")
    faults, entries = Faults(path), []
    for number, line in enumerate(map(str.strip, lines), start=1):
        with faults.on(number):
            if line and not _COMMENT.match(line) and (entry := parse(line, marks)):
                entries.append(entry)
    faults.raise_any()
    return entries


def parse_time(column: str, cell: str, marks: set[str]) -> float:
    seconds = parse_seconds(column, cell, marks)
    if seconds is None or seconds < 0:
        raise ScenarioError(f"{column} is {shown(cell)}: write seconds, 0 or more")
    return seconds


# The format's other line types. Anything else is an error, so that a damaged line is not lost unnoticed.
_OTHER_TYPES = frozenset(
    {"SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)


def read_rttm(path: Path) -> list[Entry]:
    return parse_lines(path, slice(3, 5), _rttm_line)


def _rttm_line(line: str, marks: set[str]) -> Entry | None:
    fields = line.split()
    if fields[0].upper() in _OTHER_TYPES:
        return None
    if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10 or fields[7].upper() == "<NA>":
        raise ScenarioError(
            "not an RTTM line: write SPEAKER recording 1 start duration <NA> <NA> speaker <NA> <NA>, "
            "with no space in a name"
        )
    start, duration = parse_time("start", fields[3], marks), parse_time("duration", fields[4], marks)
    return Entry(fields[7], Span(start, round(start + duration, 6)), recording=fields[1])


# Praat's own speech detection gives every file's tier this name.
_UNNAMED = ("silences", "")


def read_textgrid(path: Path) -> list[Entry]:
    read_bytes(path)
    try:
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="silence")
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = " ".join(str(error).split()).partition(". ")[0][:120]
        raise ScenarioError(
            f"can't read {path} as a TextGrid ({reason}): open it in Praat and save it as a text file"
        ) from error
    return [
        Entry(path.stem if tier.name.strip() in _UNNAMED else tier.name.strip(), Span(start, end, words))
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
        for start, end, label in tier.entries
        if (words := spoken_words(label)) is not None
    ]


def read_audacity(path: Path) -> list[Entry]:
    return parse_lines(path, slice(2), _audacity_line)


def _audacity_line(line: str, marks: set[str]) -> Entry | None:
    cells = [cell.strip('"') for cell in line.split(maxsplit=2)]
    start_cell, end_cell, label = [*cells, "", ""][:3]
    if start_cell == "\\":  # The frequency range of the label above.
        return None
    start, end = parse_time("start", start_cell, marks), parse_time("end", end_cell, marks)
    if end < start:
        raise ScenarioError(f"the label ends at {end:g}, before it starts: write start, end and speaker")
    if end == start:
        return None
    speaker, _, said = (part.strip() for part in label.partition(":"))
    if not speaker:
        raise ScenarioError("the label names nobody: call it `speaker` or `speaker: words`")
    words = spoken_words(said) if said else ""
    return None if words is None else Entry(speaker, Span(start, end, words))
