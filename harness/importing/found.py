"""What importing gives, whatever the source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import BadInput
from scenarios.audio import AudioInfo, probe
from scenarios.labelling.outcome import Labelled


@dataclass
class Found(Labelled):
    """Labelled silences, and what the user should know about them."""

    conversations: int = 0
    notes: list[str] = field(default_factory=list)


def probe_user(recording: Path, channel: int | None) -> AudioInfo:
    """A recording's header, once it is clear which of its channels is the user's."""
    info = probe(recording)
    if channel is None and info.channels > 1:
        raise BadInput(
            f"{recording.name} has {info.channels} channels; "
            "name the user's with --user-channel (0 is left, 1 right)"
        )
    if (channel or 0) >= info.channels:
        raise BadInput(
            f"{recording.name} has no channel {channel}; --user-channel counts its {info.channels} from 0"
        )
    return info


def some(names: Sequence[str], most: int = 5) -> str:
    """The start of a list, for a one-line message."""
    listed = ", ".join(name[:80] for name in names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed
