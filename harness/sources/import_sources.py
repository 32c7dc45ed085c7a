"""What was given to import, and what came of it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal, TypedDict

from harness.errors import BadInput
from harness.options import ImportOptions, flag_of
from scenarios.decoding import SUFFIXES
from scenarios.importers.ami import find_root
from scenarios.importers.pairing import LABEL_READERS, READERS, stems_of
from scenarios.labelling.outcome import REASONS, Labelled
from scenarios.recordings import readable

Kind = Literal["audio", "labels", "ami", "parquet"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(SUFFIXES, "audio"),
    **dict.fromkeys(READERS, "labels"),
    ".zip": "ami",
    ".parquet": "parquet",
}
_LABEL_FORMS = "JSON, WebVTT or SRT transcripts, or RTTM, TextGrid or Audacity (.txt) labels"
_FORMS = f"recordings, {_LABEL_FORMS}; or AMI's annotations or an eot-bench parquet file"
_OUTCOME_FLAGS = {"silero", "rules", "reply_within", "max_pause"}
_CALL_FLAGS = {"user_channel", "labels", "user", "ignore", *_OUTCOME_FLAGS}
# What each kind is called, and the flags that mean something for it besides --jobs and --out.
_USES: dict[Kind, tuple[str, set[str]]] = {
    "audio": ("recordings without labels", _CALL_FLAGS - {"ignore"}),
    "labels": ("label files", _CALL_FLAGS),
    "ami": ("AMI annotations", {"ami_dir", "split", *_OUTCOME_FLAGS}),
    "parquet": ("eot-bench data", {"user_channel"}),
}
# Hidden files, and what an import or a review wrote beside a manifest.
_NOT_INPUT = re.compile(r"\..*|__MACOSX|import-[\da-f]{10}|.*\.review")


@dataclass(frozen=True)
class Sources:
    """The files to import. For calls, `files` are the labels and transcripts.

    Attributes:
        chosen: The recording, if just one was named, which then need not be named like its labels.
        needs_labels: Whether a recording that has none is left out.
        skipped: The files that won't be read, with why.
    """

    kind: Kind
    files: list[Path]
    recordings: list[Path] = field(default_factory=list)
    chosen: Path | None = None
    needs_labels: bool = False
    skipped: list[tuple[Path, str]] = field(default_factory=list)


@dataclass
class Found(Labelled):
    """Labelled silences, and what the user should know about them.

    Attributes:
        skipped: The files that gave no silence, with why.
        remarks: Notes on single conversations, each with the conversation's name.
        appearances: The conversations of each speaker, by name and whether they are the user.
        speech_s: How long each of them spoke.
        other_party: For a user's track, the file and channel of the other side.
    """

    conversations: int = 0
    notes: list[str] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    remarks: list[tuple[str, str]] = field(default_factory=list)
    appearances: Counter[tuple[str, bool]] = field(default_factory=Counter)
    speech_s: dict[tuple[str, bool], float] = field(default_factory=dict)
    other_party: dict[Path, tuple[Path, int | None]] = field(default_factory=dict)

    def merge(self, other: "Found") -> None:
        self.add(other)
        self.conversations += other.conversations
        self.skipped += other.skipped
        self.remarks += other.remarks
        self.appearances.update(other.appearances)
        self.speech_s |= {key: self.speech_s.get(key, 0) + seconds for key, seconds in other.speech_s.items()}
        self.other_party |= other.other_party


class Skipped(TypedDict):
    file: str
    reason: str


def find_sources(paths: Sequence[Path], options: ImportOptions) -> Sources:
    if not paths and not options.labels:
        raise BadInput(f"nothing to import; name {_FORMS}")
    sources = _choose(paths, options)
    name, usable = _USES[sources.kind]
    for option in fields(options):
        if option.name not in {*usable, "jobs", "out"} and getattr(options, option.name) != option.default:
            raise BadInput(f"{flag_of(option.name)} means nothing for {name}; leave it out")
    return sources


def _choose(paths: Sequence[Path], options: ImportOptions) -> Sources:
    skipped: list[tuple[Path, str]] = []
    found = _sorted_by_kind(paths, skipped)
    audio, labels = found.pop("audio", []), found.pop("labels", [])
    if found:
        kind, files = found.popitem()
        if found or audio or labels or (kind == "ami" and len(files) > 1):
            raise BadInput("these files are of different kinds; import one kind at a time")
        return Sources(kind, files, skipped=skipped)
    named = {_absolute(path) for path in paths}
    chosen = audio[0] if len(audio) == 1 and named <= {*audio, *labels} else None
    if options.labels:
        if not (given := _sorted_by_kind(options.labels, skipped, all_text=True).get("labels")):
            raise BadInput(f"--labels needs {_LABEL_FORMS}")
        wanted = dict.fromkeys([*given, *(file for file in labels if file in named)])
        skipped += [(file, "--labels names others") for file in labels]
        skipped = [(file, reason) for file, reason in dict(skipped).items() if file not in wanted]
        labels = list(wanted)
    asked_for = bool(options.labels or named.intersection(labels))
    if not asked_for:
        labels = list(dict.fromkeys([*labels, *_beside(named.intersection(audio))]))
    exact = {file for file in labels if file.suffix.lower() in LABEL_READERS}
    if audio and not (asked_for or options.user):
        skipped += [(file, "labels are read only with --user SPEAKER") for file in sorted(exact)]
        labels, exact = [file for file in labels if file not in exact], set()
    kind = "labels" if labels else "audio"
    return Sources(kind, labels, audio, chosen, asked_for or bool(exact), skipped)


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.expanduser().absolute()))


def _sorted_by_kind(
    paths: Sequence[Path], skipped: list[tuple[Path, str]], *, all_text: bool = False
) -> dict[Kind, list[Path]]:
    found: dict[Kind, list[Path]] = defaultdict(list)
    for given in paths:
        path = _absolute(given)
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            raise BadInput(f"{given} not found; correct the path")
        if path.is_dir() and find_root(path):
            found["ami"].append(path)
            continue
        files = list(_walk(path, set(), skipped)) if path.is_dir() else [path]
        recorded = {file.with_suffix("") for file in files if file.suffix.lower() in SUFFIXES}
        for file in files:
            kind = _KINDS.get(file.suffix.lower())
            if not file.is_file():
                skipped.append((file, "it is not a file, or is a broken link"))
            elif kind is None or (kind == "ami" and file != path):
                skipped.append((file, "it is not named like a recording, a transcript or labels"))
            elif file.suffix.lower() == ".txt" and not (
                all_text or file == path or file.with_suffix("") in recorded
            ):
                skipped.append((file, "no recording has its name; give it with --labels if it holds labels"))
            else:
                found[kind].append(file)
    if paths and not found:
        raise BadInput(f"nothing to import in {', '.join(map(str, paths))}; give {_FORMS}")
    return {kind: list(dict.fromkeys(files)) for kind, files in found.items()}


def _walk(folder: Path, seen: set[Path], skipped: list[tuple[Path, str]]) -> Iterator[Path]:
    """Links are followed, but no folder is entered twice."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        entries = sorted(entry for entry in folder.iterdir() if not _NOT_INPUT.fullmatch(entry.name))
    except OSError as error:
        skipped.append((folder, f"it can't be opened ({error.strerror})"))
        return
    for entry in entries:
        yield from _walk(entry, seen, skipped) if entry.is_dir() else [entry]


def _beside(recordings: set[Path]) -> list[Path]:
    """The labels and transcripts that are named like these recordings."""
    stems = {recording.with_suffix("") for recording in recordings}
    return [
        file
        for folder in sorted({stem.parent for stem in stems})
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in READERS and any(folder / stem in stems for stem in stems_of(file))
    ]


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each path from the deepest folder that holds them all."""
    folder = os.path.commonpath([path.parent for path in paths] or [Path()])
    return [readable(path.relative_to(folder).as_posix()) for path in paths]


def why_none(labelled: Labelled) -> str:
    why = "; ".join(f"{count}: {REASONS[reason]}" for reason, count in labelled.left_out.most_common())
    return f"no silence could be labelled ({why or 'the user never speaks'}): check which party is the user"


def name_skipped(file: Path, reason: str) -> Skipped:
    """With paths from the working folder, if they are in it."""
    here = f"{Path.cwd()}{os.sep}" if Path.cwd().name else "\0"
    return {"file": readable(str(file).removeprefix(here)), "reason": readable(reason.replace(here, ""))}


def skipped_lines(skipped: Sequence[Skipped]) -> list[str]:
    """Files that were skipped for the same reason share a line."""
    by_reason = defaultdict(list)
    for entry in skipped:
        by_reason[entry["reason"]].append(entry["file"])
    return [
        reason if len(files) == 1 and files[0] in reason else f"{', '.join(files)}: {reason}"
        for reason, files in by_reason.items()
    ]
