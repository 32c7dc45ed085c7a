"""Plays calls in real time and measures them from outside: CPU by stage, frame times, delays and memory."""

import asyncio
import gc
import threading
import time
import types
from collections import defaultdict
from collections.abc import Callable, Coroutine, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, contextmanager
from typing import Any

import numpy as np
import psutil
from onnxruntime import InferenceSession
from pipecat.audio.vad.vad_analyzer import VADAnalyzer
from pipecat.frames.frames import Frame, InputAudioRawFrame
from threadpoolctl import threadpool_info

from harness.base.events import Event
from harness.pipeline.call import Call
from harness.pipeline.clip import Blocks, Clip
from harness.pipeline.patches import ENCODER_INPUT, Around, intercepted, only_the_vad, reusing_sessions
from harness.plan.grid import Configuration
from harness.running.cost import Milliseconds, Trial

MEGABYTE = 1e6
_STAGE_BY_INPUT = {ENCODER_INPUT: "encoder", "pooled": "heads"}
# Calls start at even steps over this long.
_STAGGER_S = 1.013


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / MEGABYTE


def play_metered(configuration: Configuration, clips: Sequence[Clip]) -> tuple[Trial, list[Blocks]]:
    """A call for each clip, at once. CPU counts from the first frame to the last, so loading is left out."""
    before_mb = resident_mb()
    with reusing_sessions(only_the_vad):
        began = time.perf_counter()
        calls = [Call(configuration, clips[0])]
        load_s = time.perf_counter() - began
        calls += [Call(configuration, clip) for clip in clips[1:]]
    meter = Meter(calls)
    total_s, rss_mb = asyncio.run(meter.play())

    seconds = clips[0].duration_s
    vad, detector, encoder, heads = map(meter.cpu_seconds, ("vad", "detector", "encoder", "heads"))
    stages = {"vad": vad, "features": detector - encoder - heads, "encoder": encoder, "heads": heads}
    stages["pipeline"] = max(0.0, total_s - vad - detector)
    frame_ms = _milliseconds([each for watch in meter.watches for each in watch.frame_times])
    late_ms = _milliseconds([each for call in calls for each in call.source.lateness])
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    trial = Trial(
        core_share=total_s / seconds,
        detector_share=detector / seconds,
        stage_share={stage: spent / seconds for stage, spent in stages.items()},
        rss_mb=rss_mb,
        rss_added_mb=rss_mb - before_mb,
        frame_ms=frame_ms,
        frame_ms_p99=frame_ms["p99"],
        late_ms=late_ms,
        late_ms_p99=late_ms["p99"],
        decision_delay_ms=_milliseconds([each for watch in meter.watches for each in watch.delays]),
        queue_ms=_milliseconds(meter.queued),
        inference_ms=_milliseconds(meter.inferred),
        decisions=sum(len(watch.delays) for watch in meter.watches),
        stale_decisions=sum(watch.stale for watch in meter.watches),
        load_s=load_s,
        blas_threads=max(blas, default=None),
    )
    return trial, [call.blocks() for call in calls]


def _milliseconds(seconds: list[float]) -> Milliseconds:
    p50, p99, worst = (np.percentile(seconds, [50, 99, 100]) * 1000).tolist() if seconds else [None] * 3
    return Milliseconds(p50=p50, p99=p99, max=worst)


class _Watch:
    """One call's wall time on each audio frame, and the delay of each decision."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.frame_times: list[float] = []
        self.delays: list[float] = []
        self.stale = 0
        # When the latest frame to reach the strategies was due. A filter or a mute strategy holds some back.
        self.heard_s = 0.0
        self._stopped_s = self._stop_secs = 0.0
        call.log.listeners.append(self._note)

    def _note(self, event: Event) -> None:
        # Counted from when the audio was due, so that a backlog anywhere in the pipeline is included.
        clip = self.call.clip
        if event["event"] == "vad_stop":
            self._stopped_s, self._stop_secs = self.heard_s, event["stop_secs"]
        elif event["event"] == "score":
            due_s = self._stopped_s + max(0, event.get("tau", 0) - self._stop_secs) + event.get("held_s", 0)
            # After the last frame, the VAD and the analyzer go on by timers and not by the audio.
            if due_s < clip.duration_s:
                self.delays.append(event["at"] + clip.end_of_speech_s - due_s)
                self.stale += event.get("stale", False)


class Meter:
    """Thread CPU seconds by stage. `detector` includes `encoder` and `heads`.

    Attributes:
        queued: For each of the detector's jobs, the wall time before a thread took it up.
        inferred: The wall time it then took.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        self.watches = [_Watch(call) for call in calls]
        self.queued: list[float] = []
        self.inferred: list[float] = []
        # Appending is safe from any thread, where adding to a total is not.
        self._spent: defaultdict[str, list[float]] = defaultdict(list)
        self._timing: set[tuple[int, str]] = set()

    def cpu_seconds(self, stage: str) -> float:
        return sum(self._spent[stage])

    async def play(self) -> tuple[float, float]:
        """The CPU seconds that the whole process used meanwhile, and its resident megabytes at the end."""
        calls = [watch.call for watch in self.watches]

        async def play(position: int) -> None:
            await asyncio.sleep(_STAGGER_S * position / len(calls))
            await calls[position].play()

        async with AsyncExitStack() as stack:
            for call in calls:
                await stack.enter_async_context(call.running())
            gc.collect()
            began = time.process_time()
            with self._watching():
                await asyncio.gather(*map(play, range(len(calls))))
            return time.process_time() - began, resident_mb()

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(intercepted(InferenceSession, "run", self._run))
            stack.enter_context(intercepted(ThreadPoolExecutor, "submit", self._submit))
            for watch in self.watches:
                for patch in self._timers_for(watch):
                    stack.enter_context(patch)
            yield

    def _timers_for(self, watch: _Watch) -> Iterator[AbstractContextManager[object]]:
        """For the work on the event loop of a lone analyzer, or else of all the strategies."""
        analyzer, controller = watch.call.bot.analyzer, watch.call.bot.controller

        def append_audio(real: Around, *args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter()
            state = self._timed("detector", real, *args, **kwargs)
            watch.frame_times.append(time.perf_counter() - began)
            return state

        async def process_frame(real: Around, frame: Frame) -> None:
            began, is_audio = time.perf_counter(), isinstance(frame, InputAudioRawFrame)
            watch.heard_s = frame.metadata.get("due", watch.heard_s)
            await (real(frame) if analyzer else self._timed_steps(real(frame)))
            if is_audio and not analyzer:
                watch.frame_times.append(time.perf_counter() - began)

        yield intercepted(controller, "process_frame", process_frame)
        if analyzer:
            yield intercepted(analyzer, "append_audio", append_audio)
            yield intercepted(analyzer, "analyze_end_of_turn", lambda real: self._timed_steps(real()))

    def _run(
        self, real: Around, session: Any, output_names: Any, input_feed: Any, run_options: Any = None
    ) -> Any:
        stage = _STAGE_BY_INPUT.get(next(iter(input_feed), ""))
        arguments = (session, output_names, input_feed, run_options)
        return self._timed(stage, real, *arguments) if stage else real(*arguments)

    def _submit(
        self, real: Around, pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future:
        if isinstance(getattr(job, "__self__", None), VADAnalyzer):
            return real(pool, self._timed, "vad", job, *args, **kwargs)
        return real(pool, self._detector_job, time.perf_counter(), job, *args, **kwargs)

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
