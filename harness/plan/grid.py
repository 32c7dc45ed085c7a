"""One configuration is one column of the table: a detector, what it hears, and the clock."""

import math
import re
from dataclasses import asdict, dataclass, fields, replace
from itertools import product
from typing import Any, Literal

from analyzers.rules import MAX_BACKSTOP_S
from harness.base.checks import check_range
from harness.errors import BadInput
from harness.options import AnalyzerOptions, ReplayOptions
from harness.plan.analyzers import Detector
from harness.plan.names import choose_detectors
from scenarios.conditions import Condition, parse_condition
from scenarios.window import AFTER_S

# A dash between two numbers, and not a sign.
_DASH = re.compile(r"(?<=[\d.])\s*-")


@dataclass(frozen=True)
class Latency:
    """Seconds, uniform from `low` to `high`."""

    low: float = 0.0
    high: float = 0.0

    def __str__(self) -> str:
        return f"{self.low:g}-{self.high:g}" if self.varies else f"{self.low:g}"

    @property
    def varies(self) -> bool:
        return self.low != self.high

    @property
    def mean(self) -> float:
        return self.at(0.5)

    def at(self, quantile: float) -> float:
        return round(self.low + quantile * (self.high - self.low), 4) if self.varies else float(self.low)

    def describe(self, name: str) -> dict[str, Any]:
        """Settings: the mean under `name` and, if it varies, its ends beside it."""
        return {name: self.mean} | ({f"{name}_spread": [self.low, self.high]} if self.varies else {})


def parse_latency(flag: str, given: float | str, longest: float) -> Latency:
    """From `0.8` or `0.5-1.2`."""
    try:
        ends = [float(part) for part in _DASH.split(str(given), maxsplit=1)]
    except ValueError:
        raise BadInput(f"{flag} needs seconds, such as 0.8 or 0.5-1.2, not {given!r}") from None
    for end in ends:
        check_range(flag, end, 0, longest)
    if ends[0] > ends[-1]:
        raise BadInput(f"{flag} {given} runs backwards; write {ends[-1]:g}-{ends[0]:g}")
    return Latency(ends[0], ends[-1])


MAX_CONFIGURATIONS = 500
# The published cost of a turn that never ends, which is also stock's backstop.
STANDARD_MISS_S = 3.2
_BACKSTOP_MARGIN_S = 0.8
# So that a transcript comes before a turn counts as missed.
_MAX_STT_S = 3
_VAD_RANGES = {"confidence": (0, 1), "start_secs": (0.032, 3), "stop_secs": (0.032, 3), "min_volume": (0, 1)}


@dataclass(frozen=True)
class VadSettings:
    """Pipecat's `VADParams`, with its defaults."""

    confidence: float = 0.7
    start_secs: float = 0.2
    stop_secs: float = 0.2
    min_volume: float = 0.6


@dataclass(frozen=True)
class AgentSettings:
    """The services that the agent pipeline has beside the LLM."""

    stt_latency: Latency = Latency()
    voice_latency: Latency = Latency()
    transcript_change: float = 0.0

    def describe(self) -> dict[str, Any]:
        return {
            **self.stt_latency.describe("stt_latency"),
            **self.voice_latency.describe("voice_latency"),
            "transcript_change": float(self.transcript_change),
        }


@dataclass(frozen=True)
class Configuration:
    """`variant` names what sets it apart from others of the same detector in a grid.

    With an `llm_spread`, `llm_latency` is its mean. With no `agent`, the pipeline is the default one.
    """

    detector: Detector
    condition: Condition = Condition()
    vad: VadSettings = VadSettings()
    frame_ms: float = 20
    llm_latency: float = 0.8
    clock: Literal["fast", "real"] = "fast"
    cpu_scale: float = 1.0
    variant: str = ""
    llm_spread: Latency | None = None
    agent: AgentSettings | None = None

    @property
    def llm(self) -> Latency:
        return self.llm_spread or Latency(self.llm_latency, self.llm_latency)

    @property
    def name(self) -> str:
        return f"{self.detector.name} {self.variant}".strip()

    @property
    def miss_s(self) -> float:
        """What a turn that never ends costs: never less than waiting for the backstop."""
        backstop_s = self.condition.time_to_deliver(self.detector.backstop_after_speech(self.vad.stop_secs))
        return round(max(STANDARD_MISS_S, backstop_s), 3)

    @property
    def after_s(self) -> float:
        """How much audio follows the end of speech: enough for the backstop to fire."""
        return AFTER_S if self.miss_s == STANDARD_MISS_S else self.miss_s + _BACKSTOP_MARGIN_S

    @property
    def hearing(self) -> tuple[object, ...]:
        """Equal for configurations whose VAD gets the same frames and gives the same answers."""
        return self.condition, self.vad, self.frame_ms, self.after_s

    def describe(self) -> dict[str, Any]:
        """Everything that can change an outcome."""
        return {
            "analyzer": {"name": self.detector.name} | self.detector.describe(),
            "condition": str(self.condition),
            "vad": asdict(self.vad),
            "frame_ms": float(self.frame_ms),
            **self.llm.describe("llm_latency"),
            "pipeline": "agent" if self.agent else "turns",
            **(self.agent.describe() if self.agent else {}),
            "clock": self.clock,
            "cpu_scale": float(self.cpu_scale) if self.clock == "fast" else None,
            "after_s": self.after_s,
            "miss_s": self.miss_s,
        }


def plan_configurations(
    options: AnalyzerOptions, clock: Literal["fast", "real"] | None, cpu_scale: float = 1.0
) -> list[Configuration]:
    """Every detector at every combination of settings, the baseline first."""
    check_range("--backstop", options.backstop, 0.1, MAX_BACKSTOP_S)
    check_range("--frame-ms", options.frame_ms, 2, 500)
    llm = parse_latency("--llm-latency", options.llm_latency, 30)
    agents = _agents(options)
    check_range("--cpu-scale", cpu_scale, 0, 100)
    axes = {setting: _vad_values(options, setting) for setting in _VAD_RANGES}
    conditions = list(dict.fromkeys(map(parse_condition, options.condition))) or [Condition()]
    detectors = choose_detectors(options)
    count = len(detectors) * len(conditions) * len(agents) * math.prod(map(len, axes.values()))
    if count > MAX_CONFIGURATIONS:
        raise BadInput(
            f"this grid has {count} configurations and the limit is {MAX_CONFIGURATIONS}; give fewer values"
        )

    configurations = []
    for condition, agent, values in product(conditions, agents, product(*axes.values())):
        chosen = dict(zip(axes, values, strict=True))
        variant = " ".join(
            f"{setting}={value:g}" for setting, value in chosen.items() if len(axes[setting]) > 1
        )
        variant = f"{condition} {variant}".strip() if len(conditions) > 1 else variant
        variant = f"{variant} stt={agent.stt_latency}".strip() if agent and len(agents) > 1 else variant
        configurations += [
            Configuration(
                detector,
                condition=condition,
                vad=VadSettings(**chosen),
                frame_ms=options.frame_ms,
                llm_latency=llm.mean,
                clock=clock or ("fast" if detector.suits_fast_clock else "real"),
                cpu_scale=cpu_scale,
                variant=variant,
                llm_spread=llm if llm.varies else None,
                agent=agent,
            )
            for detector in detectors
        ]
    return configurations


def _agents(options: AnalyzerOptions) -> list[AgentSettings | None]:
    """One for each STT latency, or None alone for the default pipeline."""
    if options.pipeline not in (None, "turns", "agent"):
        raise BadInput(f"--pipeline is turns or agent, not {options.pipeline!r}")
    flags = {
        "--stt-latency": options.stt_latency or None,
        "--transcript-change": options.transcript_change,
        "--voice-latency": options.voice_latency,
    }
    given = [flag for flag, value in flags.items() if value is not None]
    if given and options.pipeline == "turns":
        raise BadInput(f"{given[0]} needs the agent pipeline; leave out --pipeline turns")
    if not given and options.pipeline != "agent":
        return [None]
    check_range("--transcript-change", options.transcript_change, 0, 1)
    voice = parse_latency("--voice-latency", 0 if options.voice_latency is None else options.voice_latency, 5)
    stts = dict.fromkeys(parse_latency("--stt-latency", each, _MAX_STT_S) for each in options.stt_latency)
    return [AgentSettings(stt, voice, options.transcript_change or 0) for stt in stts or [Latency()]]


def _vad_values(options: AnalyzerOptions, setting: str) -> list[float]:
    values = [float(value) for value in dict.fromkeys(getattr(options, f"vad_{setting}"))]
    for value in values:
        check_range(f"--vad-{setting.replace('_', '-')}", value, *_VAD_RANGES[setting])
    return values or [getattr(VadSettings, setting)]


_PUBLISHED = ReplayOptions(
    scenarios="ami160",
    model="published",
    baseline="stock-fp32",
    analyzer=("far10", "far15", "far15+far15_gen30"),
)
# These change how long the run takes, but not what a silence is asked to do.
_FREE = ("limit", "cadence")


def as_published(options: ReplayOptions) -> ReplayOptions:
    """The authors' four rows. A flag that would make them other rows is refused."""
    fixed = {f.name: getattr(_PUBLISHED, f.name) for f in fields(AnalyzerOptions) if f.name not in _FREE}
    for name, value in fixed.items():
        given = getattr(options, name)
        if (tuple(given) if isinstance(given, list) else given) not in (value, getattr(ReplayOptions, name)):
            flag = f"--{name.replace('_', '-')}"
            raise BadInput(f"--published uses the authors' settings, so it can't take {flag}; leave one out")
    return replace(options, **fixed)
