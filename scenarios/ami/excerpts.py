"""The cache of AMI audio: a FLAC file for each silence's window, named after its range and its hash.

A silence gets the same file whichever sets were fetched before, so runs compare between machines.
"""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from scenarios.audio import encode_excerpt, to_samples
from scenarios.silence import Silence
from scenarios.window import AFTER_S, BEFORE_S


@dataclass(frozen=True, order=True)
class Excerpt:
    """Samples `start` to `stop` of a headset recording, which must reach at least to `speech_end`."""

    recording: str
    start: int
    stop: int
    speech_end: int

    @classmethod
    def around(cls, silence: Silence) -> "Excerpt":
        start = max(0, to_samples(silence.t - BEFORE_S))
        return cls(silence.audio.name, start, to_samples(silence.t + AFTER_S), to_samples(silence.t))

    @property
    def meeting(self) -> str:
        return self.recording.partition(".Headset")[0]


class ExcerptStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, excerpt: Excerpt) -> bool:
        """Whether there is a file, intact or not."""
        return bool(self._files(excerpt))

    def intact(self, excerpt: Excerpt) -> Path | None:
        files = self._files(excerpt)
        return next((path for path in files if path == self._path(excerpt, path.read_bytes())), None)

    def with_audio(self, silence: Silence) -> Silence | None:
        """The silence, reading from its excerpt. None if that is missing or damaged."""
        path = self.intact(Excerpt.around(silence))
        return replace(silence, audio=path) if path else None

    def lock(self, recording: str) -> FileLock:
        """To be held while saving a recording's excerpts."""
        folder = self._folder_of(recording)
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / ".lock")

    def save(self, excerpt: Excerpt, samples: NDArray[np.int16]) -> None:
        encoded = encode_excerpt(samples, excerpt.start)
        for damaged in self._files(excerpt):
            damaged.unlink()
        path = self._path(excerpt, encoded)
        draft = path.with_name(".partial")
        draft.write_bytes(encoded)
        draft.replace(path)

    def _files(self, excerpt: Excerpt) -> list[Path]:
        return list(self._folder_of(excerpt.recording).glob(f"{excerpt.start}-{excerpt.stop}.*.flac"))

    def _path(self, excerpt: Excerpt, content: bytes) -> Path:
        digest = hashlib.sha256(content).hexdigest()[:16]
        return self._folder_of(excerpt.recording) / f"{excerpt.start}-{excerpt.stop}.{digest}.flac"

    def _folder_of(self, recording: str) -> Path:
        return self._folder / recording.removesuffix(".wav")
