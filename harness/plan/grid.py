"""From options to configurations. One is a column of the table: an analyzer, what it hears, and the clock."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress, product
from typing import Literal, NamedTuple

import numpy as np

from harness.base.settings import Settings, Vad
from harness.errors import BadInput
from harness.options import (
    LLM_LATENCY,
    LLM_LATENCY_S,
    AnalyzerOptions,
    PipelineOptions,
    Range,
    ReplayOptions,
    flag_of,
)
from harness.plan.analyzers import Analyzer, Remote, VadSettings
from harness.plan.plugins import Plugin
from scenarios.conditions import Condition, parse_condition
from scenarios.passes import Playback
from scenarios.sets import ScenarioSet
from scenarios.window import AFTER_S

Clock = Literal["fast", "real"]

MAX_CONFIGURATIONS = 500
# The published cost of a turn that never ends, which is also stock's backstop.
STANDARD_MISS_S = 3.2
_BACKSTOP_MARGIN_S = 0.8
# So that a transcript comes before a turn counts as missed.
_STT_LATENCY = Range(0, 3)
_VOICE_LATENCY = Range(0, 5)
_AGENT_OPTIONS = ("stt_latency", "stt_fault", "transcript_change", "voice_latency")

_PUBLISHED = ReplayOptions(
    scenarios="ami160",
    model="published",
    baseline="stock-fp32",
    analyzer=("far10", "far15", "far15+far15_gen30"),
)
# These change how long a `--published` run takes, but not what a silence is asked to do.
_FREE = ("limit", "cadence")


class Latency(NamedTuple):
    """A simulated service's seconds, uniform from `low` to `high`."""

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


def parse_latency(flag: str, given: float | str, allowed: Range) -> Latency:
    """From `0.8` or `0.5-1.2`."""
    try:
        # A dash between two numbers, and not a sign.
        ends = [float(part) for part in re.split(r"(?<=[\d.])\s*-", str(given), maxsplit=1)]
    except ValueError:
        raise BadInput(f"{flag} needs seconds, such as 0.8 or 0.5-1.2, not {given!r}") from None
    for end in ends:
        allowed.check(flag, end)
    if ends[0] > ends[-1]:
        raise BadInput(f"{flag} {given} runs backwards; write {ends[-1]:g}-{ends[0]:g}")
    return Latency(ends[0], ends[-1])


class SttFaults(NamedTuple):
    """What goes wrong with transcripts. `lost` is the per cent of silences that get no final."""

    lost: float = 0.0
    late_s: float = 0.0
    unfinalised: bool = False
    no_interims: bool = False

    def __str__(self) -> str:
        names = (f"lost:{self.lost:g}", f"late:{self.late_s:g}", "unfinalised", "no-interims")
        return "+".join(compress(names, self)) or "none"


def parse_stt_faults(text: str) -> SttFaults:
    """Parts joined by `+`, such as `lost:10+no-interims`."""
    faults = SttFaults()
    for part in text.lower().replace("_", "-").split("+"):
        match part.strip().removesuffix("%").partition(":"):
            case "lost", _, share:
                faults = faults._replace(lost=Range(0, 100).parse("lost:PERCENT", share or "100"))
            case "late", _, seconds:
                faults = faults._replace(late_s=Range(0, 10).parse("late:SECONDS", seconds))
            case "unfinalised" | "unfinalized", "", _:
                faults = faults._replace(unfinalised=True)
            case "no-interims", "", _:
                faults = faults._replace(no_interims=True)
            case name, _, _ if name != "none":
                raise BadInput(
                    f"no STT fault {part!r}; choose from lost:PERCENT, late:SECONDS, unfinalised, "
                    "no-interims or none"
                )
    return faults


class AgentSettings(NamedTuple):
    """The services that the agent pipeline has beside the LLM."""

    stt: Latency = Latency()
    voice: Latency = Latency()
    transcript_change: float = 0.0
    stt_faults: SttFaults = SttFaults()


class Draws(NamedTuple):
    """What chance decides for one silence: its latencies, and what befalls its transcript."""

    llm_s: float
    stt_s: float
    voice_s: float
    transcript_changes: bool
    finals_lost: bool


@dataclass(frozen=True)
class Configuration:
    """`variant` names what sets it apart from others of the same analyzer in a grid.

    With no `agent`, the pipeline is the default one.
    """

    analyzer: Analyzer
    condition: Condition = Condition()
    vad: VadSettings = VadSettings()
    frame_ms: float = PipelineOptions.frame_ms
    llm: Latency = Latency(LLM_LATENCY_S, LLM_LATENCY_S)
    agent: AgentSettings | None = None
    clock: Clock = "fast"
    cpu_scale: float = 1.0
    variant: str = ""
    isolated: bool = False
    audio_filter: Plugin | None = None

    @property
    def name(self) -> str:
        return f"{self.analyzer.name} {self.variant}".strip()

    @property
    def miss_s(self) -> float:
        """What a turn that never ends costs: never less than waiting for the backstop."""
        backstop_s = self.condition.time_to_deliver(self.analyzer.backstop_after_speech(self.vad.stop_secs))
        if (agent := self.agent) and any(agent.stt_faults):
            # A late final, and the wait for more after one that is not finalised.
            backstop_s = max(backstop_s, agent.stt.high + agent.stt_faults.late_s + 1)
        return round(max(STANDARD_MISS_S, backstop_s), 3)

    @property
    def is_fully_described(self) -> bool:
        return self.analyzer.is_fully_described and not self.audio_filter

    @property
    def after_s(self) -> float:
        """How much audio follows the end of speech: enough for the backstop to fire."""
        return AFTER_S if self.miss_s == STANDARD_MISS_S else self.miss_s + _BACKSTOP_MARGIN_S

    @property
    def slowest_reply_s(self) -> float:
        return self.llm.high + (self.agent.voice.high if self.agent else 0)

    @property
    def playback(self) -> Playback:
        """Where replies are observed, the caller waits to hear the last one that a window can start."""
        wait_s = round(self.after_s + (self.slowest_reply_s if self.agent else 0), 3)
        return Playback(self.condition, self.frame_ms, self.after_s, wait_s, self.isolated)

    @property
    def has_plain_vad(self) -> bool:
        """Whether the VAD's answers follow from the audio and `vad` alone. A plug-in can change the VAD."""
        return not isinstance(self.analyzer, Plugin) and not self.audio_filter

    def draw(self, silence_id: str) -> Draws:
        """Seeded by the silence, so that every analyzer meets the same values."""
        llm, stt, voice, change, loss = np.random.default_rng(list(silence_id.encode())).random(5).tolist()
        agent = self.agent or AgentSettings()
        latencies = self.llm.at(llm), agent.stt.at(stt), agent.voice.at(voice)
        return Draws(*latencies, change < agent.transcript_change, loss < agent.stt_faults.lost / 100)

    def describe(self) -> Settings:
        """Everything that can change an outcome."""
        settings: Settings = {
            "analyzer": {"name": self.analyzer.name, **self.analyzer.describe()},
            "condition": str(self.condition),
            "vad": Vad(**self.vad._asdict()),  # type: ignore[typeddict-item]
            "frame_ms": float(self.frame_ms),
            "llm_latency": self.llm.mean,
            "pipeline": "agent" if self.agent else "turns",
            "clock": self.clock,
            "cpu_scale": float(self.cpu_scale) if self.clock == "fast" else None,
            "after_s": self.after_s,
            "miss_s": self.miss_s,
            "wait_s": self.playback.wait_s,
            "isolated": self.isolated,
        }
        if self.llm.varies:
            settings["llm_latency_spread"] = list(self.llm)
        if self.audio_filter:
            settings["audio_filter"] = {"name": self.audio_filter.name, **self.audio_filter.describe()}
        if agent := self.agent:
            if any(agent.stt_faults):
                settings["stt_fault"] = str(agent.stt_faults)
            settings["stt_latency"], settings["voice_latency"] = agent.stt.mean, agent.voice.mean
            settings["transcript_change"] = float(agent.transcript_change)
            if agent.stt.varies:
                settings["stt_latency_spread"] = list(agent.stt)
            if agent.voice.varies:
                settings["voice_latency_spread"] = list(agent.voice)
        return settings


def plan_grid(
    analyzers: Sequence[Analyzer],
    options: PipelineOptions,
    clock: Clock | None,
    cpu_scale: float = 1.0,
    filters: Sequence[Plugin | None] = (None,),
) -> list[Configuration]:
    """Every analyzer at every combination of settings."""
    if clock == "fast" and (server := next((each for each in analyzers if isinstance(each, Remote)), None)):
        raise BadInput(
            f"the fast clock can't time a server such as {server.name}; leave --clock out, or give real"
        )
    llm = parse_latency("--llm-latency", options.llm_latency, LLM_LATENCY)
    agents = _agents(analyzers, options)
    conditions = list(dict.fromkeys(map(parse_condition, options.condition))) or [Condition()]
    given = {name: getattr(options, f"vad_{name}") for name in VadSettings._fields}
    axes = {name: list(dict.fromkeys(map(float, values))) for name, values in given.items() if values}
    count = len(analyzers) * len(filters) * len(conditions) * len(agents) * math.prod(map(len, axes.values()))
    if count > MAX_CONFIGURATIONS:
        raise BadInput(
            f"this grid has {count} configurations and the limit is {MAX_CONFIGURATIONS}; give fewer values"
        )

    configurations = []
    for condition, agent, audio_filter, values in product(
        conditions, agents, filters, product(*axes.values())
    ):
        vad = dict(zip(axes, values, strict=True))
        variant = [str(condition)] if len(conditions) > 1 else []
        variant += [f"{name}={value:g}" for name, value in vad.items() if len(axes[name]) > 1]
        variant += [f"stt={agent.stt}"] if agent and len(set(options.stt_latency)) > 1 else []
        variant += (
            [str(agent.stt_faults)] if agent and any(agent.stt_faults) and options.stt_fault[1:] else []
        )
        variant += [f"filter={audio_filter.name}"] if audio_filter and len(filters) > 1 else []
        is_fast = not audio_filter or audio_filter.suits_fast_clock
        configurations += [
            Configuration(
                analyzer,
                condition=condition,
                vad=analyzer.vad._replace(**vad),
                frame_ms=options.frame_ms,
                llm=llm,
                agent=agent,
                clock=clock or ("fast" if is_fast and analyzer.suits_fast_clock else "real"),
                cpu_scale=cpu_scale,
                variant=" ".join(variant),
                audio_filter=audio_filter,
            )
            for analyzer in analyzers
        ]
    return configurations


def on_set(
    grid: Sequence[Configuration], found: ScenarioSet, conditions: Sequence[str], isolated: bool = False
) -> list[Configuration]:
    """A user's recordings are heard as they are. Naming `clean` levels them in every condition that was
    given, so that the others differ from it in nothing else.
    """
    if found.as_recorded and not any("clean" in condition.lower() for condition in conditions):
        grid = [replace(each, condition=replace(each.condition, as_recorded=True)) for each in grid]
    return [replace(each, isolated=True) if isolated else each for each in grid]


def _agents(analyzers: Sequence[Analyzer], options: PipelineOptions) -> list[AgentSettings | None]:
    """One for each STT, or None alone for the default pipeline. If one analyzer needs an STT, all get it."""
    needing = [flag_of(name) for name in _AGENT_OPTIONS if getattr(options, name) not in (None, ())]
    needing += [f"{each.name}, which waits for transcripts," for each in analyzers if each.needs_words]
    if needing and options.pipeline == "turns":
        raise BadInput(
            f"{needing[0]} needs the agent pipeline; give --pipeline agent, or leave --pipeline out"
        )
    may_read = any(each.reads_words for each in analyzers)
    if options.pipeline == "turns" or not (options.pipeline or needing or may_read):
        return [None]
    faults = dict.fromkeys(map(parse_stt_faults, options.stt_fault or ["none"]))
    voice = parse_latency("--voice-latency", options.voice_latency or 0, _VOICE_LATENCY)
    stts = dict.fromkeys(
        parse_latency("--stt-latency", each, _STT_LATENCY) for each in options.stt_latency or [0]
    )
    return [
        AgentSettings(stt, voice, options.transcript_change or 0, fault)
        for stt, fault in product(stts, faults)
    ]


def as_published(options: ReplayOptions) -> ReplayOptions:
    """The authors' four rows. A flag that would make them other rows is refused."""
    fixed = {f.name: getattr(_PUBLISHED, f.name) for f in fields(AnalyzerOptions) if f.name not in _FREE}
    for name, value in fixed.items():
        if getattr(options, name) not in (value, getattr(ReplayOptions, name)):
            raise BadInput(
                f"--published uses the authors' settings, so it can't take {flag_of(name)}; leave one out"
            )
    return replace(options, **fixed, isolated=True)
