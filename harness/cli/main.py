"""The `replay` entry point: the commands, and what each kind of failure looks like."""

import io
import os
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from harness.base.progress import notices_to
from harness.cli.replay import replay
from harness.errors import BadInput, RunFailed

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
_RESUMABLE = ("replay", "fetch", "eval", "fit", "train")


def _shown_default(value: object) -> str | None:
    return None if value in ((), None) or value is False else str(value)


def build_app() -> App:
    app = App(
        name="replay",
        version=lambda: version("turn-replay"),
        usage="replay [COMMAND] [OPTIONS]",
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
    command = None
    try:
        command, bound, _ = build_app().parse_args(arguments, print_error=False, exit_on_error=False)
        with notices_to(_say):
            return command(*bound.args, **bound.kwargs) or 0
    except KeyboardInterrupt:
        resumes = command and command.__name__ in _RESUMABLE
        return _fail("interrupted; the same command resumes" if resumes else "interrupted", 130)
    except CycloptsError as error:
        return _fail(_usage_mistake(error, arguments or sys.argv[1:]), 2)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RunFailed, OSError) as error:
        return _fail(str(error), 1)
    except ValueError as error:
        from analyzers.errors import AnalyzerError
        from scenarios.errors import ScenarioError

        if not isinstance(error, BadInput | AnalyzerError | ScenarioError):
            raise
        return _fail(str(error), 2)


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


def _fail(message: str, code: int) -> int:
    _say(f"replay: {message}")
    return code


def _say(line: str) -> None:
    from harness.cli.output import say

    say(line)
