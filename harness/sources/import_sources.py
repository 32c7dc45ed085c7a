"""Works out what kind of thing was given to import."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

from harness.errors import BadInput
from harness.options import ImportOptions
from scenarios.audio import AudioInfo, probe
from scenarios.importers.ami import find_root
from scenarios.importers.label_files import READERS
from scenarios.labelling.outcome import Labelled

Kind = Literal["audio", "labels", "ami", "parquet"]
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3")

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(AUDIO_SUFFIXES, "audio"),
    **dict.fromkeys(READERS, "labels"),
    ".zip": "ami",
    ".parquet": "parquet",
}
_FORMS = (
    "WAV, FLAC, Ogg or MP3 recordings, RTTM, TextGrid or Audacity (.txt) labels, "
    "AMI's annotations or an eot-bench parquet file"
)
_OUTCOME_FLAGS = {"rules", "reply_within", "max_pause"}
# What each kind is called, and the flags that mean something for it besides --jobs and --out.
_USES: dict[Kind, tuple[str, set[str]]] = {
    "audio": ("recordings without labels", {"user_channel", "silero", *_OUTCOME_FLAGS}),
    "labels": ("label files", {"user_channel", "labels", "user", "ignore", *_OUTCOME_FLAGS}),
    "ami": ("AMI annotations", {"ami_dir", "split", "silero", *_OUTCOME_FLAGS}),
    "parquet": ("eot-bench data", {"user_channel"}),
}


@dataclass(frozen=True)
class Sources:
    """The files to import. Those of kind `labels` may come with `recordings`.

    Attributes:
        chosen: The recording, if just one was named, which then need not be named like its labels.
    """

    kind: Kind
    files: list[Path]
    recordings: list[Path] = field(default_factory=list)
    chosen: Path | None = None
    notes: list[str] = field(default_factory=list)


def find_sources(paths: Sequence[Path], options: ImportOptions) -> Sources:
    if not paths and not options.labels:
        raise BadInput(f"nothing to import; name {_FORMS}")
    sources = _choose(paths, options)
    name, usable = _USES[sources.kind]
    for option in fields(options):
        if option.name not in {*usable, "jobs", "out"} and getattr(options, option.name) != option.default:
            raise BadInput(f"--{option.name.replace('_', '-')} means nothing for {name}; leave it out")
    return sources


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each path from the deepest folder that holds them all."""
    folder = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(folder).as_posix() for path in paths]


def _choose(paths: Sequence[Path], options: ImportOptions) -> Sources:
    found = _sorted_by_kind(paths)
    audio, labels = found.pop("audio", []), found.pop("labels", [])
    if found:
        kind, files = found.popitem()
        if found or audio or labels or (kind == "ami" and len(files) > 1):
            raise BadInput("these files are of different kinds; import one kind at a time")
        return Sources(kind, files)
    chosen = audio[0] if len(audio) == 1 and not any(path.expanduser().is_dir() for path in paths) else None
    if options.labels:
        if not (given := _sorted_by_kind(options.labels, all_text=True).get("labels")):
            raise BadInput("--labels needs RTTM, TextGrid or Audacity (.txt) files")
        return Sources("labels", given, audio, chosen)
    named = any(_KINDS.get(path.suffix.lower()) == "labels" for path in paths)
    if labels and (options.user or named or not audio):
        return Sources("labels", labels, audio, chosen)
    unread = (
        f"{labels[0].name} and any other labels were not read; add --user SPEAKER to use them"
        if labels
        else ""
    )
    return Sources("audio", audio, notes=[unread] if unread else [])


def _sorted_by_kind(paths: Sequence[Path], *, all_text: bool = False) -> dict[Kind, list[Path]]:
    found: dict[Kind, list[Path]] = defaultdict(list)
    for given in paths:
        path = Path(os.path.normpath(given.expanduser().absolute()))
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            raise BadInput(f"{given} not found; correct the path")
        if path.is_dir() and find_root(path):
            found["ami"].append(path)
            continue
        files = _files_in(path, all_text) if path.is_dir() else [path]
        if not files or not files[0].is_file() or files[0].suffix.lower() not in _KINDS:
            raise BadInput(f"nothing to import in {given}; give {_FORMS}")
        for file in files:
            found[_KINDS[file.suffix.lower()]].append(file)
    return {kind: list(dict.fromkeys(files)) for kind, files in found.items()}


def _files_in(folder: Path, all_text: bool) -> list[Path]:
    """Hidden files and archives are passed over, and so is text that is not named after a recording."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if _KINDS.get(file.suffix.lower()) not in (None, "ami")
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    ]
    recorded = {file.with_suffix("") for file in files if file.suffix.lower() in AUDIO_SUFFIXES}
    return [
        file
        for file in files
        if all_text or file.suffix.lower() != ".txt" or file.with_suffix("") in recorded
    ]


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
