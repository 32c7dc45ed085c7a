"""Finding the recordings that a manifest names."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PureWindowsPath


def headset_file(meeting: str, headset: int) -> str:
    """The name of a speaker's recording in the AMI corpus."""
    return f"{meeting}.Headset-{headset}.wav"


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

    def short_name(self, recording: Path) -> str:
        """A name that is the same on every machine: the path from the folder, or else the last two parts."""
        folder, parts = self._folder.parts, recording.parts
        return "/".join(parts[len(folder) :] if parts[: len(folder)] == folder else parts[1:][-2:])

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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
