"""One labelled silence."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Label = Literal["complete", "incomplete"]


@dataclass(frozen=True, slots=True)
class Word:
    """One word and when it was said, in seconds. `channel` counts from 0."""

    word: str
    start: float
    end: float
    channel: int | None = None
    speaker: str | int | None = None

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


@dataclass(frozen=True, slots=True)
class Silence:
    """A point where the user stopped speaking, and whether they had finished.

    Attributes:
        id: Stable and unique within its set.
        audio: The recording.
        t: End of speech, in seconds from the start of the recording.
        label: `complete` for a turn end, `incomplete` for a pause.
        gap_s: From `t` until the same speaker resumes. A pause always has it.
        b_onset_s: From `t` until another speaker starts.
        turn_s: How long the turn had lasted at `t`.
        channel: The user's channel in the recording, from 0. None for mono.
        group: The conversation, for intervals and held-out splits.
        text: What was said before the silence.
        tags: Free labels to slice results by.
        words: The user's words around it. `words.with_words` adds this and the rest, which are no labels.
        words_from: Whether they are from a words file or the manifest's text, or unknown.
        word_tags: The tags that its last words give it.
    """

    id: str
    audio: Path
    t: float
    label: Label
    gap_s: float | None = None
    b_onset_s: float | None = None
    turn_s: float | None = None
    channel: int | None = None
    group: str = ""
    text: str = ""
    tags: tuple[str, ...] = ()
    words: tuple[Word, ...] = field(default=(), compare=False, repr=False)
    words_from: Literal["file", "text", ""] = field(default="", compare=False)
    word_tags: tuple[str, ...] = field(default=(), compare=False)

    @property
    def all_tags(self) -> list[str]:
        return list(dict.fromkeys((*self.tags, *self.word_tags)))

    @property
    def is_turn_end(self) -> bool:
        return self.label == "complete"

    @property
    def seed(self) -> int:
        """For what chance adds to its audio, so that every run hears the same."""
        return zlib.crc32(self.id.encode())
