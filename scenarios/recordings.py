"""Finding the recordings that a manifest names."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

_UNDECODED = {0xDC00 + byte: byte for byte in range(128, 256)}


def headset_file(meeting: str, headset: int) -> str:
    """The name of a speaker's recording in the AMI corpus."""
    return f"{meeting}.Headset-{headset}.wav"


def readable(name: str) -> str:
    """A file name as text. Bytes that are not UTF-8, as old archives leave them, are shown as Latin-1."""
    return name.translate(_UNDECODED)


class RecordingFinder:
    """Resolves paths written on any system against one folder. One not found is returned as written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._found: dict[str, Path] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, written: str) -> Path:
        if written not in self._found:
            windows = PureWindowsPath(written)
            candidates = [written.replace("\\", "/")]
            if windows.drive:
                # No drive exists here, but the recordings were probably copied along with the manifest.
                candidates += ["/".join(windows.parts[i:]) for i in range(1, len(windows.parts))]
            self._found[written] = self._first_of(candidates)
        return self._found[written]

    def find_headset(self, meeting: str, headset: int) -> Path:
        return self.find_in_corpus(meeting, headset_file(meeting, headset))

    def find_in_corpus(self, meeting: str, name: str) -> Path:
        if name not in self._found:
            in_corpus = f"{meeting}/audio/{name}"
            self._found[name] = self._first_of([name, in_corpus, f"amicorpus/{in_corpus}"])
        return self._found[name]

    def short_names(self, recordings: Collection[Path]) -> dict[Path, str]:
        """Names that differ, and are the same on every machine.

        Each is the path from the folder, or else its last parts: two, or as many as tell them apart.
        """
        inside = {
            path: path.relative_to(self._folder).parts
            for path in set(recordings)
            if path.is_relative_to(self._folder)
        }
        outside = {path: _below_home(path) for path in set(recordings) - inside.keys()}
        lengths = dict.fromkeys(outside, 2)
        while True:
            names = inside | {path: parts[-lengths[path] :] for path, parts in outside.items()}
            uses = Counter(names.values())
            alike = [
                path
                for path, parts in outside.items()
                if uses[names[path]] > 1 and lengths[path] < len(parts)
            ]
            if not alike:
                break
            lengths |= {path: lengths[path] + 1 for path in alike}
        # What is left alike differs only in whose home it is in.
        turns: Counter[tuple[str, ...]] = Counter()
        for path in sorted(outside):
            if uses[name := names[path]] > 1:
                turns[name] += 1
                names[path] = (f"~{turns[name]}", *name)
        return {path: readable("/".join(parts)) for path, parts in names.items()}

    def _first_of(self, candidates: list[str]) -> Path:
        paths = [Path(os.path.normpath(self._folder / candidate)) for candidate in candidates]
        return next(filter(None, map(self._on_disk, paths)), paths[0])

    def _on_disk(self, path: Path) -> Path | None:
        """Windows and macOS ignore letter case in names, so manifests made there may differ in it."""
        if os.access(path, os.F_OK):
            return path
        if path == path.parent or (parent := self._on_disk(path.parent)) is None:
            return None
        matches = self._listing(parent).get(_folded(path.name), [])
        return parent / matches[0] if len(matches) == 1 else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for entry in folder.glob("*"):
                self._listings[folder][_folded(entry.name)].append(entry.name)
        return self._listings[folder]


def _below_home(path: Path) -> tuple[str, ...]:
    """A path's parts, without those that name a person."""
    if path.is_relative_to(home := Path.home()) and home.name:
        return path.relative_to(home).parts
    homes = [i for i, part in enumerate(path.parts[:-2]) if part.lower() in ("home", "users")]
    return path.parts[homes[0] + 2 if homes else 1 :]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", readable(name)).casefold()
