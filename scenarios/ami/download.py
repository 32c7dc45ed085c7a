"""Fills the store with the excerpts that it lacks, reading each stretch of a recording once."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from scenarios.ami.excerpts import Excerpt, ExcerptStore
from scenarios.ami.headsets import SAMPLE_BYTES, Corpus, Layout, ReadRange, read_layout
from scenarios.ami.mirror import Mirror, connect
from scenarios.audio import SAMPLE_RATE, to_samples
from scenarios.errors import ScenarioError

CONNECTIONS = 4
# The manifests round times to 0.1 s, so speech that runs to the end of a file can seem to pass it.
_END_TOLERANCE = to_samples(0.1)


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


def download(
    excerpts: Sequence[Excerpt],
    store: ExcerptStore,
    corpus: Corpus | None,
    advance: Callable[[], None],
    warn: Callable[[str], None],
) -> None:
    """From `corpus`, or else the mirror. Each excerpt is saved as it arrives, so a failure loses little."""
    stopped = threading.Event()

    def fetch_recording(source: Corpus | Mirror, wanted: list[Excerpt]) -> None:
        meeting, name = wanted[0].meeting, wanted[0].recording
        with store.lock(name):
            # Another fetch may have brought some while this one waited.
            lacking = [excerpt for excerpt in wanted if not store.intact(excerpt)]
            for _ in range(len(wanted) - len(lacking)):
                advance()
            if lacking and not stopped.is_set():
                with source.open(meeting, name) as read:
                    layout = read_layout(name, read)
                    for span in merge(lacking):
                        for excerpt, samples in _cut(span, layout, read):
                            store.save(excerpt, samples)
                            advance()

    with nullcontext(corpus) if corpus else connect(stopped, warn) as source:
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            recordings = groupby(sorted(excerpts), lambda excerpt: excerpt.recording)
            for job in as_completed([pool.submit(fetch_recording, source, list(e)) for _, e in recordings]):
                job.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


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
