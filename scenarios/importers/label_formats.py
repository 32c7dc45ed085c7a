"""Label files, whose times are used as written: RTTM, Audacity's labels and Praat's TextGrids."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from scenarios.cells import MAX_SECONDS, decimal_marks, parse_seconds, shown
from scenarios.errors import ScenarioError
from scenarios.labelling.speech import Span
from scenarios.table import Faults, read_bytes, read_text

_ALIGNERS_SILENCE = re.compile(r"<?(?:sil|sp|silent|silence|pause|noise)/?>?|#", re.IGNORECASE)
_SOUNDS = re.compile(r"(?:\[[^\[\]]*\]\s*)*")
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_ANY_SPEECH = ("sounding", "speech")
# Not #VALUE! and its like, which a spreadsheet leaves in place of a time.
_COMMENT = re.compile(r";|#(?![A-Z/0]+[!?\t])")
# RTTM's other line types. Anything else is an error, so that a damaged line is not lost unnoticed.
_OTHER_TYPES = frozenset(
    {"SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)
# Praat reads quoted texts and free-standing numbers. The rest, and a line from ! on, is comment.
_PRAAT_VALUE = re.compile(r'"((?:[^"]++|"")*+)"|![^\r\n]*|(?<![^\s=])([-+]?\.?\d[\d.eE+-]*+)(?!\S)')
# Praat's speech detection and forced aligners name a tier for what it holds, after any speaker's name.
_TIER = re.compile(r"(?:(.*) - )?(?:(silences|words?|utterances?|)|(phones?|phonemes?))", re.IGNORECASE)


class Entry(NamedTuple):
    """One label, word or cue. Whatever its format doesn't name is empty."""

    speaker: str
    span: Span
    recording: str = ""
    channel: int | None = None


def spoken_words(label: str, *, aligned: bool = True) -> str | None:
    """A label's words without markup; empty for speech whose words are unknown, None for no speech."""
    label = label.strip().encode(errors="replace").decode()  # JSON can hold half a character.
    if _SOUNDS.fullmatch(label) or (aligned and _ALIGNERS_SILENCE.fullmatch(label)):
        return None
    return "" if aligned and label.lower() in _ANY_SPEECH else " ".join(_MARKUP.sub(" ", label).split())


def read_lines(path: Path) -> list[str]:
    """The last is empty if the file ends with a line break."""
    return re.split(r"\r*\n|\r", read_text(path))


def parse_time(column: str, cell: str, marks: set[str]) -> float:
    seconds = parse_seconds(column, cell, marks)
    if seconds is None or seconds < 0:
        raise ScenarioError(f"{column} is {shown(cell)}: write seconds, 0 or more")
    return seconds


def cut_short(path: Path) -> ScenarioError:
    return ScenarioError(f"{path} is cut short: copy or export it again")


def read_rttm(path: Path) -> list[Entry]:
    lines = read_lines(path)
    rows = [fields for line in lines if (fields := line.split()) and fields[0].upper() == "SPEAKER"]
    if rows[1:] and lines[-1].split() == rows[-1] and len(rows[-1]) < min(map(len, rows[:-1])):
        raise cut_short(path)
    return _parse_lines(path, lines, slice(3, 5), _parse_rttm)


def read_audacity(path: Path) -> list[Entry]:
    """Each line is a start, an end, and `speaker` or `speaker: words`."""
    return _parse_lines(path, read_lines(path), slice(2), _parse_audacity)


def _parse_lines(
    path: Path, lines: list[str], time_columns: slice, parse: Callable[[str, set[str]], Entry | None]
) -> list[Entry]:
    """Give `parse` each line that is not blank or a comment, and the file's decimal marks."""
    marks = decimal_marks((cell for line in lines for cell in line.split()[time_columns]), " ")
    faults, entries = Faults(path), []
    for number, line in enumerate(map(str.strip, lines), start=1):
        with faults.on(number):
            if line and not _COMMENT.match(line) and (entry := parse(line, marks)):
                entries.append(entry)
    faults.raise_any()
    # These formats have no end mark, so a cut shows only if it leaves part of a name.
    if entries and lines[-1].endswith(last := entries[-1].speaker):
        names = {entry.speaker for entry in entries[:-1]}
        if last not in names and any(name.startswith(last) for name in names):
            raise cut_short(path)
    return entries


def _parse_rttm(line: str, marks: set[str]) -> Entry | None:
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


def _parse_audacity(line: str, marks: set[str]) -> Entry | None:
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


def read_textgrid(path: Path) -> list[Entry]:
    """The long or short text form. An interval tier is a speaker, who has no name if it is called `words`."""
    data = read_bytes(path)
    try:
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE) else "utf-8")
        tiers = _interval_tiers(text)
    except StopIteration:
        raise cut_short(path) from None
    except ValueError as error:
        raise ScenarioError(
            f"can't read {path} as a TextGrid ({error}): open it in Praat and save it as a text file"
        ) from error
    entries = []
    for name, intervals in tiers:
        level = _TIER.fullmatch(name)
        if not (level and level[3]):
            entries += [
                Entry((level[1] or "") if level else name, Span(max(0.0, start), end, words))
                for start, end, label in intervals
                if end > max(0, start) and (words := spoken_words(label)) is not None
            ]
    return entries


def _interval_tiers(text: str) -> list[tuple[str, list[Span]]]:
    values: Iterator[re.Match[str]] = (value for value in _PRAAT_VALUE.finditer(text) if value.lastindex)

    def take(group: int, kind: str) -> str:
        if (value := next(values))[group] is None:
            raise ValueError(f"line {text.count(chr(10), 0, value.start()) + 1} should hold {kind}")
        return value[group]

    def number() -> float:
        if abs(value := float(take(2, "a number"))) > MAX_SECONDS:
            raise ValueError(f"{value:g} is out of range")
        return value

    def words() -> str:
        return take(1, "quoted text").replace('""', '"')

    if "ooTextFile" not in text[:100] or (words(), words())[1] != "TextGrid":
        raise ValueError("it doesn't begin like one")
    number(), number()
    tiers = []
    for _ in range(0 if "<absent>" in text[:200] else int(number())):
        kind, name, _, _, count = words(), words().strip(), number(), number(), int(number())
        if kind == "IntervalTier":
            tiers.append((name, [Span(number(), number(), words()) for _ in range(count)]))
        else:
            for _ in range(count):
                number(), words()
    if next(values, None):
        raise ValueError("it holds more than its sizes say")
    return tiers
