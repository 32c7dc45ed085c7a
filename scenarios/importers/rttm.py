"""RTTM, the format of speaker diarization."""

from pathlib import Path

from scenarios.errors import ScenarioError
from scenarios.importers.label_text import Entry, parse_lines, parse_time
from scenarios.labelling.speech import Span

# The format's other line types. Anything else is an error, so that a damaged line is not lost unnoticed.
_OTHER_TYPES = frozenset(
    {"SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)


def read_rttm(path: Path) -> list[Entry]:
    return parse_lines(path, slice(3, 5), _parse)


def _parse(line: str, marks: set[str]) -> Entry | None:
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
