"""One measurement, in a fresh worker process that has already warmed up."""

import asyncio
import gc
import time
import tracemalloc
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from itertools import chain, cycle, islice
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from harness.base.events import Event
from harness.pipeline.call import Call
from harness.pipeline.fast_clock import run_fast
from harness.pipeline.patches import only_the_vad, reusing_sessions
from harness.pipeline.source import Clip, load_clip
from harness.plan.grid import Configuration
from harness.profiling.meter import Meter
from harness.profiling.profile import Figures
from harness.running.cost import MEGABYTE, cpu_seconds, resident_mb, time_frames
from scenarios.silence import Silence


class CallAudio:
    """Every clip shares the same frames, so more or longer calls take little more memory."""

    def __init__(self, configuration: Configuration, silences: Sequence[Silence]) -> None:
        self.windows = [load_clip(silence, configuration) for silence in silences]
        self._frame_s = configuration.frame_ms / 1000
        self._turn_end = self.windows[max(range(len(silences)), key=lambda each: silences[each].is_turn_end)]

    def conversation(self, seconds: float, skip: float = 0.0) -> Clip:
        """The windows in turn, starting a share `skip` of the way in."""
        frames = [audio for window in self.windows for _, audio in window.frames]
        return self._clip(chain(frames[int(skip * len(frames)) :], cycle(frames)), seconds)

    def speech(self, seconds: float) -> Clip:
        """The last words of a turn, over and over."""
        end = self._turn_end.end_of_speech_s
        return self._clip(
            cycle(audio for due, audio in self._turn_end.frames if end - 0.6 < due <= end), seconds
        )

    def silence(self, seconds: float) -> Clip:
        return self._clip(cycle(audio for _, audio in self._turn_end.frames[-25:]), seconds)

    def _clip(self, frames: Iterable[bytes], seconds: float) -> Clip:
        taken = islice(frames, max(1, round(seconds / self._frame_s)))
        timed = [(count * self._frame_s, audio) for count, audio in enumerate(taken, 1)]
        return Clip(timed, self._turn_end.sample_rate, 0.0)


_STAGGER_S = 1.013
_FURTHER_CALLS = 8


def paced_calls(
    configuration: Configuration, silences: Sequence[Silence], seconds: float, count: int
) -> Figures:
    """`count` calls at once, each starting a little later and at another place in the audio."""
    audio = CallAudio(configuration, silences)
    clips = [audio.conversation(seconds, each / count) for each in range(count)]
    before = resident_mb()
    with reusing_sessions(only_the_vad):
        began = time.perf_counter()
        calls = [Call(configuration, clips[0])]
        load_s = time.perf_counter() - began
        calls += [Call(configuration, clip) for clip in clips[1:]]
    figures = asyncio.run(_play_together(calls))
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return figures | {
        "load_s": load_s,
        "rss_added_mb": figures["rss_mb"] - before,
        "blas_threads": max(blas, default=None),
    }


def unpaced_extras(configuration: Configuration, silences: Sequence[Silence], seconds: float) -> Figures:
    """The detector's CPU with no idle time between frames, and the memory of each further analyzer."""
    audio = CallAudio(configuration, silences)
    meter = Meter()

    async def tight_loop(call: Call) -> None:
        meter.watch(call.subject)
        with meter.watching():
            await call.replay()

    def used_analyzer(clip: Clip) -> object:
        call = Call(configuration, clip)
        run_fast(call.replay())
        return call.subject

    with reusing_sessions(only_the_vad):
        first = Call(configuration, audio.conversation(seconds))
    run_fast(tight_loop(first))
    gc.collect()
    before = resident_mb()
    with reusing_sessions(only_the_vad):
        kept = [used_analyzer(audio.windows[0]) for _ in range(_FURTHER_CALLS)]
        gc.collect()
        grown_mb = (resident_mb() - before) / len(kept)
        # A small analyzer fits in memory that the process had freed, and so never shows as growth.
        tracemalloc.start()
        kept.append(used_analyzer(audio.windows[0]))
        gc.collect()
        held_mb = tracemalloc.get_traced_memory()[0] / MEGABYTE
        tracemalloc.stop()
    return {
        "tight_loop_share": meter.cpu_seconds("detector") / seconds,
        "further_call_mb": max(grown_mb, held_mb),
    }


class _Watch:
    """One call's frame times and decision delays."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.frame_times = time_frames(call.subject)
        self.delays: list[float] = []
        self.stale = 0
        self._hung_up = False
        self._speech_ended = self._stop_secs = 0.0
        call.log.listeners.append(self._note)

    def _note(self, event: Event) -> None:
        # Counted from when the audio was due, so that a backlog anywhere in the pipeline is included.
        if event["event"] == "vad_stop":
            # A call that ends in mid-speech gets a stop from the VAD's idle timer, not from its audio.
            self._hung_up = len(self.frame_times) == len(self._call.clip.frames)
            self._stop_secs = event["stop_secs"]
            self._speech_ended = self._call.clip.frames[len(self.frame_times) - 1][0] - self._stop_secs
        elif event["event"] == "score" and not self._hung_up:
            self.delays.append(event["at"] - self._speech_ended - max(self._stop_secs, event.get("tau", 0)))
            self.stale += event.get("stale", False)


async def _play_together(calls: list[Call]) -> Figures:
    meter = Meter()
    watches = [_Watch(call) for call in calls]

    async def play(position: int) -> None:
        await asyncio.sleep(_STAGGER_S * position / len(calls))
        await calls[position].play()

    async with AsyncExitStack() as stack:
        for call in calls:
            meter.watch(call.subject)
            await stack.enter_async_context(call.running())
        gc.collect()
        began = cpu_seconds()
        with meter.watching():
            await asyncio.gather(*map(play, range(len(calls))))
        total, rss_mb = cpu_seconds() - began, resident_mb()
        vad, detector, encoder, heads = map(meter.cpu_seconds, ("vad", "detector", "encoder", "heads"))

    seconds = calls[0].clip.duration_s
    stages = {
        "vad": vad,
        "features": detector - encoder - heads,
        "encoder": encoder,
        "heads": heads,
        "pipeline": max(0.0, total - vad - detector),
    }
    frame_ms = _milliseconds([each for watch in watches for each in watch.frame_times])
    late_ms = _milliseconds([each for call in calls for each in call.source.lateness])
    return {
        "core_share": total / seconds,
        "detector_share": detector / seconds,
        "stage_share": {stage: spent / seconds for stage, spent in stages.items()},
        "rss_mb": rss_mb,
        "frame_ms": frame_ms,
        "frame_ms_p99": frame_ms["p99"],
        "late_ms": late_ms,
        "late_ms_p99": late_ms["p99"],
        "decision_delay_ms": _milliseconds([each for watch in watches for each in watch.delays]),
        "queue_ms": _milliseconds(meter.queued),
        "inference_ms": _milliseconds(meter.inferred),
        "decisions": sum(len(watch.delays) for watch in watches),
        "stale_decisions": sum(watch.stale for watch in watches),
    }


def _milliseconds(seconds: list[float]) -> dict[str, float | None]:
    ranks = {"p50": 50, "p99": 99, "max": 100}
    return {
        name: float(np.percentile(seconds, rank)) * 1000 if seconds else None for name, rank in ranks.items()
    }


ROUNDS = 4


def soak(configuration: Configuration, silences: Sequence[Silence], minutes: float) -> dict[str, Any]:
    """Rounds of conversation, unbroken speech and silence. Growth counts from the end of the first round."""
    audio = CallAudio(configuration, silences)
    seconds = minutes * 60 / ROUNDS / 3
    phases = [audio.conversation(seconds), audio.speech(seconds), audio.silence(seconds)]
    resident: list[float] = []

    async def play() -> None:
        call = Call(configuration, phases[0])
        async with call.running():
            for clip in phases * ROUNDS:
                # The harness's own records must not pass for growth.
                call.source.lateness.clear()
                call.log.events.clear()
                await call.source.play(clip, time.monotonic())
                resident.append(resident_mb())

    asyncio.run(play())
    settled = resident[len(phases) - 1]
    return {
        "minutes": minutes,
        "growth_mb": resident[-1] - settled,
        "peak_mb": max(resident),
        "rss_mb": resident,
    }
