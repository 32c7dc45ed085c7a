"""Rules: thresholds at set lengths of silence that turn scores into decisions."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from analyzers.errors import AnalyzerError
from analyzers.files import text_of
from analyzers.network import Reading
from analyzers.scorer import Scorer
from analyzers.stream import SILENCE_GRID

NEVER = 1.01
PUBLISHED_POINTS = (0.2, 0.5, 1.2)
PUBLISHED_BACKSTOP_S = 3.0
MAX_BACKSTOP_S = 20.0
MAX_HOLD_S = 2.0
MAX_FILE_BYTES = 4 << 20
_SINCE_FORMAT_2 = ("ask_once", "hold_s", "scorer", "vad")

Thresholds = tuple[Annotated[float, Field(ge=0, le=NEVER)], ...]
Precision = Literal["int8", "fp32"]
Stored = TypeVar("Stored", bound=BaseModel)


def decide(score: Any, commit_at: Any, eager_at: Any) -> tuple[Any, Any]:
    """Whether a score commits, and whether, failing that, it is eager. Takes floats or arrays.

    The live analyzer, evaluation and fitting all decide here. A NaN score does neither.
    """
    return score >= commit_at, (score >= eager_at) & (score < commit_at)


class FittedVad(BaseModel):
    """Pipecat's `VADParams`, as they were when a rule was fitted."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    confidence: float = Field(ge=0, le=1)
    start_secs: float = Field(gt=0, le=3)
    stop_secs: float = Field(gt=0, le=3)
    min_volume: float = Field(ge=0, le=1)


class Rule(BaseModel):
    """When to end a turn, and when to start on the reply early.

    Attributes:
        points: Silence lengths at which the score is judged, in seconds.
        commit: At each point, the score that ends the turn. `NEVER` is out of reach.
        eager: At each point, the score that starts a speculative reply, once per silence.
        backstop_s: Silence that ends the turn whatever the model says.
        ask_once: Whether the encoder runs at the first point alone, and later ones reuse its reading.
        hold_s: How long a commit, the backstop or an early reply may wait while speech seems to be starting.
        scorer: Replaces the model's own score.
        vad: The VAD settings that the rule was fitted behind.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    points: tuple[Annotated[float, Field(ge=0, le=MAX_BACKSTOP_S)], ...] = PUBLISHED_POINTS
    commit: Thresholds
    eager: Thresholds | None = None
    backstop_s: float = Field(default=PUBLISHED_BACKSTOP_S, gt=0, le=MAX_BACKSTOP_S)
    ask_once: bool = False
    hold_s: float = Field(default=0.0, ge=0, le=MAX_HOLD_S)
    scorer: Scorer | None = None
    vad: FittedVad | None = None

    @model_validator(mode="after")
    def _one_threshold_a_point(self) -> Self:
        if any(earlier >= later for earlier, later in pairwise(self.points)):
            raise ValueError("points must rise")
        if not self.ask_once and not set(self.points) <= set(SILENCE_GRID):
            raise ValueError(f"without ask_once, points must be among {SILENCE_GRID}")
        if self.scorer and not self.ask_once:
            raise ValueError("a scorer needs ask_once")
        if {len(self.commit), len(self.eager_or_never)} != {len(self.points)}:
            raise ValueError("commit and eager need one threshold for each of the points")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_fields(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        """A rule that needs nothing of format 2 is written, and hashed, as format 1 had it."""
        return {name: value for name, value in dump(self).items() if value or name not in _SINCE_FORMAT_2}

    @property
    def format(self) -> Literal[1, 2]:
        """The first file format that can hold it."""
        return 2 if any(getattr(self, name) for name in _SINCE_FORMAT_2) else 1

    @property
    def uses_words(self) -> bool:
        return bool(self.scorer and self.scorer.words)

    def score(self, reading: Reading, text: str = "") -> float:
        """What the thresholds apply to. `text` is the turn's transcript so far."""
        return self.scorer.score(reading, text) if self.scorer else reading.p_end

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
        conversations: The start of the SHA-256 of each recording that it was fitted on.
    """

    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2] = 1
    rule: Rule
    model: str
    precision: Precision | None = None
    model_fingerprint: str
    fitted: dict[str, Any] = {}
    conversations: tuple[str, ...] = ()


def read_stored(kind: type[Stored], path: Path, what: str) -> Stored:
    """Read one of the project's JSON files, or say in a line why not."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise AnalyzerError(
                f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a {what}; check the path"
            )
        return kind.model_validate_json(text_of(path))
    except ValidationError as error:
        problem = _first_problem(error)
        fix = "upgrade turn-replay" if problem.startswith("format: Input") else "mend it or make it again"
        raise AnalyzerError(f"{path} is not a usable {what} ({problem}); {fix}") from error
    except (OSError, UnicodeDecodeError) as error:
        raise AnalyzerError(f"can't read the {what} {path} ({error}); check the path and the file") from error


def _first_problem(error: ValidationError) -> str:
    """One line from pydantic's many."""
    # A newer format explains whatever else is wrong.
    problem = min(error.errors(), key=lambda each: each["loc"] != ("format",))
    where = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "no such field"
    return f"{where}: {message}" if where else message
