"""The `replay` command as a function, for scripts, notebooks and tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec

from harness.options import ReplayOptions
from harness.plan.plugins import Factory
from harness.running.replay import run_replay
from harness.scoring.outcomes import Outcome
from harness.store.read import Run, load_run
from harness.store.summary import Summary, summarise

_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True)
class Result:
    """One configuration's run.

    Attributes:
        name: Its column's heading.
        folder: Where it is saved.
        summary: What `--json` prints for it.
        outcomes: One for each silence, in manifest order.
    """

    name: str
    folder: Path
    summary: Summary
    outcomes: list[Outcome]

    def __repr__(self) -> str:
        return f"<Result {self.name}: {len(self.outcomes)} silences in {self.folder}>"


@dataclass(frozen=True, kw_only=True)
class _Options(ReplayOptions):
    analyzer: str | Factory | Sequence[str | Factory] = ()  # type: ignore[assignment]
    baseline: str | Factory = ReplayOptions.baseline  # type: ignore[assignment]
    audio_filter: str | Factory | Sequence[str | Factory] = ()  # type: ignore[assignment]


def load_result(folder: str | Path, llm_latency: float | None = None) -> Result:
    """A saved run, scored again at another LLM latency if one is given."""
    return _result(load_run(folder, llm_latency))


def _result(run: Run) -> Result:
    return Result(run.name, run.folder, summarise(run), run.outcomes)


def _replay_with(options: Callable[_Arguments, ReplayOptions]) -> Callable[_Arguments, list[Result]]:
    def replay(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> list[Result]:
        """Takes the command's flags as keywords, and returns the runs, the baseline first.

        A plug-in may also be a function or class that makes one. Raises `ValueError` on bad input and
        `RunFailed` when the pipeline does.
        """
        return [_result(run) for run in run_replay(options(*args, **kwargs))]

    return replay


replay = _replay_with(_Options)
