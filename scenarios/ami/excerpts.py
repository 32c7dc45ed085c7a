"""The cache of AMI audio: a FLAC file for each silence's window, cut from part of a headset recording.

A file is named after its range and its hash. A silence gets the same one whichever sets were fetched before,
so runs compare between machines.
"""

import hashlib
import io
import wave
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Protocol

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from scenarios.audio import SAMPLE_RATE, encode_excerpt, to_samples
from scenarios.errors import ScenarioError
from scenarios.files import drafted
from scenarios.recordings import RecordingFinder
from scenarios.silence import Silence
from scenarios.window import AFTER_S, BEFORE_S

SAMPLE_BYTES = 2
# Chunks of any size may come before the samples, but seldom do.
_HEADER_SIZES = (2**8, 2**12, 2**14, 2**16, 2**18, 2**20)
CONNECTIONS = 4
# The manifests round times to 0.1 s, so speech that runs to the end of a file can seem to pass it.
_END_TOLERANCE = to_samples(0.1)

# Gives the bytes from one position up to another, in pieces; fewer at the end of the file.
ReadRange = Callable[[int, int], Iterator[bytes]]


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


@dataclass
class Span:
    """A stretch of one recording, and the overlapping excerpts that make it up."""

    start: int
    stop: int
    excerpts: list[Excerpt]


def merge(excerpts: Iterable[Excerpt]) -> list[Span]:
    spans: list[Span] = []
    for excerpt in sorted(excerpts):
        if spans and spans[-1].excerpts[0].recording == excerpt.recording and excerpt.start <= spans[-1].stop:
            spans[-1].stop = max(spans[-1].stop, excerpt.stop)
            spans[-1].excerpts.append(excerpt)
        else:
            spans.append(Span(excerpt.start, excerpt.stop, [excerpt]))
    return spans


def download_bytes(excerpts: Iterable[Excerpt]) -> int:
    """What mono recordings will cost, headers aside."""
    return SAMPLE_BYTES * sum(span.stop - span.start for span in merge(excerpts))


class ExcerptStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def files(self, excerpt: Excerpt) -> list[Path]:
        """Those that it has, intact or not."""
        return list(self._folder_of(excerpt).glob(f"{excerpt.start}-{excerpt.stop}.*.flac"))

    def intact(self, excerpt: Excerpt) -> Path | None:
        files = self.files(excerpt)
        return next((path for path in files if path == self._path(excerpt, path.read_bytes())), None)

    def with_audio(self, silence: Silence) -> Silence | None:
        """The silence, reading from its excerpt. None if that is missing or damaged."""
        path = self.intact(Excerpt.around(silence))
        return replace(silence, audio=path) if path else None

    def fill(self, excerpts: Iterable[Excerpt], headsets: Headsets, advance: Callable[[], None]) -> None:
        """Read each stretch of a recording once. Excerpts are saved as they arrive, so little is lost."""
        recordings = [list(same) for _, same in groupby(sorted(excerpts), lambda each: each.recording)]
        # Unlike an executor's, this pool's threads don't keep Ctrl-C waiting for a silent host.
        with ThreadPool(CONNECTIONS) as pool:
            list(pool.imap_unordered(lambda wanted: self._fill_from(wanted, headsets, advance), recordings))

    def _fill_from(self, wanted: list[Excerpt], headsets: Headsets, advance: Callable[[], None]) -> None:
        name, folder = wanted[0].recording, self._folder_of(wanted[0])
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"), headsets.open(name) as read:
            # Another fetch may have brought some while this one waited.
            lacking = [excerpt for excerpt in wanted if not self.intact(excerpt)]
            for _ in range(len(wanted) - len(lacking)):
                advance()
            if lacking:
                layout = read_layout(name, read)
                for span in merge(lacking):
                    for excerpt, samples in _cut(span, layout, read):
                        self._save(excerpt, encode_excerpt(samples, excerpt.start))
                        advance()

    def _save(self, excerpt: Excerpt, encoded: bytes) -> None:
        for damaged in self.files(excerpt):
            damaged.unlink()
        with drafted(self._path(excerpt, encoded)) as draft:
            draft.write_bytes(encoded)

    def _path(self, excerpt: Excerpt, content: bytes) -> Path:
        digest = hashlib.sha256(content).hexdigest()[:16]
        return self._folder_of(excerpt) / f"{excerpt.start}-{excerpt.stop}.{digest}.flac"

    def _folder_of(self, excerpt: Excerpt) -> Path:
        return self._folder / excerpt.recording.removesuffix(".wav")


def _cut(span: Span, layout: Layout, read: ReadRange) -> Iterator[tuple[Excerpt, NDArray[np.int16]]]:
    """Each excerpt as soon as its last byte is here, clamped to the recording."""
    last = span.excerpts[-1]
    if last.speech_end > layout.frames + _END_TOLERANCE:
        raise ScenarioError(
            f"{last.recording} ends before the silence at {last.speech_end / SAMPLE_RATE:.1f} s: "
            "use the AMI corpus as distributed"
        )
    first, data, waiting = layout.position(span.start), bytearray(), deque(span.excerpts)

    def offset(frame: int) -> int:
        return layout.position(min(frame, layout.frames)) - first

    for piece in read(first, first + offset(span.stop)):
        data += piece
        while waiting and offset(waiting[0].stop) <= len(data):
            excerpt = waiting.popleft()
            yield excerpt, layout.first_channel(data[offset(excerpt.start) : offset(excerpt.stop)])
    if waiting:
        raise ScenarioError(f"{last.recording} ends before its header says: use a whole copy of it")
