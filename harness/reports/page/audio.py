"""The audio that a page embeds: what each run heard, as small MP3 clips."""

import base64
import io
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import soundfile
from numpy.typing import NDArray

from harness.base.cache import recording_hash
from harness.base.progress import Progress, notify
from harness.errors import BadInput
from harness.reports.explain import LEAD_IN_S
from harness.sources.fetch import fetch_set
from harness.store.read import Run
from scenarios.conditions import parse_condition
from scenarios.passes import Playback
from scenarios.sets import BUNDLED_SETS
from scenarios.silence import Silence

MAX_CLIPS = 200
# About 24 kbit/s at 16 kHz.
_COMPRESSION = 0.89


class Clip(TypedDict):
    """What the page's player takes. `start` is in seconds from the end of speech."""

    start: float
    url: str


def hearings_of(runs: Sequence[Run]) -> tuple[list[Playback], list[int]]:
    """The distinct hearings, and which of them each run had."""
    heard = [
        Playback(
            parse_condition(each["condition"]),
            each["frame_ms"],
            each["after_s"],
            each.get("wait_s", each["after_s"]),
            each.get("isolated", True),
        )
        for each in (run.record.settings for run in runs)
    ]
    distinct = list(dict.fromkeys(heard))
    return distinct, list(map(distinct.index, heard))


def choose_recordings(runs: Sequence[Run], wanted: bool | None, scenarios: str | None) -> dict[str, Silence]:
    """The silences whose audio may be embedded, by id. Unasked, only a bundled set's."""
    recorded = runs[0].record.scenarios
    is_bundled = recorded.name in BUNDLED_SETS
    if scenarios and not wanted:
        raise BadInput("--scenarios only finds the audio to embed; add --audio, or leave it out")
    if wanted is False or not (wanted or is_bundled):
        return {}
    if not (scenarios or is_bundled):
        raise BadInput(f"a run doesn't record where its audio is; add --scenarios to find {recorded.name}")
    name = scenarios or recorded.name
    # A run that used --limit took the same silences that this limit takes.
    found = fetch_set(name, recorded.silences, tags=recorded.tags)
    if found.fingerprint(recording_hash) == recorded.hash:
        return {silence.id: silence for silence in found.silences}
    mismatch = f"the labels or audio of {name} are not those that {runs[0].name} replayed"
    if wanted:
        raise BadInput(f"{mismatch}; give --scenarios the manifest it ran on, or replay again")
    notify(f"warning: {mismatch}, so the page has no audio")
    return {}


def encode_clips(
    replayed: Sequence[Silence], wanted: Sequence[str], runs: Sequence[Run], progress: Progress
) -> dict[str, list[Clip]]:
    """For as many of the first `wanted` ids as `MAX_CLIPS` allows, a clip for each hearing."""
    hearings, _ = hearings_of(runs)
    clips: dict[str, list[Clip]] = {id: [] for id in wanted[: MAX_CLIPS // len(hearings)]}
    advance = progress("Encoding audio", len(clips) * len(hearings))
    for hearing in hearings:
        for silence, window in hearing.windows(replayed, clips):
            rate = window.sample_rate
            first = max(0, window.offset - round(LEAD_IN_S * rate))
            clips[silence.id].append(mp3_clip(window.samples[first:], rate, (first - window.offset) / rate))
            advance()
    return clips


def mp3_clip(samples: NDArray[np.int16], rate: int, start: float) -> Clip:
    mp3 = io.BytesIO()
    soundfile.write(mp3, samples, rate, format="MP3", compression_level=_COMPRESSION, bitrate_mode="AVERAGE")
    return {"start": start, "url": f"data:audio/mpeg;base64,{base64.b64encode(mp3.getvalue()).decode()}"}
