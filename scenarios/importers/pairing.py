"""Sorting recordings and label files into calls, by their names.

A call may have a recording and a label file for each party, and one label file may cover many calls.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import NamedTuple

from scenarios.audio import probe
from scenarios.decoding import SUFFIXES
from scenarios.errors import ScenarioError
from scenarios.importers.label_formats import Entry, read_audacity, read_rttm, read_textgrid
from scenarios.importers.stamps import at_nearby_times, without_track_id
from scenarios.importers.transcripts import read_captions, read_json
from scenarios.recordings import readable

# Of several files for one call, the first kind here that names the user is read.
LABEL_READERS = {".textgrid": read_textgrid, ".rttm": read_rttm, ".txt": read_audacity}
TRANSCRIPT_READERS = {".json": read_json, ".vtt": read_captions, ".srt": read_captions}
READERS = LABEL_READERS | TRANSCRIPT_READERS
WORDS_FILE = ".words.json"
USUAL_USERS = ("user", "caller", "customer")
_USUAL_OTHERS = {"bot", "agent", "assistant"}
# In the place of a party's name, these stand for the whole call.
_EVERYONE = {"merged", "mixed", "mix", "combined", "composite", "both", "full", "stereo", "transcript"}

Skipped = list[tuple[Path, str]]
# A folder, and what stands before and after the party in a name.
_Frame = tuple[Path, str, str]


@dataclass
class Labels:
    """What the files of one format say about one call.

    Attributes:
        place: The call's folder and name.
        stems: What its recording may be called, likeliest first.
    """

    place: Path
    kind: str
    files: list[Path] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    stems: list[str] = field(default_factory=list)

    @property
    def exact(self) -> bool:
        """Whether the times are used as written, as a transcript's are not."""
        return self.kind in LABEL_READERS

    @property
    def speakers(self) -> dict[str, str]:
        """Their names as first written, by `speaker_key`."""
        names = dict.fromkeys(entry.speaker for entry in self.entries if entry.speaker)
        return dict(reversed({speaker_key(name): name for name in reversed(names)}.items()))


@dataclass
class Call:
    """The files of one conversation.

    Attributes:
        recordings: By the party that each holds, or under "" if it holds them all. One may be missing.
        labels: Who spoke when.
        transcript: The words, if `labels` has none.
    """

    place: Path
    recordings: dict[str, Path]
    labels: Labels | None = None
    transcript: Labels | None = None


class _Party(NamedTuple):
    place: Path
    name: str


@cache
def speaker_key(name: str) -> str:
    """`SPEAKER_01`, `Speaker 1` and `1` are one name."""
    return re.sub(r"^speaker(?:[ _]+|(?=\d))0*(?=.)", "", name.strip().casefold())


def stems_of(file: Path) -> list[str]:
    """What the recording of a label file may be called: `call.en.vtt` gives `call.en` and `call`."""
    stem = file.stem.removesuffix(".words")
    tagged = re.fullmatch(r"(.+)\.[a-z][a-z\d-]+", stem, re.IGNORECASE)
    return [stem, tagged[1]] if tagged else [stem]


def names_party(stem: str, party: str) -> re.Match[str] | None:
    return re.search(rf"(?<![^\W_]){re.escape(party)}(?![^\W_])", stem, re.IGNORECASE)


def sort_into_calls(
    recordings: Sequence[Path],
    label_files: Sequence[Path],
    *,
    users: Sequence[str],
    ignored: Collection[str],
    by_channel: bool,
    chosen: Path | None,
    only_given: bool,
) -> tuple[list[Call], Skipped]:
    """The calls, and the files that are in none, with why.

    Args:
        by_channel: Whether the user is a channel, so that a file of several is never one party's track.
        chosen: A recording that belongs to the labels whatever it is called, if they are of one call.
        only_given: Whether to leave out the labels of other recordings than these.
    """
    skipped: Skipped = []
    calls = _recorded_calls(recordings, users, by_channel, skipped)
    labelled = _read_labels(label_files, calls, users, {speaker_key(name) for name in ignored}, skipped)
    if chosen and len(labelled) > 1 and all(len(labels.speakers) == 1 for labels in labelled):
        labelled = [_merged(labelled, chosen.with_suffix(""))]
    given = _Index(calls)
    is_one_call = len({labels.place for labels in labelled}) == 1

    @cache
    def beside(folder: Path) -> _Index:
        near = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
        return _Index(_recorded_calls(near, users, by_channel, []))

    choices: dict[Path, list[Labels]] = defaultdict(list)
    by_place = {call.place: call for call in calls}
    for labels in labelled:
        try:
            call = given.find(labels)
            if not call and chosen and is_one_call:
                call = calls[0]
            if not call and only_given:
                raise ScenarioError(
                    f"no recording that was given is named {labels.place.name}: name them alike"
                )
            call = call or beside(labels.files[0].parent).find(labels)
        except ScenarioError as error:
            skipped.append((labels.files[0], str(error)))
            continue
        call = call or Call(labels.place, {"": labels.files[0].with_name(f"{labels.stems[0]}.wav")})
        choices[by_place.setdefault(call.place, call).place].append(labels)
    for place, alternatives in choices.items():
        _choose_labels(by_place[place], alternatives, {speaker_key(user) for user in users}, skipped)
    return list(by_place.values()), skipped


def _parties(stems: Iterable[Path], users: Sequence[str]) -> dict[Path, _Party]:
    """The names that differ from a user's only in the party, as `call_bot` does from `call_user`.

    They may also differ by a few seconds in a time, if only one user's name is that near.
    """
    names = {stem: without_track_id(stem.name) for stem in stems}
    # A diariser's 0 or A is no party's name here, or call_0 and call_1 would be one call.
    wanted = [user for user in users if len(user) > 1 and user[0].isalpha()] if users else USUAL_USERS
    groups: dict[_Frame, dict[Path, str]] = {
        (stem.parent, name[: found.start()], name[found.end() :]): {}
        for (stem, name), user in product(names.items(), wanted)
        if (found := names_party(name, user))
    }
    for stem, name in names.items():
        fits = _fits(stem.parent, [name], groups) or _fits(stem.parent, at_nearby_times(name), groups)
        if len(fits) == 1:
            ((frame, party),) = fits
            groups[frame][stem] = party
    usual = {*map(str.casefold, wanted), *_USUAL_OTHERS, *_EVERYONE}
    parties = {}
    for (folder, before, after), group in groups.items():
        has_bot = any(name.casefold() in _USUAL_OTHERS for name in group.values())
        place = folder / (before + after[1:]).strip("_-. ")
        for stem, name in group.items():
            if len(group) > 1 and (name.casefold() in usual or not has_bot):
                parties[stem] = _Party(place, "" if name.casefold() in _EVERYONE else name)
    return parties


def _fits(folder: Path, names: Sequence[str], frames: Collection[_Frame]) -> list[tuple[_Frame, str]]:
    """For each name that fits a frame, that frame and the shortest party with which it does."""
    fits = []
    for name in names:
        words = list(re.finditer(r"[^\W_]+", name))
        cuts = [
            ((folder, name[: a.start()], name[b.end() :]), name[a.start() : b.end()])
            for a, b in combinations_with_replacement(words, 2)
            if a[0][0].isalpha()
        ]
        fits += sorted((cut for cut in cuts if cut[0] in frames), key=lambda cut: len(cut[1]))[:1]
    return fits


def _recorded_calls(
    recordings: Sequence[Path], users: Sequence[str], by_channel: bool, skipped: Skipped
) -> list[Call]:
    parties = _parties({file.with_suffix("") for file in recordings}, users)
    tracks: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in recordings:
        party = parties.get(file.with_suffix(""))
        if party and party.name and not (by_channel and _is_stereo(file)):
            tracks[party.place].setdefault(party.name, file)
    calls = {place: Call(place, files) for place, files in tracks.items() if len(files) > 1}
    for file in recordings:
        stem = file.with_suffix("")
        if not (call := calls.get(parties[stem].place if stem in parties else stem)):
            calls[file] = Call(file, {"": file})
        elif file not in call.recordings.values():
            skipped.append((file, "the call's tracks, one for each party, were read in its place"))
    return sorted(calls.values(), key=lambda call: call.place)


def _is_stereo(recording: Path) -> bool:
    with suppress(ScenarioError):
        return probe(recording).channels > 1
    return False


def _read_labels(
    files: Sequence[Path], calls: Sequence[Call], users: Sequence[str], ignored: set[str], skipped: Skipped
) -> list[Labels]:
    tracks = {file.with_suffix("") for call in calls for name, file in call.recordings.items() if name}
    stems = {file: file.with_name(stems_of(file)[-1] or "_") for file in files}
    parties = _parties(tracks | {*stems.values()}, users)
    wanted = {speaker_key(user) for user in users}
    labelled: dict[tuple[Path, str], Labels] = {}
    for file, stem in stems.items():
        kind = WORDS_FILE if file.name.endswith(WORDS_FILE) else file.suffix.lower()
        try:
            parts = list(_parts(file, kind, ignored))
        except ScenarioError as error:
            skipped.append((file, str(error)))
            continue
        for part in parts:
            _place(part, parties.get(stem) if len(parts) == 1 else None, is_track=stem in tracks)
            whole = labelled.setdefault((part.place, kind), part)
            if whole is part:
                continue
            if not part.speakers or whole.speakers.keys() & part.speakers.keys():
                skipped.append((file, f"{whole.files[0].name} labels the same speaker of the same call"))
            else:
                _add(whole, part, first=bool(wanted & part.speakers.keys()))
    return list(labelled.values())


def _parts(file: Path, kind: str, ignored: set[str]) -> Iterator[Labels]:
    """A file's labels for each recording that it covers."""
    by_recording = defaultdict(list)
    for entry in READERS[file.suffix.lower()](file):
        is_point = entry.span.end <= entry.span.start and kind in LABEL_READERS
        if not is_point and not (ignored and speaker_key(entry.speaker) in ignored):
            by_recording[entry.recording].append(entry)
    if not by_recording:
        raise ScenarioError(f"{file} labels no speech: mark each stretch of speech with its speaker")
    for recording, entries in by_recording.items():
        # A lone recording goes by its file's name, since some tools give all of them the same id.
        stems = [*stems_of(file), recording] if len(by_recording) == 1 else [recording]
        yield Labels(file.parent / stems[0], kind, [file], entries, list(filter(None, stems)))


def _place(part: Labels, party: _Party | None, *, is_track: bool) -> None:
    """Give one party's file that party's name, and the place of the whole call."""
    names = list(part.speakers.values())
    if party and party.name and (not names or (not part.exact and (is_track or len(names) == 1))):
        part.entries = [entry._replace(speaker=party.name, channel=None) for entry in part.entries]
    elif part.exact:
        part.entries = [
            entry._replace(speaker=entry.speaker or readable(part.stems[0])) for entry in part.entries
        ]
        names = list(part.speakers.values())
    if len(names) == 1 and (found := names_party(part.stems[0], names[0])) and part.exact and not party:
        rest = part.stems[0][: found.start()] + part.stems[0][found.end() + 1 :]
        part.place = part.files[0].parent / rest.strip("_-. ")
    elif party and (len(names) < 2 or is_track or not party.name):
        part.place = party.place
    part.stems.insert(1, part.place.name)


def _add(whole: Labels, part: Labels, *, first: bool) -> None:
    whole.files += part.files
    whole.entries += part.entries
    whole.stems = part.stems if first else whole.stems


def _merged(labelled: Sequence[Labels], place: Path) -> Labels:
    whole = Labels(place, labelled[0].kind, stems=[place.name])
    for part in labelled:
        _add(whole, part, first=False)
    return whole


class _Index:
    """Finds the call whose recording is named like some labels."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self._named: dict[tuple[Path | None, str], list[Call]] = defaultdict(list)
        for call in calls:
            files = call.recordings.values()
            stems = {call.place.name.casefold(), *(file.stem.casefold() for file in files)}
            for key in product({None, *(file.parent for file in files)}, stems):
                self._named[key].append(call)

    def find(self, labels: Labels) -> Call | None:
        """One in their own folder comes first."""
        for stem in map(str.casefold, labels.stems):
            matches = self._named[labels.files[0].parent, stem] or self._named[None, stem]
            if len(matches) > 1:
                raise ScenarioError(f"it fits both {matches[0].place} and {matches[1].place}: name only one")
            if matches:
                return matches[0]
        return None


def _choose_labels(call: Call, alternatives: list[Labels], wanted: set[str], skipped: Skipped) -> None:
    # A words file comes last because an earlier import may have made it from one of the others.
    # That of a user's track names the user even if its source doesn't, and lacks the other side's words.
    kinds = [*READERS, WORDS_FILE]
    folders = {recording.parent for recording in call.recordings.values()}
    alternatives.sort(
        key=lambda it: (
            it.files[0].parent not in folders,
            not wanted & it.speakers.keys() or (it.kind == WORDS_FILE and len(it.speakers) == 1),
            kinds.index(it.kind),
        )
    )
    call.labels, *rest = alternatives
    near = {*folders, call.labels.files[0].parent}
    if not any(entry.span.text for entry in call.labels.entries):
        call.transcript = next(
            (labels for labels in rest if not labels.exact and labels.files[0].parent in near), None
        )
    for labels in rest:
        if labels is not call.transcript and labels.kind != WORDS_FILE:
            skipped += [
                (file, f"{call.labels.files[0].name} was read for this call") for file in labels.files
            ]
