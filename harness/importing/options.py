"""What a user can ask of `import`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Whose silences are wanted, how they are labelled, and where they go.

    Attributes:
        user_channel: The user's channel in the recordings: a number from 0, left or right.
        labels: An RTTM, TextGrid or Audacity file for the recordings, or a folder of them. Repeatable.
        user: The user's name in the labels. Repeatable.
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
    reply_within: float | None = None
    max_pause: float | None = None
    silero: Literal["pipecat", "package"] = "pipecat"
    jobs: int | None = None
    out: Path = Path("silences.csv")
