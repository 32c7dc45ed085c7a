"""Who spoke when: what every importer hands to the labeller."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

# Speech with a shorter break than this is one turn.
TURN_BREAK_S = 0.6


class Span(NamedTuple):
    """A stretch of speech, in seconds. An empty `text` means that the words are unknown."""

    start: float
    end: float
    text: str = ""

    @property
    def seconds(self) -> float:
        return elapsed(self.start, self.end)


@dataclass(frozen=True, kw_only=True)
class Speaker:
    """One party to a conversation. Every list is in order of start.

    Attributes:
        name: Unique in the conversation.
        regions: When the voice is heard. They don't overlap, and their ends are the silences.
        utterances: What the other parties react to; it may hold short breaks.
        words: The transcript, in the finest pieces that have times.
    """

    name: str
    regions: Sequence[Span]
    utterances: Sequence[Span]
    words: Sequence[Span] = ()

    @classmethod
    def from_spans(cls, name: str, spans: Iterable[Span]) -> "Speaker":
        """For a source with one layer of times, in any order."""
        ordered = sorted(spans)
        return cls(
            name=name,
            regions=joined(ordered, 0),
            utterances=joined(ordered, TURN_BREAK_S),
            words=[span for span in ordered if span.text],
        )


@dataclass(frozen=True)
class User:
    """A speaker whose silences are wanted, and the recording that holds the voice."""

    speaker: Speaker
    audio: Path
    channel: int | None = None
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conversation:
    """Everyone who speaks in a call or meeting, and which of them are users."""

    name: str
    speakers: Sequence[Speaker]
    users: Sequence[User]


def elapsed(start: float, end: float) -> float:
    """Rounded to the millisecond, so that 20.2 - 20.0 is not just short of 0.2."""
    return round(end - start, 3)


def overlap(first: Span, second: Span) -> float:
    """Negative for the distance between spans that lie apart."""
    return min(first.end, second.end) - max(first.start, second.start)


def joined(spans: Iterable[Span], within_s: float) -> list[Span]:
    """Ordered spans, with those that overlap or are less than `within_s` apart made one."""
    runs: list[list[Span]] = []
    ends: list[float] = []
    for span in spans:
        if runs and elapsed(ends[-1], span.start) < within_s:
            runs[-1].append(span)
            ends[-1] = max(ends[-1], span.end)
        else:
            runs.append([span])
            ends.append(span.end)
    return [Span(run[0].start, end, text_of(run)) for run, end in zip(runs, ends, strict=True)]


def text_of(spans: Iterable[Span]) -> str:
    return " ".join(span.text for span in spans if span.text)


class Timeline:
    """Looks up spans, which may overlap, by time."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans = sorted(spans)
        self._starts = [span.start for span in self._spans]
        self._latest_ends = list(accumulate((span.end for span in self._spans), max))

    def next_onset(self, t: float, early_s: float = 0) -> float | None:
        """From `t` until the first span that starts no more than `early_s` before it."""
        first = self.first_from(t - early_s)
        return elapsed(t, first.start) if first else None

    def latest_end(self, t: float) -> float:
        """Where the spans that start before `t` end."""
        index = bisect_left(self._starts, t)
        return self._latest_ends[index - 1] if index else float("-inf")

    def overlaps(self, start: float, end: float) -> bool:
        return self.latest_end(end) > round(start, 3)

    def first_from(self, t: float) -> Span | None:
        index = bisect_left(self._starts, t)
        return self._spans[index] if index < len(self._spans) else None

    def overlapping(self, span: Span) -> list[Span]:
        near = self.last_within(span.start, span.end, len(self._spans))
        return [other for other in near if other.end > span.start]

    def covered(self, spans: Iterable[Span]) -> float:
        """The seconds of `spans` that these overlap."""
        return sum(overlap(span, other) for span in spans for other in self.overlapping(span))

    def closest(self, span: Span, reach_s: float) -> Span | None:
        """The one that overlaps `span` most, or else the nearest within reach."""
        near = self.overlapping(Span(span.start - reach_s, span.end + reach_s))
        return max(near, key=lambda other: overlap(span, other), default=None)

    def last_within(self, start: float, end: float, most: int) -> list[Span]:
        """Up to `most` spans, the latest, of those that reach into a stretch."""
        stop = bisect_left(self._starts, end)
        return self._spans[max(bisect_right(self._latest_ends, start), stop - most) : stop]
