"""What a user can ask of `replay fetch`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class FetchOptions:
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
    limit: int | None = None
    ami_dir: Path | None = None
    stock_fp32: bool = False
    clip_end: bool = False
    unpinned: bool = False
    pinned: bool = False
