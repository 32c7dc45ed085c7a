"""Splits a process's CPU time into stages, from outside the objects that it measures."""

import threading
import time
import types
from collections import defaultdict
from collections.abc import Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import onnxruntime
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer

from harness.pipeline.recorder import Subject

_STAGE_BY_INPUT = {"input_features": "encoder", "pooled": "heads"}


class Meter:
    """Thread CPU seconds by stage. `detector` includes `encoder` and `heads`.

    Attributes:
        queued: For each of the detector's jobs, the wall time before a thread took it up.
        inferred: The wall time it then took.
    """

    def __init__(self) -> None:
        # Appending is safe from any thread, where adding to a total is not.
        self._spent: defaultdict[str, list[float]] = defaultdict(list)
        self._timing: set[tuple[int, str]] = set()
        self.queued: list[float] = []
        self.inferred: list[float] = []

    def cpu_seconds(self, stage: str) -> float:
        return sum(self._spent[stage])

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Time ONNX sessions and thread pool jobs."""
        real_run, real_submit = onnxruntime.InferenceSession.run, ThreadPoolExecutor.submit

        def run(session: Any, outputs: Any, inputs: dict[str, Any], *args: Any) -> Any:
            stage = _STAGE_BY_INPUT.get(next(iter(inputs)), "other")
            return self._timed(stage, real_run, session, outputs, inputs, *args)

        def submit(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
            if isinstance(getattr(job, "__self__", None), VADAnalyzer):
                return real_submit(pool, self._timed, "vad", job, *args, **kwargs)
            return real_submit(pool, self._detector_job, time.perf_counter(), job, *args, **kwargs)

        with (
            patch.object(onnxruntime.InferenceSession, "run", run),
            patch.object(ThreadPoolExecutor, "submit", submit),
        ):
            yield

    def watch(self, subject: Subject) -> None:
        """Time the subject's work on the event loop."""
        if isinstance(subject, BaseTurnAnalyzer):
            append, analyze = subject.append_audio, subject.analyze_end_of_turn
            setattr(subject, "append_audio", lambda *args: self._timed("detector", append, *args))  # noqa: B010
            setattr(subject, "analyze_end_of_turn", lambda: self._timed_steps(analyze()))  # noqa: B010
        else:
            process = subject.process_frame
            setattr(subject, "process_frame", lambda frame: self._timed_steps(process(frame)))  # noqa: B010

    def _timed(self, stage: str, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # The fast clock runs a job inside the call that submits it, which is already being timed.
        timing = (threading.get_ident(), stage)
        if timing in self._timing:
            return work(*args, **kwargs)
        self._timing.add(timing)
        began = time.thread_time()
        try:
            return work(*args, **kwargs)
        finally:
            self._timing.remove(timing)
            self._spent[stage].append(time.thread_time() - began)

    def _detector_job(self, submitted: float, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        result = self._timed("detector", job, *args, **kwargs)
        self.queued.append(began - submitted)
        self.inferred.append(time.perf_counter() - began)
        return result

    @types.coroutine
    def _timed_steps(self, work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Awaits `work`, leaving out what other tasks do while it is suspended."""
        resume: Callable[[Any], Any] = work.send
        value = None
        while True:
            try:
                awaited = self._timed("detector", resume, value)
            except StopIteration as finished:
                return finished.value
            try:
                resume, value = work.send, (yield awaited)
            except BaseException as error:
                resume, value = work.throw, error
