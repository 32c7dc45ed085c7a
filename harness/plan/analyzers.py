"""The kinds of analyzer that a replay can measure. Each is a recipe that a worker process builds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from analyzers.encoders import pipecat_model_path
from analyzers.files import sha256_of
from analyzers.models import Model
from analyzers.rules import Rule

if TYPE_CHECKING:
    from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
    from pipecat.turns.user_stop.base_user_turn_stop_strategy import BaseUserTurnStopStrategy


@dataclass(frozen=True)
class Detector(ABC):
    """Pipecat is imported only in `build`, so that planning does not wait for it."""

    name: str

    # False where I/O or threads of its own would be timed wrongly by the fast clock.
    suits_fast_clock: ClassVar[bool] = True
    # False where something that `describe` can't see may have changed: a finished run is then never reused.
    is_fully_described: ClassVar[bool] = True

    @property
    def model_name(self) -> str | None:
        return None

    @abstractmethod
    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        """The longest it lets a silence run, in seconds from the end of speech."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Everything that can change its decisions, as JSON with no absolute path."""

    @abstractmethod
    def build(self) -> "BaseTurnAnalyzer | BaseUserTurnStopStrategy":
        """A new instance, for one call."""


@dataclass(frozen=True)
class SmartTurn(Detector):
    """Pipecat's own analyzer, on its own file unless given another."""

    path: Path | None = None
    stop_secs: float = 3.0

    @property
    def model_name(self) -> str:
        return (self.path or pipecat_model_path()).stem

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return vad_stop_secs + self.stop_secs

    def describe(self) -> dict[str, Any]:
        model = sha256_of(self.path or pipecat_model_path())
        return {"kind": "smart-turn", "model_hash": model, "stop_secs": self.stop_secs}

    def build(self) -> "BaseTurnAnalyzer":
        from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
        from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

        return LocalSmartTurnAnalyzerV3(
            smart_turn_model_path=str(self.path) if self.path else None,
            params=SmartTurnParams(stop_secs=self.stop_secs),
        )


@dataclass(frozen=True)
class Timer(Detector):
    seconds: float

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return max(self.seconds, vad_stop_secs)

    def describe(self) -> dict[str, Any]:
        return {"kind": "timer", "seconds": self.seconds}

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers.timer import TimerAnalyzer, TimerParams

        return TimerAnalyzer(params=TimerParams(stop_secs=self.seconds))


@dataclass(frozen=True)
class Streaming(Detector):
    model: Model
    rule: Rule
    cadence: Literal["decisions", "continuous"] = "decisions"

    @property
    def model_name(self) -> str:
        return self.model.label

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return max(self.rule.backstop_s, vad_stop_secs)

    def describe(self) -> dict[str, Any]:
        rule = self.rule.model_dump(mode="json")
        return {
            "kind": "streaming",
            "model_hash": self.model.fingerprint,
            "rule": rule,
            "cadence": self.cadence,
        }

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers import StreamingEOTAnalyzer, StreamingEOTParams

        encoder, heads = self.model.paths
        params = StreamingEOTParams(model=self.model.reference, rule=self.rule, cadence=self.cadence)
        return StreamingEOTAnalyzer(encoder_onnx=encoder, heads_onnx=heads, params=params)
