"""Imports from label files, each paired with its recording."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.errors import BadInput
from harness.options import ImportOptions
from harness.sources.import_sources import AUDIO_SUFFIXES, Found, Sources, probe_user, short_names, some
from scenarios.importers.label_files import Part, Transcript, read_transcripts
from scenarios.labelling.outcome import Rules, label_conversation
from scenarios.labelling.speech import Conversation, User
from scenarios.recordings import RecordingFinder


def import_transcripts(sources: Sources, channel: int | None, rules: Rules, options: ImportOptions) -> Found:
    transcripts = read_transcripts(sources.files, options.ignore)
    if sources.chosen and all(len(transcript.parts) == 1 for transcript in transcripts):
        transcripts = [_merged(transcripts, sources.chosen)]
    pairing = _Pairing(sources.recordings, sources.chosen if len(transcripts) == 1 else None)
    found, durations, unrecorded = Found(), {}, []
    for name, transcript in zip(short_names([t.place for t in transcripts]), transcripts, strict=True):
        if options.labels and sources.recordings and not any(map(pairing.given, transcript.parts.values())):
            unrecorded.append(name)
            continue
        users = [User(part.speaker, pairing.find(part), channel) for part in _users(transcript, options.user)]
        for user in users:
            if user.audio.is_file():
                durations[user.audio] = probe_user(user.audio, channel).duration_s
        speakers = [part.speaker for part in transcript.parts.values()]
        found.add(label_conversation(Conversation(name, speakers, users), rules))
        found.conversations += 1
    if not found.conversations:
        raise BadInput(
            f"no recording is named like the labels ({some(unrecorded)}); give them the same names"
        )
    known = {name for transcript in transcripts for name in transcript.parts}
    if unknown := [repr(name) for name in options.user if name.casefold() not in known]:
        raise BadInput(f"the labels have no speaker {some(unknown)}; correct --user")
    if unrecorded:
        found.notes.append(f"Labels for recordings that were not given were left out: {some(unrecorded)}")
    if unused := [recording.name for recording in sources.recordings if recording not in durations]:
        found.notes.append(f"Recordings with no labels for the user were left out: {some(unused)}")
    _drop_past_end(found, durations)
    return found


class _Pairing:
    """Finds the recording of a speaker's labels by name: among those given, or else beside the labels."""

    def __init__(self, recordings: Sequence[Path], only: Path | None) -> None:
        self._only = only
        self._by_stem = defaultdict(list)
        self._finders: dict[Path, RecordingFinder] = {}
        for recording in recordings:
            self._by_stem[recording.stem.casefold()].append(recording)

    def given(self, part: Part) -> Path | None:
        for stem in part.audio_stems:
            named = self._by_stem.get(stem.casefold(), [])
            matches = [recording for recording in named if recording.parent == part.file.parent] or named
            if len(matches) > 1:
                raise BadInput(f"{part.file} fits both {matches[0]} and {matches[1]}; name only one of them")
            if matches:
                return matches[0]
        return self._only

    def find(self, part: Part) -> Path:
        """One that is nowhere is expected as a WAV file beside the labels."""
        if given := self.given(part):
            return given
        finder = self._finders.setdefault(part.file.parent, RecordingFinder(part.file.parent))
        beside = [finder.find(stem + suffix) for stem in part.audio_stems for suffix in AUDIO_SUFFIXES]
        return next(filter(Path.is_file, beside), beside[0])


def _merged(transcripts: Sequence[Transcript], recording: Path) -> Transcript:
    whole = Transcript(recording.with_suffix(""))
    for transcript in transcripts:
        for part in transcript.parts.values():
            whole.add(part)
    return whole


def _users(transcript: Transcript, names: Sequence[str]) -> list[Part]:
    parts = list(transcript.parts.values())
    speakers = some([repr(part.speaker.name) for part in parts], most=10)
    if len(parts) == 1:
        raise BadInput(
            f"{parts[0].file} labels only {speakers}, and a turn end takes a reply; "
            "give the other speaker's labels too, in a file named alike"
        )
    wanted = {name.casefold() for name in names}
    users = [part for name, part in transcript.parts.items() if name in wanted]
    if not users:
        raise BadInput(f"name the user with --user; the speakers of {parts[0].file} are {speakers}")
    return users


def _drop_past_end(found: Found, durations: dict[Path, float]) -> None:
    within = [
        silence
        for silence in found.silences
        if silence.t + (0 if silence.is_turn_end else silence.gap_s or 0)
        <= durations.get(silence.audio, float("inf"))
    ]
    if len(within) < len(found.silences):
        found.left_out["past_audio"] += len(found.silences) - len(within)
        found.notes.append(
            "Some labels lie past the end of their recording; check that the two belong together"
        )
        found.silences = within
