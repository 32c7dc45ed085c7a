"""Text for the terminal: counts that read well, and users' words kept from acting on it."""

import re
from collections.abc import Mapping
from typing import Any

from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """Never read as markup, and with escape codes and direction overrides made visible."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def label_counts(counts: Mapping[str, Any]) -> str:
    return f"{counted(counts['n_complete'], 'turn end')} and {counted(counts['n_incomplete'], 'pause')}"
