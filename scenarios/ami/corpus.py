"""Byte ranges of headset recordings from a copy of the corpus on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scenarios.ami.riff import ReadRange
from scenarios.errors import ScenarioError
from scenarios.recordings import RecordingFinder


class Corpus:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._finder = RecordingFinder(folder)

    def find(self, meeting: str, name: str) -> Path:
        path = self._finder.find_in_corpus(meeting, name)
        if not path.is_file():
            raise ScenarioError(
                f"{self._folder} has no {name}: put it there or in {meeting}/audio/, or leave out --ami-dir"
            )
        return path

    @contextmanager
    def open(self, meeting: str, name: str) -> Iterator[ReadRange]:
        with self.find(meeting, name).open("rb") as file:

            def read(first: int, stop: int) -> Iterator[bytes]:
                file.seek(first)
                yield file.read(stop - first)

            yield read
