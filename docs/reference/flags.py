"""Writes flags.md from the commands themselves: `python docs/reference/flags.py`."""

import re
from collections.abc import Iterator
from pathlib import Path

from cyclopts import App, Argument

from harness.cli.main import COMMANDS, build_app

PAGE = Path(__file__).with_suffix(".md")
_OPENING = """# Commands and flags

Generated from the commands by `python docs/reference/flags.py`; `replay COMMAND --help` says the same.
A flag means the same in every command, so each is explained where it first appears.
"""


def flags_page() -> str:
    app = build_app()
    commands = {"replay": app} | {f"replay {name}": app[name] for name in COMMANDS}
    explained: set[str] = set()
    return "\n".join([_OPENING, *(line for each in commands.items() for line in _section(*each, explained))])


def _section(title: str, command: App, explained: set[str]) -> Iterator[str]:
    assert command.default_command and command.default_command.__doc__
    yield f"## `{title}`\n\n{_literal(command.default_command.__doc__.splitlines()[0])}\n"
    repeated = []
    for argument in command.assemble_argument_collection(parse_docstring=True):
        if not argument.show or argument.children:
            continue
        name, line = f"`{argument.name}`", _line(argument)
        if line in explained:
            repeated.append(name)
        else:
            explained.add(line)
            yield line
    yield f"\nAs above: {', '.join(repeated)}.\n" if repeated else ""


def _line(argument: Argument) -> str:
    words = [_literal(" ".join((argument.parameter.help or "").split()))]
    if choices := argument.get_choices():
        words.append(f"One of {', '.join(choices)}.")
    default = argument.field_info.default
    if default and default is not argument.field_info.empty:
        words.append(f"Default: {default}.")
    return f"- `{argument.name}`: {' '.join(words)}"


def _literal(text: str) -> str:
    return re.sub(r"[<*]", r"\\\g<0>", text)


if __name__ == "__main__":
    PAGE.write_text(flags_page(), encoding="utf-8")
