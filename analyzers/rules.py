"""Rules: thresholds at set lengths of silence that turn scores into decisions."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from analyzers.errors import AnalyzerError
from analyzers.stream import SILENCE_GRID

NEVER = 1.01
PUBLISHED_POINTS = (0.2, 0.5, 1.2)
PUBLISHED_BACKSTOP_S = 3.0
MAX_BACKSTOP_S = 20.0

Thresholds = tuple[Annotated[float, Field(ge=0, le=NEVER)], ...]
Precision = Literal["int8", "fp32"]
Stored = TypeVar("Stored", bound=BaseModel)


def decide(score: Any, commit_at: Any, eager_at: Any) -> tuple[Any, Any]:
    """Whether a score commits, and whether, failing that, it is eager. Takes floats or arrays.

    The live analyzer, evaluation and fitting all decide here. A NaN score does neither.
    """
    return score >= commit_at, (score >= eager_at) & (score < commit_at)


class Rule(BaseModel):
    """When to end a turn, and when to start on the reply early.

    Attributes:
        points: Silence lengths at which the model is asked, in seconds.
        commit: At each point, the score that ends the turn. `NEVER` is out of reach.
        eager: At each point, the score that starts a speculative reply, once per silence.
        backstop_s: Silence that ends the turn whatever the model says.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    points: tuple[float, ...] = PUBLISHED_POINTS
    commit: Thresholds
    eager: Thresholds | None = None
    backstop_s: float = Field(default=PUBLISHED_BACKSTOP_S, gt=0, le=MAX_BACKSTOP_S)

    @model_validator(mode="after")
    def _one_threshold_a_point(self) -> Self:
        if list(self.points) != [point for point in SILENCE_GRID if point in self.points]:
            raise ValueError(f"points must be a rising selection of {SILENCE_GRID}")
        if {len(self.commit), len(self.eager_or_never)} != {len(self.points)}:
            raise ValueError("commit and eager need one threshold for each of the points")
        return self

    @property
    def eager_or_never(self) -> Thresholds:
        return (NEVER,) * len(self.points) if self.eager is None else self.eager

    @property
    def thresholds(self) -> dict[float, tuple[float, float]]:
        """Commit and eager thresholds at each point that can decide anything."""
        rows = zip(self.points, self.commit, self.eager_or_never, strict=True)
        return {
            at: (commit, eager)
            for at, commit, eager in rows
            if min(commit, eager) <= 1 and at < self.backstop_s
        }

    def decision_times(self, scores: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """When the model would commit and go eager, in seconds of silence; infinite for never.

        Args:
            scores: (silences, points), NaN where the speaker had resumed. The backstop is left to the caller.
        """
        commits, eagers = decide(scores, np.array(self.commit), np.array(self.eager_or_never))
        points = np.array([point if point < self.backstop_s else np.inf for point in self.points])
        commit_s = np.where(commits, points, np.inf).min(axis=1, initial=np.inf)
        eager_s = np.where(eagers, points, np.inf).min(axis=1, initial=np.inf)
        return commit_s, np.where(eager_s < commit_s, eager_s, np.inf)


class RuleFile(BaseModel):
    """A rule as `replay fit` saves it, tied to the model whose scores it was fitted on.

    Attributes:
        model: The model's name, or its folder relative to this file.
        precision: The encoder's precision, where it was not the model's default.
        model_fingerprint: `Model.fingerprint` of that model.
        fitted: What it was fitted on and what it predicts, for the reader.
    """

    format: Literal[1] = 1
    rule: Rule
    model: str
    precision: Precision | None = None
    model_fingerprint: str
    fitted: dict[str, Any] = {}


def read_stored(kind: type[Stored], path: Path, what: str) -> Stored:
    """Read one of the project's JSON files, or say in a line why not."""
    try:
        return kind.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        problem = _first_problem(error)
        fix = "upgrade turn-replay" if problem.startswith("format: Input") else "mend it or make it again"
        raise AnalyzerError(f"{path} is not a usable {what} ({problem}); {fix}") from error
    except (OSError, UnicodeDecodeError) as error:
        raise AnalyzerError(f"can't read the {what} {path} ({error}); check the path and the file") from error


def _first_problem(error: ValidationError) -> str:
    """One line from pydantic's many."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message
