"""Tables and text for the terminal and Markdown. Users' words stay text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """Never read as markup, and with escape codes and direction overrides made visible."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def label_counts(counts: Mapping[str, Any]) -> str:
    return f"{counted(counts['n_complete'], 'turn end')} and {counted(counts['n_incomplete'], 'pause')}"


def grid(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> Group:
    """Names in the first column and figures in the rest, with notes below."""
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(plain(heading), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return Group("", plain(title, "bold"), table, *(plain(note, "dim") for note in notes))


def shown(value: float | None, form: str = "{:.2f}") -> str:
    return "-" if value is None else form.format(value)


def share(value: float | None) -> str:
    return shown(value, "{:.1%}")


def set_name(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic speech)" if synthetic else name


# An underscore inside a word, as in split_rate, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?= )")


def as_markdown(renderable: RenderableType) -> str:
    return "\n\n".join(filter(None, _blocks(renderable)))


def _blocks(renderable: RenderableType) -> Iterator[str]:
    if isinstance(renderable, Group):
        for part in renderable.renderables:
            yield from _blocks(part)
    elif isinstance(renderable, Table):
        columns = renderable.columns
        rule = "|" + "|".join("--:" if column.justify == "right" else ":--" for column in columns) + "|"
        rows = map(_row, zip(*(column.cells for column in columns), strict=True))
        yield "\n".join([_row(column.header for column in columns), rule, *rows])
    else:
        yield _LIST_MARKER.sub(r"\1\\\2", _text(renderable))


def _row(cells: Iterable[RenderableType]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: RenderableType) -> str:
    line = str(text)
    if isinstance(text, Text) and text.spans and text.spans[-1].style == "dim":
        # Only dimness sets an interval apart from its figure.
        start = text.spans[-1].start
        line = f"{line[:start]} ({line[start:].strip()})"
    # Headings break after a + or a - to stay narrow.
    words = re.sub(r"(?<=[-+])\n", "", line).split()
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(words))
    return f"**{escaped}**" if escaped and isinstance(text, Text) and text.style == "bold" else escaped
