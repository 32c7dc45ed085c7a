"""The event log's records. docs/formats.md lists the events and their fields."""

from typing import Any

from scenarios.silence import Silence

# Has `event`, its name, and `at`, in seconds from the labelled end of speech.
Event = dict[str, Any]

# `audio_start` outlines the waveform in `peaks`: per cent of full scale, one for each step of this length.
PEAK_STEP_S = 0.05

SILENCE_FIELDS = ("label", "t", "gap_s", "b_onset_s", "turn_s", "group", "text", "tags")


def labelled(index: int, silence: Silence, events: list[Event]) -> list[Event]:
    """One silence's log as it is stored: its labels first, so that scoring needs no manifest."""
    header = {"event": "silence", "index": index} | {name: getattr(silence, name) for name in SILENCE_FIELDS}
    return [{"id": silence.id} | event for event in (header, *events)]
