"""What a command reports, as lines and tables, and how the terminal and Markdown draw them.

The page draws the same tables in its template. Users' words stay text in all three.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import rich.table
from rich import box
from rich.console import Group, RenderableType
from rich.text import Text

DASH = "-"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word, as in split_rate, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?= )")
_STYLES = {"title": "bold", "note": "dim", "caution": "yellow"}


@dataclass(frozen=True)
class Cell:
    """Such as `42%`, `34/80` and `32-53%`."""

    figure: str
    count: str = ""
    range: str = ""

    def __str__(self) -> str:
        return f"{self.figure} {self.count}" if self.count else self.figure


@dataclass(frozen=True)
class Line:
    """A paragraph. `code` is never wrapped, so that it can be pasted."""

    text: str
    style: Literal["plain", "title", "note", "caution", "code"] = "plain"
    colour: str = ""


@dataclass(frozen=True)
class Table:
    """A row of one cell heads the rows below it.

    Attributes:
        word_columns: The columns that hold words, which align left. The rest hold figures.
        narrow: In a terminal, ranges go under their figures and columns stand close.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    notes: Sequence[str] = ()
    word_columns: Sequence[int] = (0,)
    narrow: bool = False

    def only(self, columns: Sequence[int]) -> Self:
        rows = [[row[column] for column in columns if column < len(row)] for row in self.rows]
        return replace(self, headings=[self.headings[column] for column in columns], rows=rows)


Document = list[str | Line | Table]


def shown(value: float | None, form: str = "{:.2f}") -> str:
    return DASH if value is None else form.format(value)


def share(value: float | None) -> str:
    return shown(value, "{:.1%}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def label_counts(counts: Mapping[str, Any]) -> str:
    return f"{counted(counts['n_complete'], 'turn end')} and {counted(counts['n_incomplete'], 'pause')}"


def set_name(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic speech)" if synthetic else name


def visible(text: object) -> str:
    """With escape codes and direction overrides spelt out, so that they can't act on a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def for_terminal(block: str | Line | Table) -> RenderableType:
    if isinstance(block, str):
        return Text(visible(block))
    if isinstance(block, Line):
        return Text(visible(block.text), block.colour or _STYLES.get(block.style, ""))
    table = rich.table.Table(
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, int(not block.narrow)),
        pad_edge=False,
        show_edge=False,
        show_header=any(block.headings),
    )
    for position, heading in enumerate(block.headings):
        justify: Literal["left", "right"] = "left" if position in block.word_columns else "right"
        table.add_column(for_terminal(heading), justify=justify, overflow="fold")
    for row in block.rows:
        table.add_row(*(_terminal_cell(cell, block.narrow, len(row) == 1) for cell in row))
    title: Document = ["", Line(block.title, "title")] if block.title else []
    notes = [Line(note, "note") for note in block.notes]
    return Group(*map(for_terminal, title), *[table] * bool(block.rows), *map(for_terminal, notes))


def _terminal_cell(cell: str | Cell, narrow: bool, is_heading: bool) -> Text:
    text = Text(visible(cell), "bold" if is_heading else "")
    if isinstance(cell, Cell) and cell.range:
        text.append(("\n" if narrow else " ") + visible(cell.range), "dim")
    return text


def as_markdown(document: Document) -> str:
    """For a pull request or a CI summary."""
    return "\n\n".join(paragraph for block in document for paragraph in _paragraphs(block) if paragraph)


def _paragraphs(block: str | Line | Table) -> Iterator[str]:
    match block:
        case Table():
            columns = range(len(block.headings))
            rule = "|".join(":--" if position in block.word_columns else "--:" for position in columns)
            rows = (_markdown_row(row, len(columns)) for row in block.rows)
            yield _escaped(block.title, bold=True)
            if block.rows:
                yield "\n".join([_markdown_row(block.headings, len(columns)), f"|{rule}|", *rows])
            yield from (paragraph for note in block.notes for paragraph in _paragraphs(note))
        case Line(text, "code"):
            yield "\n".join(f"    {line}" for line in visible(text).splitlines())
        case Line(text, "title"):
            yield _escaped(text, bold=True)
        case Line(text) | str(text):
            yield _LIST_MARKER.sub(r"\1\\\2", _escaped(text))


def _markdown_row(row: Sequence[str | Cell], columns: int) -> str:
    texts = (f"{cell} ({cell.range})" if isinstance(cell, Cell) and cell.range else str(cell) for cell in row)
    cells = [_escaped(text, bold=len(row) == 1) for text in texts]
    return f"| {' | '.join(cells + [''] * (columns - len(row)))} |"


def _escaped(text: str, bold: bool = False) -> str:
    # Headings break after a + or a - to stay narrow.
    words = re.sub(r"(?<=[-+])\n", "", visible(text)).split()
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(words))
    return f"**{escaped}**" if escaped and bold else escaped
