"""Byte ranges of headset recordings: where their samples are, and reading a copy on disk."""

import io
import wave
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from scenarios.audio import SAMPLE_RATE
from scenarios.errors import ScenarioError
from scenarios.recordings import RecordingFinder

# Gives the bytes from one position up to another, in pieces; fewer at the end of the file.
ReadRange = Callable[[int, int], Iterator[bytes]]

SAMPLE_BYTES = 2
# Chunks of any size may come before the samples, but seldom do.
_HEADER_SIZES = (2**8, 2**12, 2**14, 2**16, 2**18, 2**20)


@dataclass(frozen=True)
class Layout:
    """`frames` is what the data chunk holds: chunks that follow it are not audio."""

    data_offset: int
    channels: int
    frames: int

    def position(self, frame: int) -> int:
        return self.data_offset + frame * self.channels * SAMPLE_BYTES

    def first_channel(self, data: bytes | bytearray) -> NDArray[np.int16]:
        return np.frombuffer(data, "<i2")[:: self.channels]


def read_layout(name: str, read: ReadRange) -> Layout:
    head, problem = b"", "no audio in it"
    for size in _HEADER_SIZES:
        head += b"".join(read(len(head), size))
        try:
            return _parse(name, io.BytesIO(head))
        except (wave.Error, EOFError) as error:
            problem = str(error) or problem
            if len(head) < size or not head.startswith(b"RIFF"):
                break
    raise ScenarioError(f"{name} is not a WAV file ({problem}): use the AMI corpus as distributed")


def _parse(name: str, head: io.BytesIO) -> Layout:
    with wave.open(head) as file:
        if (file.getframerate(), file.getsampwidth()) != (SAMPLE_RATE, SAMPLE_BYTES):
            raise ScenarioError(f"{name} is not 16-bit audio at 16 kHz: use the AMI corpus as distributed")
        # The parser stops at the first sample.
        return Layout(head.tell(), file.getnchannels(), file.getnframes())


class Headsets(Protocol):
    """The mirror, or a copy of the corpus."""

    def open(self, name: str) -> AbstractContextManager[ReadRange]: ...


def meeting_of(name: str) -> str:
    return name.partition(".Headset")[0]


class Corpus:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._finder = RecordingFinder(folder)

    def find(self, name: str) -> Path:
        meeting = meeting_of(name)
        path = self._finder.find_in_corpus(meeting, name)
        if not path.is_file():
            raise ScenarioError(
                f"{self._folder} has no {name}: put it there or in {meeting}/audio/, or leave out --ami-dir"
            )
        return path

    @contextmanager
    def open(self, name: str) -> Iterator[ReadRange]:
        with self.find(name).open("rb") as file:

            def read(first: int, stop: int) -> Iterator[bytes]:
                file.seek(first)
                yield file.read(stop - first)

            yield read
