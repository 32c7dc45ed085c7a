"""A clip is the frames that one call plays. Its log is cut into a block of events for each silence."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from harness.base.events import PEAK_STEP_S, AudioStart, End, Event
from scenarios.passes import Pass, Playback
from scenarios.window import PassAudio, Window
from scenarios.words import Word, moved

# The events of each silence of a clip.
Blocks = list[list[Event]]

_ROUNDING_S = 0.001
# By then the VAD has heard that a pause is over.
_RESUMED_S = 0.5
_NEW_TURN_S = 1.0
_OUTAGE_S = 0.2
# Each lasts from its own event to the other.
_STATES = {"vad_start": "vad_stop", "turn_start": "commit"}
_REPLY_EVENTS = ("llm_call", "reply_ready", "reply_heard")
_NEW_ACTIVITY = ("vad_start", "turn_start", "eager", "commit")


class Cue(NamedTuple):
    """A silence's place in a clip, in seconds from the clip's start.

    Attributes:
        expected_s: When the silence before it is over.
        start_s: Where its window begins.
        stop_s: Where that ends.
        peaks: The outline of that window's waveform.
    """

    silence_id: str = ""
    end_of_speech_s: float = 0.0
    expected_s: float = 0.0
    start_s: float = 0.0
    stop_s: float = math.inf
    peaks: Sequence[int] = ()


@dataclass(frozen=True)
class Clip:
    """Frames of 16-bit audio with the time each is due. A call's log is timed from the first cue.

    Attributes:
        words: What the user says, or None if that is unknown.
        turn_starts_s: When the caller starts a new turn, having let the bot finish.
    """

    frames: list[tuple[float, bytes]]
    sample_rate: int
    cues: Sequence[Cue] = (Cue(),)
    words: Sequence[Word] | None = None
    turn_starts_s: Sequence[float] = ()

    @property
    def duration_s(self) -> float:
        return self.frames[-1][0]

    @property
    def end_of_speech_s(self) -> float:
        return self.cues[0].end_of_speech_s

    def up_to(self, position: int) -> "Clip":
        """The same call, hung up when this silence's window ends."""
        frames = [frame for frame in self.frames if frame[0] <= self.cues[position].stop_s + _ROUNDING_S]
        return replace(self, frames=frames, cues=self.cues[: position + 1])


def load_clip(one_pass: Pass, playback: Playback) -> Clip:
    return clip_of(playback.audio(one_pass), playback)


def clip_of(audio: PassAudio, playback: Playback) -> Clip:
    cues, over_s = [], 0.0
    for position, (silence, end_s) in enumerate(zip(audio.silences, audio.ends_s, strict=True)):
        window = audio.window(position, playback.watched_s(silence))
        start_s = end_s - window.offset / audio.sample_rate
        is_last = position + 1 == len(audio.silences)
        stop_s = math.inf if is_last else end_s + playback.watched_s(silence)
        cues.append(Cue(silence.id, end_s, min(over_s, end_s), start_s, stop_s, _peaks(window)))
        over_s = end_s + (playback.wait_s if silence.is_turn_end else (silence.gap_s or 0) + _RESUMED_S)
    frames = playback.condition.deliveries(audio, playback.frame_ms)
    words = list(_words_heard(audio, [due for due, _ in frames], playback))
    has_words = any(silence.words_from for silence in audio.silences)
    return Clip(
        frames, audio.sample_rate, cues, words if has_words else None, _turn_starts(audio, cues, words)
    )


def _words_heard(audio: PassAudio, due: Sequence[float], playback: Playback) -> Iterator[Word]:
    """A dropout loses the words that fall in it, and a stall holds them up."""
    said = sorted(
        dict.fromkeys(word for each in audio.silences for word in each.words), key=attrgetter("middle")
    )
    for word in (word for piece in audio.pieces for word in moved(said, *piece)):
        arrives = due[min(bisect_left(due, word.middle), len(due) - 1)]
        if arrives - word.middle < _OUTAGE_S + playback.frame_ms / 1000:
            yield word
        elif not playback.condition.dropout:
            yield replace(word, start=arrives, end=max(arrives, word.end))


def _turn_starts(audio: PassAudio, cues: Sequence[Cue], words: Sequence[Word]) -> list[float]:
    """After each turn end's wait, and at words that follow a long gap which is no labelled pause."""
    labelled = list(zip(audio.silences, cues, strict=True))
    starts = [cue.expected_s for (before, _), (_, cue) in pairwise(labelled) if before.is_turn_end]
    pauses = [cue.end_of_speech_s for silence, cue in labelled if not silence.is_turn_end]
    for before, word in pairwise(words):
        if word.start - before.end > _NEW_TURN_S and not any(
            before.start < at < word.middle for at in pauses
        ):
            starts.append(word.start)
    return starts


def _peaks(window: Window) -> list[int]:
    steps = np.arange(0, len(window.samples), round(PEAK_STEP_S * window.sample_rate))
    peaks = np.maximum.reduceat(np.abs(window.samples, dtype=np.float32), steps)
    return np.ceil(peaks * (100 / 32768)).astype(int).tolist()


def cut_log(
    log: Sequence[Event], clip: Clip, openings: Mapping[str, AudioStart], lateness: Sequence[float] = ()
) -> Blocks:
    """Each silence's events, timed from its label. On the real clock, `lateness` has each frame's."""
    due, late = np.array([at for at, _ in clip.frames]), np.array(lateness)
    blocks = []
    for cue in clip.cues:
        start, stop = (at - clip.end_of_speech_s for at in (cue.start_s, min(cue.stop_s, clip.duration_s)))
        own = [event for event in log if event["at"] >= start - _ROUNDING_S]
        if cue is not clip.cues[-1]:
            own = [
                event for event in own if event["at"] <= stop and event["event"] not in ("audio_end", "end")
            ]
            own += [{"event": "audio_end", "at": stop}, *_replies_after(log, stop)]
            own.append({"event": "end", "at": own[-1]["at"]})
        if len(late):
            own[-1] = _with_lateness(own[-1], late[(due >= cue.start_s) & (due <= cue.stop_s)])
        carried = _carried([event for event in log if event["at"] < start - _ROUNDING_S], own)
        block: list[Mapping[str, Any]] = [
            {**openings[cue.silence_id], "at": start, "peaks": list(cue.peaks)},
            *({**event, "at": start, "carried": True} for event in carried),
            *own,
        ]
        shift = cue.end_of_speech_s - clip.end_of_speech_s
        blocks.append([cast(Event, {**event, "at": round(event["at"] - shift, 4) + 0.0}) for event in block])
    return blocks


def _carried(earlier: Sequence[Event], own: Sequence[Event]) -> Iterator[Event]:
    """Speech or a turn that is still open when a window begins, and calls whose replies fall within it."""
    calls = {event.get("call") for event in own}
    yield from (event for event in earlier if event["event"] == "llm_call" and event["call"] in calls)
    for edges in _STATES.items():
        last = next((event for event in reversed(earlier) if event["event"] in edges), None)
        if last and last["event"] == edges[0]:
            yield last


def _replies_after(events: Sequence[Event], stop: float) -> Iterator[Event]:
    """A reply that is on its way when a window ends is waited for."""
    later = (event for event in events if event["at"] > stop)
    undisturbed = takewhile(lambda event: event["event"] not in _NEW_ACTIVITY, later)
    return (event for event in undisturbed if event["event"] in _REPLY_EVENTS)


def _with_lateness(end: Event, seconds: np.ndarray) -> End:
    p99, worst = (np.percentile(seconds, [99, 100]) * 1000).tolist() if len(seconds) else (0.0, 0.0)
    return End(event="end", at=end["at"], late_ms_p99=round(p99, 2), late_ms_max=round(worst, 2))
