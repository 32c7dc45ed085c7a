"""One labelled silence."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Label = Literal["complete", "incomplete"]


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

    @property
    def is_turn_end(self) -> bool:
        return self.label == "complete"

    @property
    def seed(self) -> int:
        """For what chance adds to its audio, so that every run hears the same."""
        return zlib.crc32(self.id.encode())
