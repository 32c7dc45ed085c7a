"""What a user can ask of a replay. The command line and the Python API share these."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Which silences, and which model scores them.

    Attributes:
        scenarios: A set's name or a manifest CSV. Default: ami160 once fetched, else bundled.
        model: published, bundled, frozen or a model folder. Default: published once fetched, else bundled.
        precision: Run the model's encoder as int8 or fp32 instead of as it was fitted.
        limit: Take this many silences, a fixed choice with the labels balanced.
    """

    scenarios: str | Path | None = None
    model: str | Path | None = None
    precision: Literal["int8", "fp32"] | None = None
    limit: int | None = None


@dataclass(frozen=True, kw_only=True)
class AnalyzerOptions(DataOptions):
    """Which analyzers, and how they hear. Several values of a setting make a grid.

    Attributes:
        analyzer: stock, timer:SECONDS, far5, far10, far15, one_shot, far15+far15_gen30, stock-fp32, grace,
            a rule file, a Smart Turn .onnx file, an http:// address, a .py file or package.module:factory.
            Repeatable.
        eager: An eager table, such as far15_gen30, for the analyzer that it is named after.
        baseline: The analyzer to compare with, or none.
        cadence: Run the encoder only at decisions, or continuously as published.
        backstop: Seconds of silence that end a turn whatever the model says. Default: the analyzer's own.
        condition: clean, phone, noise:SNR, babble:SNR, gain:DB, as-recorded, drop:PERCENT, stall:SECONDS or
            dropout:SECONDS; join them with +. Repeatable.
        vad_confidence: The VAD's confidence threshold. Default 0.7. Repeatable.
        vad_start_secs: Speech before the VAD opens a turn. Default 0.2. Repeatable.
        vad_stop_secs: Silence before the VAD reports a stop. Default 0.2. Repeatable.
        vad_min_volume: The VAD's least volume. Default 0.6. Repeatable.
        frame_ms: Length of an audio frame.
        llm_latency: Seconds from starting a reply to its first sound. Any latency may be a spread, such as
            0.5-1.2, which is drawn from for each silence.
        pipeline: turns works out when the reply is heard; agent observes it, with a simulated STT, LLM and
            voice. Default: turns, but agent with any of the next three flags.
        stt_latency: Seconds from the end of speech to its final transcript. Default 0. Repeatable.
        transcript_change: Share of silences whose transcript changes after the eager point. Default 0.
        voice_latency: Seconds that the voice adds once a reply is released. Default 0.
    """

    analyzer: Sequence[str] = ()
    eager: str | None = None
    baseline: str = "stock"
    cadence: Literal["decisions", "continuous"] = "decisions"
    backstop: float | None = None
    condition: Sequence[str] = ()
    vad_confidence: Sequence[float] = ()
    vad_start_secs: Sequence[float] = ()
    vad_stop_secs: Sequence[float] = ()
    vad_min_volume: Sequence[float] = ()
    frame_ms: float = 20
    llm_latency: float | str = 0.8
    pipeline: Literal["turns", "agent"] | None = None
    stt_latency: Sequence[float | str] = ()
    transcript_change: float | None = None
    voice_latency: float | str | None = None

    def __post_init__(self) -> None:
        # From Python, one value stands for a list of one.
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == () and not isinstance(value, list | tuple):
                object.__setattr__(self, field.name, (value,))


@dataclass(frozen=True, kw_only=True)
class ReplayOptions(AnalyzerOptions):
    """How the replay runs, and where it is saved.

    Attributes:
        clock: fast skips idle time; real paces every frame. Default: fast, but real for your own code
            and for servers.
        paced: Silences to replay in real time as well, to measure CPU, memory and frame time.
        cpu_scale: On the fast clock, charge compute at this multiple of what it took. 0 repeats exactly.
        jobs: Worker processes. Default: one for each core.
        cluster: A Dask scheduler's address, to run the fast clock on instead of local workers.
        out: The folder that run folders go in.
    """

    clock: Literal["fast", "real"] | None = None
    paced: int = 2
    cpu_scale: float = 1.0
    jobs: int | None = None
    cluster: str | None = None
    out: str | Path = Path("results")
