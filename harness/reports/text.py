"""Keeps users' text from acting on the terminal."""

import re

from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """Never read as markup, and with escape codes and direction overrides made visible."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)
