"""Audacity's exported labels: start, end, and `speaker` or `speaker: words`."""

from pathlib import Path

from scenarios.errors import ScenarioError
from scenarios.importers.label_text import Entry, parse_lines, parse_time, spoken_words
from scenarios.labelling.speech import Span


def read_audacity(path: Path) -> list[Entry]:
    return parse_lines(path, slice(2), _parse)


def _parse(line: str, marks: set[str]) -> Entry | None:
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
