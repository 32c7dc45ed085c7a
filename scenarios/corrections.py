"""What a review keeps beside a manifest, in `NAME.review/`, so that corrections outlive the next import.

`import.json` has the candidates that import left out, and where the other party is heard.
`corrections.json` has every verdict, oldest first.
"""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from scenarios.audio import probe
from scenarios.errors import ScenarioError
from scenarios.files import drafted, relative_to
from scenarios.manifest import MAX_PAUSE_S
from scenarios.silence import Label, Silence

REVIEWED, CUT_OFF = "reviewed", "cut-off"
# Another import may place the same end of speech a little differently.
SAME_SILENCE_WITHIN_S = 0.25

Verdict = Literal["complete", "incomplete", "drop"]
# A recording, and the channel in it.
Track = tuple[Path, int | None]


class Row(Struct, omit_defaults=True):
    """A silence as it is stored. `audio` is relative to the manifest's folder."""

    id: str
    audio: str
    t: float
    label: Label
    gap_s: float | None = None
    b_onset_s: float | None = None
    turn_s: float | None = None
    channel: int | None = None
    group: str = ""
    text: str = ""
    tags: tuple[str, ...] = ()

    @classmethod
    def of(cls, silence: Silence, manifest: Path) -> "Row":
        fields = {name: getattr(silence, name) for name in cls.__struct_fields__}
        return structs.replace(cls(**fields), audio=relative_to(manifest, silence.audio))

    def silence(self, manifest: Path) -> Silence:
        return replace(Silence(**structs.asdict(self)), audio=manifest.parent / self.audio)


class Candidate(Struct, omit_defaults=True):
    """A silence before any review. `left_out` is import's reason, if it gave it no row."""

    row: Row
    left_out: str = ""


class Correction(Struct, omit_defaults=True):
    """One verdict.

    Attributes:
        gap_s: When the user goes on, if it was made a pause.
        recording_s: The recording's length, which tells it from another of the same name.
        cells: The manifest's row by column, the user's own columns included, for undoing a drop.
        is_waiting: Whether the last import lacked its call.
    """

    before: Candidate
    verdict: Verdict
    gap_s: float | None = None
    recording_s: float | None = None
    cells: list[tuple[str, str]] = []
    is_waiting: bool = False

    def applied_to(self, silence: Silence) -> Silence | None:
        if self.verdict == "drop":
            return None
        stale = (REVIEWED, CUT_OFF) if self.verdict == "complete" else (REVIEWED,)
        tags = (*(tag for tag in silence.tags if tag not in stale), REVIEWED)
        gap_s = silence.gap_s if self.verdict == "complete" or can_be_pause(silence) else self.gap_s
        return replace(silence, label=self.verdict, gap_s=gap_s, tags=tags)


class Corrections(Struct):
    """The verdicts are saved before the manifest is, so a kill between the two can be made good.

    Attributes:
        latest: The last one made or undone.
        latest_on: The manifest's SHA-256 before that. If it still has it, it lacks the change.
    """

    format: Literal[1] = 1
    made: list[Correction] = []
    latest: Correction | None = None
    latest_on: str = ""


class ImportNotes(Struct):
    """`other_party` gives a recording and channel for each user's recording that doesn't hold both sides."""

    format: Literal[1] = 1
    left_out: list[Candidate] = []
    other_party: dict[str, tuple[str, int | None]] = {}


Stored = TypeVar("Stored", Corrections, ImportNotes)
FILE_NAMES = {Corrections: "corrections.json", ImportNotes: "import.json"}


def folder_of(manifest: Path) -> Path:
    return manifest.with_suffix(".review")


def load(kind: type[Stored], manifest: Path) -> Stored:
    path = folder_of(manifest) / FILE_NAMES[kind]
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind) if path.exists() else kind()
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ScenarioError(
            f"can't read {path} ({error}): restore it, upgrade turn-replay, or move it away to start afresh"
        ) from error


def save(stored: Stored, manifest: Path) -> None:
    with drafted(folder_of(manifest) / FILE_NAMES[type(stored)]) as draft:
        draft.write_text(json.dumps(msgspec.to_builtins(stored)), "utf-8")


def can_be_pause(silence: Silence) -> bool:
    return 0 < (silence.gap_s or 0) <= MAX_PAUSE_S


def length_of(recording: Path) -> float | None:
    with suppress(ScenarioError):
        return round(probe(recording).duration_s, 3)
    return None


def merge_import(
    manifest: Path,
    silences: Sequence[Silence],
    left_out: Sequence[tuple[Silence, str]],
    other_party: Mapping[Path, Track],
) -> list[Silence]:
    """The rows for an import to write, with earlier corrections applied. Saves what a review will need.

    A reviewed silence that this import didn't find is kept. Corrections of calls that it lacks wait for them.
    """
    found = {silence.id: (silence, reason) for silence, reason in left_out}
    found |= {silence.id: (silence, "") for silence in silences}
    made, latest = load(Corrections, manifest).made, {}
    successors = _successors(made, [silence for silence, _ in found.values()], manifest)
    for correction in made:
        successor = successors.get((correction.before.row.id, correction.recording_s))
        correction.is_waiting = successor is None
        if successor:
            silence, reason = found.setdefault(successor.id, (successor, "not_found_again"))
            correction.before, correction.cells = Candidate(Row.of(silence, manifest), reason), []
            latest[silence.id] = correction
    if made:
        save(Corrections(made=made), manifest)

    notes = ImportNotes(
        left_out=[Candidate(Row.of(silence, manifest), why) for silence, why in found.values() if why],
        other_party={
            relative_to(manifest, user): (relative_to(manifest, other), channel)
            for user, (other, channel) in other_party.items()
        },
    )
    if notes != ImportNotes() or folder_of(manifest).exists():
        save(notes, manifest)

    restored = [found[name][0] for name in latest if found[name][1]]
    rows = _in_order(silences, restored)
    return list(filter(None, (latest[row.id].applied_to(row) if row.id in latest else row for row in rows)))


def _successors(
    made: Sequence[Correction], found: Sequence[Silence], manifest: Path
) -> dict[tuple[str, float | None], Silence]:
    """What each reviewed silence has become, by its id and its recording's length."""
    if not made:
        return {}
    # An id starts with the call and the speaker. A manifest written by hand has only its recordings to go by.
    tracks: dict[object, list[Silence]] = defaultdict(list)
    relative, measured = cache(lambda audio: relative_to(manifest, audio)), cache(length_of)
    for silence in sorted(found, key=_time):
        tracks[_speaker(silence.id)].append(silence)
        tracks[relative(silence.audio), silence.channel or 0].append(silence)

    successors, pairs = {}, []
    for key, row in {(each.before.row.id, each.recording_s): each.before.row for each in made}.items():
        track = tracks.get(_speaker(row.id)) or tracks.get((row.audio, row.channel or 0))
        if not track or _differ(measured(track[0].audio), key[1]):
            continue
        successors[key] = replace(row.silence(manifest), audio=track[0].audio, channel=track[0].channel)
        first = bisect_left(track, row.t - SAME_SILENCE_WITHIN_S, key=_time)
        near = track[first : bisect_right(track, row.t + SAME_SILENCE_WITHIN_S, key=_time)]
        pairs += [(abs(silence.t - row.t), key, silence) for silence in near]
    paired: set[object] = set()
    for _, key, silence in sorted(pairs, key=lambda pair: pair[0]):
        if paired.isdisjoint((key, silence.id)):
            paired |= {key, silence.id}
            successors[key] = silence
    return successors


def _differ(length_s: float | None, other_s: float | None) -> bool:
    return length_s is not None and other_s is not None and abs(length_s - other_s) > SAME_SILENCE_WITHIN_S


def _in_order(silences: Sequence[Silence], more: Sequence[Silence]) -> Sequence[Silence]:
    """With more among them, each in its place in its recording."""
    if not more:
        return silences
    places = {audio: place for place, audio in enumerate(dict.fromkeys(s.audio for s in (*silences, *more)))}
    return sorted([*silences, *more], key=lambda silence: (places[silence.audio], silence.t))


def _speaker(silence_id: str) -> str:
    return silence_id.rpartition("@")[0] or silence_id


def _time(silence: Silence) -> float:
    return silence.t
