"""The event log: one type for each kind of line. docs/reference/formats.md says when each is logged.

Stored lines are checked against these types, so a field that older runs lack is `NotRequired`.
"""

from typing import Literal, NamedTuple, NotRequired

# pydantic can't read the standard library's before Python 3.12.
from typing_extensions import TypedDict

from scenarios.silence import Label, Silence

# `audio_start` outlines the waveform in `peaks`: per cent of full scale, one for each step of this length.
PEAK_STEP_S = 0.05
# A frame this late (99th percentile) is about to be overtaken by the next.
LATE_MS = 15.0


class _Timed(TypedDict):
    # Seconds from the labelled end of speech.
    at: float
    # It happened before this silence's window, and still holds at the window's start.
    carried: NotRequired[bool]


class Mark(_Timed):
    event: Literal["vad_start", "turn_start", "eager", "cancel", "stop_timeout", "audio_end"]


class AudioStart(_Timed):
    """Has the latencies that were drawn for this silence, where they vary or are observed."""

    event: Literal["audio_start"]
    peaks: list[int]
    pipeline: NotRequired[Literal["agent"]]
    llm_s: NotRequired[float]
    llm_mean_s: NotRequired[float]
    stt_s: NotRequired[float]
    voice_s: NotRequired[float]
    transcript_changes: NotRequired[bool]
    finals_lost: NotRequired[bool]


class VadStop(_Timed):
    event: Literal["vad_stop"]
    stop_secs: float


class Score(_Timed):
    """The fields after `threshold` come from the streaming detector alone."""

    event: Literal["score"]
    p: float
    positive: bool
    threshold: float | None
    eager_threshold: NotRequired[float | None]
    tau: NotRequired[float]
    stale_s: NotRequired[float]
    stale: NotRequired[bool]
    held_s: NotRequired[float]


class Commit(_Timed):
    event: Literal["commit"]
    confirmed: bool


class Transcript(_Timed):
    event: Literal["transcript"]
    words: int
    text: NotRequired[str]


class LlmCall(_Timed):
    event: Literal["llm_call"]
    call: int
    speculative: bool
    # The user's message that it is asked to answer.
    text: NotRequired[str]


class ReplyStep(_Timed):
    """Only the agent pipeline numbers its calls."""

    event: Literal["reply_ready", "reply_heard", "reply_interrupted", "reply_end"]
    call: NotRequired[int]


class ServerFailed(_Timed):
    event: Literal["server_failure"]
    reason: str


class End(_Timed):
    """On the real clock, it says how late frames were."""

    event: Literal["end"]
    late_ms_p99: NotRequired[float]
    late_ms_max: NotRequired[float]


Event = Mark | AudioStart | VadStop | Score | Commit | Transcript | LlmCall | ReplyStep | ServerFailed | End


class Labels(TypedDict):
    """A block's first line, so that scoring needs no manifest. `index` is the position in the manifest."""

    id: str
    event: Literal["silence"]
    index: int
    label: Label
    t: float
    gap_s: float | None
    b_onset_s: float | None
    turn_s: float | None
    group: str
    text: str
    tags: list[str]


class Block(NamedTuple):
    """One silence's part of the log."""

    labels: Labels
    events: list[Event]


def labelled(index: int, silence: Silence, events: list[Event]) -> Block:
    labels = Labels(
        id=silence.id,
        event="silence",
        index=index,
        label=silence.label,
        t=silence.t,
        gap_s=silence.gap_s,
        b_onset_s=silence.b_onset_s,
        turn_s=silence.turn_s,
        group=silence.group,
        text=silence.text,
        tags=silence.all_tags,
    )
    return Block(labels, events)
