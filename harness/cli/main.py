"""The `replay` entry point: the commands, a project's default flags, and what failures look like."""

import io
import os
import shlex
import sys
import tomllib
import traceback
from collections.abc import Sequence
from dataclasses import fields
from difflib import get_close_matches
from importlib.metadata import version
from inspect import signature
from pathlib import Path

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from harness.base.progress import notices_to
from harness.cli.output import say
from harness.cli.replay import replay
from harness.errors import BadInput, RunFailed
from harness.options import (
    AnalyzerOptions,
    EvalOptions,
    FitOptions,
    Options,
    ProfileOptions,
    ReplayOptions,
    flag_of,
)

PROJECT_FILE = Path("replay.toml")
# These share with `replay` the set, the model and the bot, as far as they have flags for them.
_SHARING = {"profile": ProfileOptions, "eval": EvalOptions, "fit": FitOptions}

# Each command's function in this package, imported only when it is run, and its summary.
COMMANDS = {
    "fetch": ("data:fetch", "Download the published models and AMI silences."),
    "import": ("data:import_", "Make a manifest from your own recordings or labels."),
    "review": ("data:review", "Listen to a manifest's silences, and correct their labels."),
    "profile": ("replay:profile", "Measure CPU, delay and memory in real time."),
    "eval": ("models:eval", "Score a model and its rules offline, with no pipeline."),
    "fit": ("models:fit", "Find the rule to ship for a set of calls."),
    "pack": ("serve:pack", "Write a rule and its detector as one wheel for a bot."),
    "train": ("models:train", "Train heads, and write a model folder."),
    "export": ("models:export", "Write a model as one file that Pipecat's own analyzer runs."),
    "compare": ("inspect:compare", "Compare saved runs, and say which differences are noise."),
    "show": ("inspect:show", "List a run's worst silences, or draw one as a timeline."),
    "report": ("inspect:report", "Write saved runs as one HTML page."),
    "serve": ("serve:serve", "Serve turn detection over HTTP."),
}
_TRACEBACK = "--traceback"
_RESUMABLE = ("replay", "fetch", "eval", "fit", "train")


def _shown_default(value: object) -> str | None:
    return None if value in ((), None) or value is False else str(value)


def build_app() -> App:
    app = App(
        name="replay",
        version=lambda: version("turn-replay"),
        usage="replay [COMMAND] [OPTIONS]",
        help_epilogue=f"{PROJECT_FILE} may hold default flags. {_TRACEBACK} shows where an error came from.",
        help_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=_shown_default),
        default_command=replay,
        result_action="return_value",
    )
    for name, (function, summary) in COMMANDS.items():
        app.command(f"harness.cli.{function}", name=name, help=summary)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 when done, 1 when a run failed or missed a limit, 2 on bad input, 130 when interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    typed = list(sys.argv[1:] if arguments is None else arguments)
    command, added = None, []
    try:
        added = _project_flags(typed)
        given = [argument for argument in typed + added if argument != _TRACEBACK]
        command, bound, _ = build_app().parse_args(given, print_error=False, exit_on_error=False)
        if added:
            say(f"{PROJECT_FILE} adds {shlex.join(added)}")
        with notices_to(say):
            return command(*bound.args, **bound.kwargs) or 0
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KeyboardInterrupt, CycloptsError, RunFailed, OSError, ValueError) as error:
        message, code = _explained(error, typed + added, command.__name__ if command else "")
        if _TRACEBACK in typed + added:
            say("".join(traceback.format_exception(error)))
        elif isinstance(error, RunFailed) and error.__cause__ and command is replay:
            message += f" ({_TRACEBACK} shows where)"
        elif added and not command:
            message += f" ({PROJECT_FILE} adds {shlex.join(added)})"
        say(f"replay: {message}")
        return code


def _explained(error: BaseException, arguments: Sequence[str], command: str) -> tuple[str, int]:
    from analyzers.errors import AnalyzerError
    from scenarios.errors import ScenarioError

    match error:
        case KeyboardInterrupt():
            return "interrupted; the same command resumes" if command in _RESUMABLE else "interrupted", 130
        case CycloptsError():
            return _usage_mistake(error, arguments), 2
        case RunFailed() | OSError():
            return str(error), 1
        case BadInput() | AnalyzerError() | ScenarioError():
            return str(error), 2
    raise error


def _usage_mistake(error: CycloptsError, arguments: Sequence[str]) -> str:
    command = error.command_chain or ()
    if not command and not arguments[0].startswith("-"):
        near = get_close_matches(arguments[0], COMMANDS, n=1)
        cause = f"no command {arguments[0]!r}." + (f" Did you mean {near[0]}?" if near else "")
    elif isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        cause = f"{error.unused_tokens[0]!r} has no flag. The command goes first, and a flag takes one value."
    else:
        cause = " ".join(str(error).split())
    return f"{cause} See `{' '.join(['replay', *command, '--help'])}`."


def _project_flags(arguments: Sequence[str]) -> list[str]:
    """What `replay.toml` adds to a command line. Its top is for `replay`, and a table is for that command."""
    typed = {argument.partition("=")[0].replace("_", "-") for argument in arguments}
    if not PROJECT_FILE.is_file() or typed & {"--help", "-h", "--version", "--published"}:
        return []
    try:
        project = tomllib.loads(PROJECT_FILE.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(
            f'can\'t read {PROJECT_FILE}: {error}; write lines such as analyzer = "far15"'
        ) from None
    tables = {key.lower(): _as_flags(table) for key, table in project.items() if isinstance(table, dict)}
    if unknown := sorted(tables.keys() - {"replay", *COMMANDS}):
        raise BadInput(f"{PROJECT_FILE} has a table [{unknown[0]}], and there is no such command; remove it")
    flags = _as_flags({key: project[key] for key in project if key.lower() not in tables})
    flags |= tables.pop("replay", {})
    known = _flags_of(ReplayOptions) | {*map(flag_of, signature(replay).parameters), _TRACEBACK}
    for flag in sorted(flags.keys() - known):
        near = get_close_matches(flag, known, n=1, cutoff=0.8)
        advice = f"did you mean {near[0]}?" if near else "another command's goes in its table, such as [fit]"
        raise BadInput(f"{PROJECT_FILE} has {flag}, which is no flag of replay; {advice}")
    command = next((each for each in arguments if each != _TRACEBACK), "")
    if command in COMMANDS:
        shared = _flags_of(_SHARING.get(command, Options)) & (_flags_of(AnalyzerOptions) | {"--jobs"})
        # What `eval` can judge offline is seldom what is replayed.
        shared -= {"--analyzer"} if command == "eval" else set()
        flags = {flag: flags[flag] for flag in flags if flag in shared} | tables.get(command, {})
    # An eager table goes with the analyzer that it was written beside.
    overruled = typed | ({"--eager"} if "--analyzer" in typed else set())
    return [
        flag if value is True else f"{flag}={value}"
        for flag, values in flags.items()
        for value in (values if isinstance(values, list) else [values])
        if flag not in overruled and (flag, value) != (_TRACEBACK, False)
    ]


def _as_flags(table: dict[str, object]) -> dict[str, object]:
    return {flag_of(key.lower().lstrip("-")): value for key, value in table.items()}


def _flags_of(options: type[Options]) -> set[str]:
    return {flag_of(field.name) for field in fields(options)}
