"""Sorting label files into conversations: one file may hold several, and one may take several files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from scenarios.cells import shown
from scenarios.errors import ScenarioError
from scenarios.importers.label_formats import Entry, read_audacity, read_rttm, read_textgrid
from scenarios.labelling.speech import Speaker

READERS = {".rttm": read_rttm, ".textgrid": read_textgrid, ".txt": read_audacity}


@dataclass(frozen=True)
class Part:
    """A speaker's labels, their file, and what their recording may be called, likeliest first."""

    speaker: Speaker
    file: Path
    audio_stems: tuple[str, ...]


@dataclass
class Transcript:
    """The labels of one conversation. `parts` is keyed by the speaker's name in lower case."""

    place: Path
    parts: dict[str, Part] = field(default_factory=dict)

    def add(self, part: Part) -> None:
        earlier = self.parts.setdefault(part.speaker.name.casefold(), part)
        if earlier is not part:
            raise ScenarioError(
                f"{earlier.file} and {part.file} both label {shown(part.speaker.name)} in one conversation: "
                "name only one of them"
            )


def read_transcripts(files: Iterable[Path], ignored: Collection[str]) -> list[Transcript]:
    """Files with one speaker each belong together if only the speaker's name tells their names apart."""
    transcripts: dict[Path, Transcript] = {}
    for file in files:
        recordings = _by_recording(file, {name.casefold() for name in ignored})
        for recording, speakers in recordings.items():
            # A lone recording goes by its file's name, since some tools give all of them the same id.
            stem = file.stem if len(recordings) == 1 else recording
            name = _without(stem, speakers[0].name) if len(speakers) == 1 else stem
            place = file.parent / name
            transcript = transcripts.setdefault(place, Transcript(place))
            for speaker in speakers:
                transcript.add(Part(speaker, file, tuple(filter(None, (stem, name, recording)))))
    return list(transcripts.values())


def _by_recording(file: Path, ignored: set[str]) -> dict[str, list[Speaker]]:
    grouped: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in READERS[file.suffix.lower()](file):
        if entry.span.end > entry.span.start and entry.speaker.casefold() not in ignored:
            grouped[entry.recording][entry.speaker.casefold()].append(entry)
    if not grouped:
        raise ScenarioError(f"{file} labels no speech: mark each stretch of speech with its speaker")
    return {
        recording: [
            Speaker.from_spans(entries[0].speaker, (entry.span for entry in entries))
            for entries in speakers.values()
        ]
        for recording, speakers in grouped.items()
    }


def _without(stem: str, speaker: str) -> str:
    return re.sub(rf"(?<![^\W_]){re.escape(speaker)}(?![^\W_])", "", stem, flags=re.IGNORECASE).strip("_-. ")
