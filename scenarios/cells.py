"""Manifest cells, as people type them and spreadsheets save them."""

import re
from collections.abc import Iterable

from scenarios.errors import ScenarioError
from scenarios.silence import Label

LABEL_WORDS: dict[Label, tuple[str, ...]] = {
    "complete": (
        "complete",
        "completed",
        "end",
        "turn_end",
        "end_of_turn",
        "eot",
        "finished",
        "done",
        "shift",
    ),
    "incomplete": ("incomplete", "pause", "hold", "unfinished", "continue", "mid_turn"),
}
MAX_SECONDS = 10**9

_LABELS = {word: label for label, words in LABEL_WORDS.items() for word in words}
_CHANNELS = {"left": 0, "l": 0, "right": 1, "r": 1, "mono": None}
_NO_VALUE = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "none", "null", "\\n"}
_TIME = re.compile(
    r"(?P<sign>[-+]?)(?:(?:(?P<hours>\d{1,3}):(?=[0-5]?\d:))?(?P<minutes>\d{1,4}):(?=[0-5]\d(?!\d)))?"
    r"(?P<seconds>(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\s*(?P<unit>ms|s|secs?|seconds?)?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL_MARK = re.compile(r"([.,])\d+[^.,]*$")
_FORMULA = re.compile(r"'*[-=+@]")


def shown(cell: str) -> str:
    """A cell for a one-line message: quoted, short, with control characters spelt out."""
    return repr(cell if len(cell) <= 80 else f"{cell[:30]}...{cell[-47:]}")


def listed(names: Iterable[str]) -> str:
    """The start of a list, for a one-line message."""
    quoted = list(map(shown, names))
    return ", ".join(quoted[:10]) + f" and {len(quoted) - 10} more" * (len(quoted) > 10)


def as_keyword(cell: str) -> str:
    """`Gap (s)` and `gap_s` are the same word."""
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = text.strip()
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(cell: str) -> str:
    """Undo `protect`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def parse_label(cell: str) -> Label:
    if label := _LABELS.get(as_keyword(cell)):
        return label
    raise ScenarioError(f"label {shown(cell)} is unknown: write complete (or end), or incomplete (or pause)")


def parse_channel(cell: str) -> int | None:
    word = cell.lower()
    if word in _NO_VALUE or word in _CHANNELS:
        return _CHANNELS.get(word)
    if number := re.fullmatch(r"(\d{1,4})(?:[.,]0+)?", word):
        return int(number[1])
    raise ScenarioError(f"channel {shown(cell)} is unknown: write a number from 0, left or right")


def parse_tags(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, re.split(r"[;|,]", cell))))


def decimal_marks(times: Iterable[str], delimiter: str) -> set[str]:
    """The decimal marks that a file's times show beyond doubt, or else those that its delimiter suggests."""
    clear = (time for time in times if not _THOUSANDS_OR_DECIMAL.fullmatch(time))
    marks = {mark[1] for time in clear if (mark := _DECIMAL_MARK.search(time))}
    return marks or ({".", ","} if delimiter == ";" else {"."})


def parse_seconds(column: str, cell: str, marks: set[str]) -> float | None:
    """Seconds from `83.4`, `83,4`, `1:23.4` or `83400 ms`. `marks` settles what `1,234` means."""
    text = cell.lower().replace("\N{MINUS SIGN}", "-")
    if text in _NO_VALUE:
        return None
    if (doubtful := _THOUSANDS_OR_DECIMAL.fullmatch(text)) and doubtful[1] not in marks:
        whole, rest = text.split(doubtful[1])
        raise ScenarioError(f"{column} {shown(cell)} is ambiguous: write {whole}{rest} or {whole}.{rest}0")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    time = _TIME.fullmatch(text.replace(",", "."))
    if not time or float(time["seconds"]) > MAX_SECONDS:
        raise ScenarioError(f"{column} {shown(cell)} is not a time: write seconds, as 83.4 or 1:23.4")
    seconds = float(time["seconds"])
    if time["minutes"]:
        # Rounded so that 1:23.4 is the very same float as 83.4.
        seconds = round(seconds + 60 * int(time["minutes"]) + 3600 * int(time["hours"] or 0), 9)
    if time["unit"] == "ms":
        seconds = round(seconds / 1000, 9)
    return -seconds if time["sign"] == "-" else seconds
