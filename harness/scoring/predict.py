"""Outcomes without a replay: what decisions made at given times would come to, behind a logged VAD."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.base.events import Block, Event
from harness.base.settings import Settings
from harness.scoring.outcomes import EARLIEST_S, OPENING_LAG_S, Outcome, last_words_s, score_silence
from harness.scoring.replies import heard_at
from scenarios.conditions import parse_condition

Times = NDArray[np.float64]
Flags = NDArray[np.bool_]

_TIMERS_S = np.arange(2, 31) / 10


@dataclass(frozen=True)
class VadSilences:
    """Labelled silences as a VAD heard them. Times are from the label, and infinite for never.

    The VAD stops later than the label says, misses short pauses, and can hear a breath as speech. So each
    labelled silence has a row of the VAD's own, in order, in which a decision would count for it.

    Attributes:
        began_s: Where the VAD put the end of speech.
        noticed_s: When it said so.
        over_s: When it heard speech again, or the audio ended.
        heard_again_s: For each labelled silence, the time up to which a commit splits it.
        opened: Whether the VAD heard the speech before it.
        last_words_s: A commit before this belongs to an earlier silence, and leaves no turn open.
    """

    blocks: NDArray[np.object_]
    began_s: Times
    noticed_s: Times
    over_s: Times
    heard_again_s: Times
    gap_s: Times
    is_end: Flags
    opened: Flags
    last_words_s: Times

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Self:
        rows = [_vad_silences(block.events) for block in blocks]
        table = np.full((len(rows), max([1, *map(len, rows)]), 3), np.inf)
        for padded, row in zip(table, rows, strict=True):
            padded[: len(row)] = np.reshape(row, (-1, 3))
        undecided = [score_silence(_decided(block), 0, 0) for block in blocks]
        return cls(
            np.fromiter(blocks, object, len(blocks)),
            began_s=table[..., 0],
            noticed_s=table[..., 1],
            over_s=table[..., 2],
            heard_again_s=np.array([each.heard_again_s or math.inf for each in undecided]),
            gap_s=np.array([each.gap_s or math.inf for each in undecided]),
            is_end=np.array([each.is_turn_end for each in undecided], bool),
            opened=np.array([each.ended_by != "never_opened" for each in undecided], bool),
            last_words_s=np.array([last_words_s(block.labels) for block in blocks]),
        )

    def rows(self, kept: Flags) -> Self:
        return type(self)(*(getattr(self, field.name)[kept] for field in fields(self)))

    def first(self, times: Times) -> Times:
        """Each silence's first decision that is made before the VAD hears speech, and that counts for it.

        `times` has one for each labelled silence, or one for each of the VAD's. In a pause it may come
        before the label, where the VAD missed the last words, and so cut the turn short.
        """
        times = times[:, None] if times.ndim == 1 else times
        whole_pause = ~self.is_end[:, None] & (self.over_s >= self.gap_s[:, None] + OPENING_LAG_S)
        earliest_s = np.maximum(self.began_s, np.where(whole_pause, -np.inf, EARLIEST_S))
        # An analyzer is given a frame before the VAD's word on it.
        made = (times >= earliest_s) & (times <= self.over_s)
        return np.where(made, times, np.inf).min(axis=1)

    def timer(self, seconds: float) -> Times:
        """When a plain silence timer commits."""
        return self.first(np.maximum(self.noticed_s, self.began_s + seconds).round(4))

    def splits(self, commit_s: Times) -> Flags:
        """Whether each commit splits a pause: `Outcome.split`, quick enough for a search."""
        return self.judged(commit_s) & np.isfinite(commit_s) & (commit_s <= self.heard_again_s)

    def judged(self, commit_s: Times) -> Flags:
        """The pauses that a split rate is a share of: those in which a turn was open, or was cut short."""
        return ~self.is_end & self.opened & (commit_s > np.minimum(self.last_words_s, EARLIEST_S))

    def outcomes(
        self, commit_s: Times, eager_s: Times, by_model: Flags, llm_latency: float, miss_s: float
    ) -> list[Outcome]:
        """Writes the decisions into each block, and scores it as a replay's is scored."""
        commits, eagers = (self.first(times).round(4).tolist() for times in (commit_s, eager_s))
        decided = map(_decided, self.blocks, commits, eagers, by_model.tolist())
        return [score_silence(block, llm_latency, miss_s) for block in decided]


class TimerPoint(NamedTuple):
    seconds: float
    split_rate: float
    response_s: float


def timer_curve(blocks: Sequence[Block], settings: Settings, llm_latency: float) -> list[TimerPoint]:
    """Splits and mean response for a plain timer of each length, shortest first.

    Empty without silences of both labels, and where a timer would wait for more than the VAD: for frames
    that are lost or late, or for a transcript.
    """
    condition = parse_condition(settings["condition"])
    if condition.drop or condition.stall or condition.dropout or settings["pipeline"] == "agent":
        return []
    heard = VadSilences.of(blocks)
    points = []
    for seconds in _TIMERS_S.tolist():
        commit_s = heard.timer(seconds)
        splits = heard.splits(commit_s)[heard.judged(commit_s)]
        ends = commit_s[heard.is_end & np.isfinite(commit_s)]
        if len(splits) and len(ends):
            wait_s = heard_at(ends, ends, llm_latency).mean()
            points.append(TimerPoint(seconds, float(splits.mean()), float(wait_s)))
    return points


def _vad_silences(events: list[Event]) -> list[tuple[float, float, float]]:
    found, over_s = [], math.inf
    for event in reversed(events):
        if event["event"] in ("vad_start", "audio_end"):
            over_s = event["at"]
        elif event["event"] == "vad_stop" and over_s > EARLIEST_S:
            found.append((round(event["at"] - event["stop_secs"], 4), event["at"], over_s))
    return found[::-1]


def _decided(
    block: Block, commit_s: float = math.inf, eager_s: float = math.inf, by_model: bool = False
) -> Block:
    """The block with these decisions in place of its own. Speech opens a turn and ends a speculation."""
    events: list[Event] = []
    if eager_s < commit_s:
        events.append({"event": "eager", "at": eager_s})
    if commit_s < math.inf:
        resumed = any(
            each["event"] == "vad_start" and eager_s < each["at"] < commit_s for each in block.events
        )
        events.append({"event": "score", "at": commit_s, "p": by_model, "positive": by_model, "threshold": 1})
        events.append({"event": "commit", "at": commit_s, "confirmed": eager_s < commit_s and not resumed})
    for event in block.events:
        if event["event"] in ("audio_start", "vad_start", "vad_stop") and "pipeline" not in event:
            events.append(event)
        if event["event"] == "vad_start":
            events.append({"event": "turn_start", "at": event["at"]})
    return Block(block.labels, sorted(events, key=lambda event: event["at"]))
