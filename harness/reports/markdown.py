"""The terminal's tables and notes as Markdown, for a pull request or a CI summary."""

import re
from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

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
