"""What a user can ask of each command. The command line and the Python API share these.

A field is a flag, and its line under `Attributes` is its help. `--help` loads this, so keep imports light.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from harness.errors import BadInput


class Range(NamedTuple):
    """The values that a number may have. In `Annotated`, it is checked for a field of any options."""

    low: float
    high: float

    def check(self, flag: str, value: float | None) -> None:
        """Passes None. NaN is in no range."""
        if value is not None and not self.low <= value <= self.high:
            raise BadInput(
                f"{flag} {value:g} is out of range; give a value from {self.low:g} to {self.high:g}"
            )

    def parse(self, what: str, text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            raise BadInput(
                f"{what} needs a number from {self.low:g} to {self.high:g}, not {text!r}"
            ) from None
        self.check(what, value)
        return value


LLM_LATENCY_S = 0.8
LLM_LATENCY = Range(0, 30)
BACKSTOP = Range(0.1, 20)
PORT = Range(0, 65535)
_VAD_SECS = Range(0.032, 3)
# Elsewhere the default is a test set, which nothing may be fitted on.
DEFAULT_SET = "bundled-dev"

By = Literal["pause-length", "turn-length", "tag", "condition"]
Jobs = Annotated[int | None, Range(1, 256)]
Limit = Annotated[int | None, Range(1, 10_000_000)]
Precision = Literal["int8", "fp32"] | None
Cadence = Literal["decisions", "continuous"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Refuses a value outside its field's `Range` or `Literal`, before any work starts."""

    def __post_init__(self) -> None:
        for field in fields(self):
            values = getattr(self, field.name)
            values = values if isinstance(values, list | tuple) else (values,)
            if field.default == ():
                # From Python, one value stands for a list of one.
                object.__setattr__(self, field.name, tuple(values))
            for value in values:
                _check(flag_of(field.name), value, field.type)


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _check(flag: str, value: Any, kind: object) -> None:
    if isinstance(kind, Range):
        kind.check(flag, value)
    elif get_origin(kind) is not Literal:
        for part in get_args(kind):
            _check(flag, value, part)
    elif value not in (None, *get_args(kind)):
        raise BadInput(f"{flag} is {' or '.join(get_args(kind))}, not {value!r}")


def parse_share(flag: str, value: str | float) -> float:
    """`10%` or `0.1`. A bare 1 or more could be meant either way, so it is refused."""
    text = str(value).strip()
    share = Range(0, 100).parse(flag, text.removesuffix("%"))
    if text.endswith("%"):
        return round(share / 100, 9)
    if share >= 1:
        raise BadInput(f"{flag} {text} is ambiguous; write {text}% or {share / 100:g}")
    return share


@dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    """Which silences, and which model scores them.

    Attributes:
        scenarios: A set's name or a manifest CSV. Default: ami160 once fetched, else bundled.
        model: conversation, published, bundled, frozen or a model folder.
            Default: published once fetched, else conversation.
        precision: Run the model's encoder as int8 or fp32 instead of as it was fitted.
        limit: Take this many silences, a fixed choice with the labels balanced.
    """

    scenarios: str | Path | None = None
    model: str | Path | None = None
    precision: Precision = None
    limit: Limit = None


@dataclass(frozen=True, kw_only=True)
class ChoiceOptions(DataOptions):
    """Which analyzers.

    Attributes:
        analyzer: stock, timer:SECONDS, speech-timeout:SECONDS, far5, far10, far15, one_shot,
            far15+far15_gen30, stock-fp32, grace, a rule file, a Smart Turn .onnx file, an http:// address, or
            your own analyzer or turn configuration, as a .py file or package.module:factory. Repeatable.
        eager: An eager table, such as far15_gen30, for the analyzer that it is named after.
        baseline: The analyzer to compare with, or none.
        cadence: Run the encoder only at decisions, or continuously as published.
        backstop: Seconds of silence that end a turn whatever the model says. Default: the analyzer's own.
    """

    analyzer: Sequence[str] = ()
    eager: str | None = None
    baseline: str = "stock"
    cadence: Cadence = "decisions"
    backstop: Annotated[float | None, BACKSTOP] = None

    @property
    def has_baseline(self) -> bool:
        return str(self.baseline).strip().lower() != "none"


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(Options):
    """What the bot hears, and its services. Several values of a setting make a grid.

    Attributes:
        condition: clean, phone, noise:SNR, babble:SNR, gain:DB, as-recorded, drop:PERCENT, stall:SECONDS or
            dropout:SECONDS; join them with +. Repeatable.
        audio_filter: A Pipecat audio filter in front of the VAD, as package.module:factory or a .py file, or
            none. Repeatable.
        vad_confidence: The VAD's confidence threshold. Default 0.7. Repeatable.
        vad_start_secs: Speech before the VAD opens a turn. Default 0.2. Repeatable.
        vad_stop_secs: Silence before the VAD reports a stop. Default 0.2. Repeatable.
        vad_min_volume: The VAD's least volume. Default 0.6. Repeatable.
        frame_ms: Length of an audio frame.
        llm_latency: Seconds from starting a reply to its first sound. Any latency may be a spread, such as
            0.5-1.2, which is drawn from for each silence.
        pipeline: turns works out when the reply is heard; agent observes it, with a simulated STT, LLM and
            voice. Default: turns, but agent with the next four flags or for whatever reads transcripts.
        stt_latency: Seconds from the end of speech to its final transcript. Default 0. Repeatable.
        stt_fault: What goes wrong with final transcripts: lost:PERCENT, late:SECONDS, unfinalised; or
            no-interims, or none. Join them with +. Repeatable.
        transcript_change: Share of silences whose transcript changes after the eager point. Default 0.
        voice_latency: Seconds that the voice adds once a reply is released. Default 0.
    """

    condition: Sequence[str] = ()
    audio_filter: Sequence[str] = ()
    vad_confidence: Annotated[Sequence[float], Range(0, 1)] = ()
    vad_start_secs: Annotated[Sequence[float], _VAD_SECS] = ()
    vad_stop_secs: Annotated[Sequence[float], _VAD_SECS] = ()
    vad_min_volume: Annotated[Sequence[float], Range(0, 1)] = ()
    frame_ms: Annotated[float, Range(2, 500)] = 20
    llm_latency: float | str = LLM_LATENCY_S
    pipeline: Literal["turns", "agent"] | None = None
    stt_latency: Sequence[float | str] = ()
    stt_fault: Sequence[str] = ()
    transcript_change: Annotated[float | None, Range(0, 1)] = None
    voice_latency: float | str | None = None


@dataclass(frozen=True, kw_only=True)
class AnalyzerOptions(PipelineOptions, ChoiceOptions):
    """Everything that makes a grid of configurations."""


@dataclass(frozen=True, kw_only=True)
class ReplayOptions(AnalyzerOptions):
    """How the replay runs, and where it is saved.

    Attributes:
        tag: Replay only the silences with this tag, such as digits, yes-no, filler or question. Repeatable.
        clock: fast skips idle time; real paces every frame. Default: fast, but real for your own
            classes and for servers.
        paced: Silences to replay in real time as well, to measure CPU, memory and frame time.
        isolated: Play each silence in a pipeline of its own, instead of a call's silences in one pass.
        cpu_scale: On the fast clock, charge compute at this multiple of what it took. 0 repeats exactly.
        jobs: Worker processes. Default: one for each core.
        cluster: A Dask scheduler's address, to run the fast clock on instead of local workers.
        out: The folder that run folders go in.
        fresh: Measure again in place, instead of reusing or resuming a saved run.
    """

    tag: Sequence[str] = ()
    clock: Literal["fast", "real"] | None = None
    paced: Annotated[int, Range(0, 1000)] = 2
    isolated: bool = False
    cpu_scale: Annotated[float, Range(0, 100)] = 1.0
    jobs: Jobs = None
    cluster: str | None = None
    out: str | Path = Path("results")
    fresh: bool = False


@dataclass(frozen=True, kw_only=True)
class EvalOptions(DataOptions):
    """Which rules to judge on the scores.

    Attributes:
        analyzer: A rule's name, far15+far15_gen30, timer:SECONDS or a rule file. Repeatable.
            Default: every table of the model.
        llm_latency: Seconds from starting a reply to its first sound.
        jobs: Worker processes. Default: one for each core.
    """

    analyzer: Sequence[str] = ()
    llm_latency: Annotated[float, LLM_LATENCY] = LLM_LATENCY_S
    jobs: Jobs = None


@dataclass(frozen=True, kw_only=True)
class FitOptions(PipelineOptions, DataOptions):
    """The budgets, the search, and how the result is checked.

    Attributes:
        max_split: The share of pauses in which the turn may be ended, as 10% (the default) or 0.1; or of a
            tag's pauses as well, as digits=5%. Repeatable.
        max_generations: The share of pauses in which the LLM may be called. Left out, no eager replies.
        method: learned fits a scorer and its thresholds; wide, thresholds on the model's own score;
            published is the authors' search.
        max_backstop: The longest backstop that may be chosen, in seconds.
        baseline: The analyzer to compare with, or none.
        held_out: A second set to report on, whole. Default: cross-validation by the manifest's group.
        jobs: Worker processes. Default: one for each core.
        out: The rule file to write. A different rule already there is kept under another name.
    """

    max_split: Sequence[str | float] = ()
    max_generations: str | float | None = None
    method: Literal["learned", "wide", "published"] = "learned"
    max_backstop: Annotated[float, Range(0.2, 20)] = 5.0
    baseline: str = "stock"
    held_out: str | Path | None = None
    jobs: Jobs = None
    out: Path = Path("rule.json")


@dataclass(frozen=True, kw_only=True)
class ImportOptions(Options):
    """Whose silences are wanted, how they are labelled, and where they go.

    Attributes:
        user_channel: The user's channel in the recordings: a number from 0, left or right.
        labels: A transcript (JSON, WebVTT, SRT), labels (RTTM, TextGrid, Audacity) or a folder. Repeatable.
        user: The user's name in the transcript, the labels or the tracks' file names. Repeatable.
        ignore: A tier or label name that is not a speaker. Repeatable.
        ami_dir: The folder with AMI's headset recordings. Default: where the annotations are.
        split: Only the AMI meetings of this split.
        rules: call allows slow replies and one-word answers; meeting, the default for AMI, is as published.
        reply_within: The longest wait for a reply after a turn end, in seconds. Default: 10; meetings 3.
        max_pause: The longest pause, in seconds. Default: 5.
        silero: Whose copy of Silero VAD finds the speech: Pipecat's, or the silero-vad package's.
        jobs: Worker processes. Default: one for each core.
        out: The manifest to write. A different manifest already there is kept under another name.
    """

    user_channel: str | None = None
    labels: Sequence[Path] = ()
    user: Sequence[str] = ()
    ignore: Sequence[str] = ()
    ami_dir: Path | None = None
    split: Literal["train", "dev", "test"] | None = None
    rules: Literal["call", "meeting"] | None = None
    reply_within: Annotated[float | None, Range(0.2, 60)] = None
    max_pause: Annotated[float | None, Range(0.2, 60)] = None
    silero: Literal["pipecat", "package"] = "pipecat"
    jobs: Jobs = None
    out: Path = Path("silences.csv")


@dataclass(frozen=True, kw_only=True)
class ProfileOptions(AnalyzerOptions):
    """How long, how often and under what load.

    Attributes:
        seconds: Length of each call, made of the set's windows one after another.
        repeats: Fresh processes for each analyzer, and searches for --calls max.
        calls: Calls at once on one core, or max to find how many it carries.
        max_late_ms: For --calls max, the limit on frame lateness (p99).
        max_delay_ms: For --calls max, the limit on decision delay (p99).
        soak: Also run one call for this many minutes, and report memory growth.
        out: The folder that the profile is saved under.
    """

    seconds: Annotated[float, Range(1, 3600)] = 60
    repeats: Annotated[int, Range(1, 100)] = 3
    calls: str = "1"
    max_late_ms: Annotated[float, Range(0.1, 10000)] = 20
    max_delay_ms: Annotated[float, Range(0.1, 10000)] = 150
    soak: Annotated[float | None, Range(0.01, 1440)] = None
    out: Path = Path("results")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    """What to train on, and how. The defaults are the published recipe.

    Attributes:
        scenarios: A set's name or a manifest CSV to train on. Repeatable. Default: bundled-dev.
        share: How much of the training each set gets, as 70% or 0.7; one for each set. Default: by size.
        dev: The set that chooses the epoch and fits the tables. Default: a fifth of each set's conversations.
        model: The model whose encoder to use: conversation, published, bundled, frozen or a model folder.
            Default: published once fetched, else conversation.
        precision: Run that encoder as int8 or fp32 instead of as it was fitted.
        window: Seconds that the encoder reads, from 1 to 8. Default: the model's own.
        head: network is the published one, and needs torch; linear is cross-validated, for sets of any size.
        limit: Take this many silences of each set, a fixed choice with the labels balanced.
        augment: Train on this many altered copies of each silence (speed, reverb, noise, phone band,
            digital silence) instead of the recording itself; a linear head takes both.
        distil: How strongly to hold the scores to those of the encoder's own classifier. Try 0.5.
        epochs: Passes over the training windows.
        seed: For the first weights and the batches.
        jobs: Worker processes. Default: one for each core.
        out: The model folder to write. It must not exist.
    """

    scenarios: Sequence[str] = ()
    share: Sequence[str] = ()
    dev: str | None = None
    model: str | None = None
    precision: Precision = None
    window: Annotated[float | None, Range(1, 8)] = None
    head: Literal["network", "linear"] = "network"
    limit: Limit = None
    augment: Annotated[int, Range(0, 100)] = 0
    distil: Annotated[float, Range(0, 100)] = 0.0
    epochs: Annotated[int, Range(1, 1000)] = 8
    seed: Annotated[int, Range(0, 2**31)] = 0
    jobs: Jobs = None
    out: Path = Path("model")


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    """Which model to export, and what to calibrate it on.

    Attributes:
        scenarios: A set's name or a manifest CSV to calibrate on. Default: bundled-dev.
        model: conversation, published, bundled or a model folder. Default: as in a replay.
        precision: Export the model's encoder as int8 or fp32 instead of as it was fitted.
        limit: Take this many silences, a fixed choice with the labels balanced.
        jobs: Worker processes. Default: one for each core.
        out: The ONNX file to write. It must not exist.
    """

    scenarios: str | None = None
    model: str | None = None
    precision: Precision = None
    limit: Limit = None
    jobs: Jobs = None
    out: Path = Path("clip-end.onnx")


@dataclass(frozen=True, kw_only=True)
class PackOptions(Options):
    """The settings that the rule was measured with, as in a replay, and where its wheel goes.

    Attributes:
        eager: An eager table, such as far15_gen30, for a named rule.
        model: The model of a named rule. Default: that of a replay.
        precision: Run the model's encoder as int8 or fp32 instead of as it was fitted.
        cadence: Run the encoder only at decisions, or continuously as published.
        backstop: Seconds of silence that end a turn whatever the model says. Default: the rule's own.
        vad_confidence: The VAD's confidence threshold. Each VAD default is the rule's, or else Pipecat's.
        vad_start_secs: Speech before the VAD opens a turn.
        vad_stop_secs: Silence before the VAD reports a stop.
        vad_min_volume: The VAD's least volume.
        name: The name that the bot imports.
        out: The folder that the wheel goes in.
    """

    eager: str | None = None
    model: str | Path | None = None
    precision: Precision = None
    cadence: Cadence = "decisions"
    backstop: Annotated[float | None, BACKSTOP] = None
    vad_confidence: Annotated[float | None, Range(0, 1)] = None
    vad_start_secs: Annotated[float | None, _VAD_SECS] = None
    vad_stop_secs: Annotated[float | None, _VAD_SECS] = None
    vad_min_volume: Annotated[float | None, Range(0, 1)] = None
    name: str = "turn_detector"
    out: Path = Path("dist")


@dataclass(frozen=True, kw_only=True)
class FetchOptions(Options):
    """What to fetch besides the published encoder and heads, and from where.

    Attributes:
        scenarios: ami160, ami-test, ami-dev, a sample such as ami400 or ami400:7, or none. Default: ami160.
            Repeatable.
        limit: Fetch only the silences that a replay with this --limit takes.
        ami_dir: Cut the audio from this copy of the AMI corpus instead of downloading it.
        stock_fp32: Also fetch the fp32 stock model, which --published needs.
        clip_end: Also fetch the authors' clip-end model.
        unpinned: Accept an encoder and heads that match the host's SHA256SUMS but not the pinned hashes.
        pinned: Go back to the pinned encoder and heads after --unpinned.
    """

    scenarios: Sequence[str] = ()
    limit: Limit = None
    ami_dir: Path | None = None
    stock_fp32: bool = False
    clip_end: bool = False
    unpinned: bool = False
    pinned: bool = False
