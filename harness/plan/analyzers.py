"""The kinds of analyzer that a replay can measure. Each is a recipe that a worker process builds."""

import hashlib
import ipaddress
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from analyzers.encoders import pipecat_model_path
from analyzers.files import sha256_of
from analyzers.models import Model
from analyzers.network import int8_overflows
from analyzers.rules import Rule, RuleFile
from analyzers.server.model import ClipModel, find_clip_model
from harness.base.settings import AnalyzerFacts, AskedAs, FittedOn

if TYPE_CHECKING:
    from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
    from pipecat.turns.user_stop import BaseUserTurnStopStrategy
    from yarl import URL

# Pipecat's defaults, which planning can't wait to import. A test holds these to the installed Pipecat's.
SMART_TURN_STOP_SECS = 3.0


class VadSettings(NamedTuple):
    """Pipecat's `VADParams`."""

    confidence: float = 0.7
    start_secs: float = 0.2
    stop_secs: float = 0.2
    min_volume: float = 0.6


@dataclass(frozen=True)
class Analyzer(ABC):
    """Pipecat is imported only in `build`, so that planning does not wait for it."""

    name: str
    stop_secs: float = field(kw_only=True, default=0.0)
    asked_as: AskedAs | None = field(default=None, compare=False, kw_only=True)

    # False where something that `describe` can't see may have changed: a finished run is then never reused.
    is_fully_described: ClassVar[bool] = True
    # Whether `stop_secs`, its backstop, starts there and not at the end of speech.
    counts_from_vad_stop: ClassVar[bool] = False

    @property
    def suits_fast_clock(self) -> bool:
        """False where it may have I/O or threads of its own, which that clock would time wrongly."""
        return True

    @property
    def model_name(self) -> str | None:
        return None

    @property
    def needs_words(self) -> bool:
        """Whether it can't work without transcripts."""
        return False

    @property
    def reads_words(self) -> bool:
        """Whether what they say may matter to it."""
        return False

    @property
    def vad(self) -> VadSettings:
        """The VAD that it runs behind, as far as no flag says otherwise."""
        return VadSettings()

    @property
    def fitted_on(self) -> list[FittedOn]:
        return []

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        """The longest it lets a silence run, in seconds from the end of speech."""
        return max(self.stop_secs + vad_stop_secs * self.counts_from_vad_stop, vad_stop_secs)

    @abstractmethod
    def describe(self) -> AnalyzerFacts:
        """Everything that can change its decisions, as JSON with no absolute path."""

    @abstractmethod
    def build(self) -> "BaseTurnAnalyzer | BaseUserTurnStopStrategy":
        """A new instance, for one call."""


@dataclass(frozen=True)
class ClipAnalyzer(Analyzer):
    """Runs a model that scores a whole clip. `file` is its name, or its path once that has been found."""

    stop_secs: float = SMART_TURN_STOP_SECS
    file: str | Path = "stock"

    @property
    def path(self) -> Path:
        return self.file if isinstance(self.file, Path) else find_clip_model(self.file)

    @property
    def model_name(self) -> str:
        return self.path.stem


@dataclass(frozen=True)
class SmartTurn(ClipAnalyzer):
    """Pipecat's own analyzer."""

    counts_from_vad_stop = True

    def describe(self) -> AnalyzerFacts:
        facts = AnalyzerFacts(kind="smart-turn", model_hash=sha256_of(self.path), stop_secs=self.stop_secs)
        if self.path == pipecat_model_path() and int8_overflows():
            facts["int8_overflows"] = True
        return facts

    def build(self) -> "BaseTurnAnalyzer":
        from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
        from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

        return LocalSmartTurnAnalyzerV3(
            smart_turn_model_path=str(self.path), params=SmartTurnParams(stop_secs=self.stop_secs)
        )


@dataclass(frozen=True)
class Timer(Analyzer):
    stop_secs: float

    def describe(self) -> AnalyzerFacts:
        return {"kind": "timer", "seconds": self.stop_secs}

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers.timer import TimerAnalyzer, TimerParams

        return TimerAnalyzer(params=TimerParams(stop_secs=self.stop_secs))


@dataclass(frozen=True)
class SpeechTimeout(Analyzer):
    """Pipecat's `SpeechTimeoutUserTurnStopStrategy`, which counts from the VAD's stop."""

    stop_secs: float

    needs_words = True
    counts_from_vad_stop = True

    def describe(self) -> AnalyzerFacts:
        return {"kind": "speech-timeout", "seconds": self.stop_secs}

    def build(self) -> "BaseUserTurnStopStrategy":
        from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy

        return SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=self.stop_secs)


@dataclass(frozen=True)
class Streaming(Analyzer):
    model: Model
    rule: Rule
    cadence: Literal["decisions", "continuous"] = "decisions"
    rule_file: RuleFile | None = field(default=None, compare=False)

    @property
    def model_name(self) -> str:
        return self.model.label

    @property
    def needs_words(self) -> bool:
        return self.rule.uses_words

    reads_words = needs_words

    @property
    def vad(self) -> VadSettings:
        return VadSettings(**self.rule.vad.model_dump()) if self.rule.vad else VadSettings()

    @property
    def fitted_on(self) -> list[FittedOn]:
        card, found = self.model.card, []
        if saved := self.rule_file:
            about = map(saved.fitted.get, ("scenarios", "held_out", "llm_latency", "stt_latency"))
            found.append(FittedOn("rule", saved.conversations, *about))
        sets = [*card.about.get("trained_on", []), card.about.get("dev")]
        names = [each.get("name") for each in sets if isinstance(each, dict)]
        return [
            *found,
            FittedOn("model", card.conversations),
            *(FittedOn("model", (), name) for name in names),
        ]

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return max(self.rule.backstop_s + self.rule.hold_s, vad_stop_secs)

    def describe(self) -> AnalyzerFacts:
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


@dataclass(frozen=True)
class LocalGrace(ClipAnalyzer):
    def describe(self) -> AnalyzerFacts:
        return {"kind": "grace", "model_hash": sha256_of(self.path), "stop_secs": self.stop_secs}

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers.grace import GraceAnalyzer, GraceParams

        return GraceAnalyzer(ClipModel(self.path), params=GraceParams(stop_secs=self.stop_secs))


@dataclass(frozen=True)
class Remote(Analyzer):
    """A server, asked once at each VAD stop or by the grace policy."""

    root: "URL" = field(repr=False)
    grace: bool
    served_model: str | None = None

    suits_fast_clock = False
    is_fully_described = False

    @property
    def model_name(self) -> str | None:
        return self.served_model

    def describe(self) -> AnalyzerFacts:
        kind = "grace" if self.grace else "http"
        return {"kind": kind, "server": storable(self.root), "stop_secs": self.stop_secs}

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers.asking import AskingParams
        from analyzers.grace import GraceAnalyzer, GraceParams
        from analyzers.http_analyzer import HttpTurnAnalyzer
        from analyzers.server.client import TurnClient

        if self.grace:
            return GraceAnalyzer(TurnClient(str(self.root)), params=GraceParams(stop_secs=self.stop_secs))
        return HttpTurnAnalyzer(str(self.root), params=AskingParams(stop_secs=self.stop_secs))


def storable(root: "URL") -> str:
    """The address with no credentials, and with a digest in place of a path or another machine's name."""
    is_loopback = root.host == "localhost"
    with suppress(ValueError):
        is_loopback = ipaddress.ip_address(root.host or "").is_loopback
    if is_loopback and root.path == "/":
        return str(root.origin())
    return f"{root.scheme}://server-{hashlib.sha256(str(root.with_user(None)).encode()).hexdigest()[:6]}"
