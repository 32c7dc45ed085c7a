"""Times in the names of tracks, and lining up tracks that started at different moments.

LiveKit records each party from when they join, and names the file for that second. Pipecat's examples name
files for when they were saved, and their tracks start together.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile

from scenarios.audio import SAMPLE_RATE, probe, read_audio, to_samples

_STARTED, _SAVED = r"\d{4}-\d\d-\d\dT\d{6}", r"\d{8}_\d{6}"
_STAMP = re.compile(rf"(?<!\d)(?:({_STARTED})|{_SAVED})(?!\d)")
_TRACK_ID = re.compile(r"[-_]TR_[A-Za-z\d]+")
# Parties who join further apart than this are taken to be in different calls.
_JOIN_WITHIN_S = 30
_BLOCK = 60 * SAMPLE_RATE


def without_track_id(name: str) -> str:
    return _TRACK_ID.sub("", name)


def at_nearby_times(name: str) -> list[str]:
    """The name with each time that another track of its call may have."""
    if not (stamp := _STAMP.search(name)) or (own := _seconds(stamp[0])) is None:
        return []
    form = "%Y-%m-%dT%H%M%S" if stamp[1] else "%Y%m%d_%H%M%S"
    times = (datetime.fromtimestamp(own + by, UTC) for by in range(-_JOIN_WITHIN_S, _JOIN_WITHIN_S + 1))
    return [name.replace(stamp[0], time.strftime(form)) for time in times]


def started_after(track: Path, first: Path) -> float:
    """By how many seconds, going by their names."""
    stamps = (_STAMP.search(file.stem) for file in (track, first))
    own, other = (_seconds(stamp[1]) if stamp and stamp[1] else None for stamp in stamps)
    return 0 if own is None or other is None else own - other


def write_delayed(track: Path, delay_s: float, path: Path) -> None:
    """A copy as FLAC, with silence before it, or without its start if the delay is negative."""
    delay = to_samples(delay_s)
    with path.open("wb") as raw, soundfile.SoundFile(raw, "w", SAMPLE_RATE, 1, format="FLAC") as file:
        file.write(np.zeros(max(1, delay)))
        for start in range(max(0, -delay), to_samples(probe(track).duration_s), _BLOCK):
            file.write(read_audio(track, start, start + _BLOCK, channel=0).clip(-1, 1))


def _seconds(stamp: str) -> float | None:
    with suppress(ValueError):
        time = datetime.strptime(re.sub(r"\D", "", stamp) + "Z", "%Y%m%d%H%M%S%z")
        return time.timestamp() if 2000 <= time.year < 3000 else None
    return None
