"""A run's settings as `run.json` and `--json` hold them. A key that some runs lack is `NotRequired`."""

from typing import Any, Literal, NamedTuple, NotRequired, Self

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict


@with_config(ConfigDict(extra="allow"))
class AnalyzerFacts(TypedDict):
    """Everything that can change an analyzer's decisions. Its `kind` says which keys it has."""

    kind: str
    model_hash: NotRequired[str]
    code_hash: NotRequired[str]
    server: NotRequired[str]
    stop_secs: NotRequired[float]
    seconds: NotRequired[float]
    # As `analyzers.rules.Rule` writes and reads it.
    rule: NotRequired[dict[str, Any]]
    cadence: NotRequired[str]
    # Only on a CPU where they do, which changes the scores of Pipecat's own model.
    int8_overflows: NotRequired[bool]


class _Named(TypedDict):
    name: str


class AnalyzerSettings(_Named, AnalyzerFacts):
    """Its name, and then its facts."""


class AskedAs(TypedDict):
    """What names a streaming analyzer on a command line, with no absolute path."""

    analyzer: str
    model: str | None
    precision: str | None
    backstop: float | None


class Vad(TypedDict):
    confidence: float
    start_secs: float
    stop_secs: float
    min_volume: float


@with_config(ConfigDict(extra="allow"))
class Settings(TypedDict):
    """A latency is a mean. If it varies, its two ends are in the `_spread` beside it."""

    analyzer: AnalyzerSettings
    condition: str
    vad: Vad
    frame_ms: float
    llm_latency: float
    llm_latency_spread: NotRequired[list[float]]
    pipeline: Literal["turns", "agent"]
    stt_latency: NotRequired[float]
    stt_latency_spread: NotRequired[list[float]]
    voice_latency: NotRequired[float]
    voice_latency_spread: NotRequired[list[float]]
    transcript_change: NotRequired[float]
    stt_fault: NotRequired[str]
    audio_filter: NotRequired[AnalyzerSettings]
    clock: Literal["fast", "real"]
    cpu_scale: float | None
    after_s: float
    miss_s: float
    # A run that lacks these two played each silence alone.
    wait_s: NotRequired[float]
    isolated: NotRequired[bool]
    # How many silences the paced pass has. A profile has no such pass.
    paced: NotRequired[int]


class Situation(NamedTuple):
    """What a bot is faced with and can't choose, as it can its analyzer and its VAD's settings.

    Runs are "in the same condition" if these are equal, and only such runs are rivals.
    """

    condition: str
    frame_ms: float
    stt_latency: float
    llm_latency: float
    voice_latency: float
    transcript_change: float
    stt_fault: str = "none"

    @classmethod
    def of(cls, settings: Settings, llm_latency: float | None = None) -> Self:
        """`llm_latency` is the one that the run is scored at, if that is not its own."""
        return cls(
            settings["condition"],
            settings["frame_ms"],
            settings.get("stt_latency", 0.0),
            settings["llm_latency"] if llm_latency is None else llm_latency,
            settings.get("voice_latency", 0.0),
            settings.get("transcript_change", 0.0),
            settings.get("stt_fault", "none"),
        )


class FittedOn(NamedTuple):
    """What an analyzer's rule or model has seen.

    Attributes:
        conversations: The start of each recording's hash.
        scenarios: The set's name, which is all that a format 1 file has.
        held_out: Its figures on conversations that it had not seen, nested as a run's are.
        llm_latency, stt_latency: The latencies that they were worked out for.
    """

    what: Literal["rule", "model"]
    conversations: tuple[str, ...]
    scenarios: str | None = None
    held_out: dict[str, Any] | None = None
    llm_latency: float | None = None
    stt_latency: float | None = None
