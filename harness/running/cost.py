"""The paced pass: one configuration in real time, measured. Runs in a fresh worker process."""

import asyncio
import gc
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import psutil
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.frames.frames import Frame, InputAudioRawFrame

from harness.base.events import Event
from harness.pipeline.call import Call
from harness.pipeline.patches import only_the_vad, reusing_sessions
from harness.pipeline.recorder import Subject
from harness.pipeline.source import load_clip
from harness.plan.grid import Configuration
from harness.running.worker import blamed_on
from harness.store.record import Cost
from scenarios.silence import Silence

MEGABYTE = 1e6


def cpu_seconds() -> float:
    """User and system time of all the process's threads."""
    times = psutil.Process().cpu_times()
    return times.user + times.system


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / MEGABYTE


def time_frames(subject: Subject) -> list[float]:
    """A list that gains the wall time the subject spends on each audio frame, in seconds."""

    took: list[float] = []
    name = "append_audio" if isinstance(subject, BaseTurnAnalyzer) else "process_frame"
    method = getattr(subject, name)

    def append_audio(*args: Any) -> Any:
        began = time.perf_counter()
        state = method(*args)
        took.append(time.perf_counter() - began)
        return state

    async def process_frame(frame: Frame) -> Any:
        began = time.perf_counter()
        result = await method(frame)
        if isinstance(frame, InputAudioRawFrame):
            took.append(time.perf_counter() - began)
        return result

    setattr(subject, name, append_audio if name == "append_audio" else process_frame)
    return took


def measure_cost(configuration: Configuration, silences: Sequence[Silence]) -> tuple[Cost, list[list[Event]]]:
    """CPU counts from each first frame to the last, so loading models and audio is left out."""

    configuration = replace(configuration, clock="real")
    cpu = wall = 0.0
    memory: list[tuple[float, float]] = []
    frame_p99: list[float] = []

    async def replay(silence: Silence) -> list[Event]:
        nonlocal cpu, wall
        clip = load_clip(silence, configuration)
        before = resident_mb()
        call = Call(configuration, clip)
        frame_times = time_frames(call.subject)
        async with call.running():
            cpu, wall = cpu - cpu_seconds(), wall - time.monotonic()
            await call.play()
            cpu, wall = cpu + cpu_seconds(), wall + time.monotonic()
            audio_mb = sum(len(audio) for _, audio in clip.frames) / MEGABYTE
            memory.append((resident_mb() - audio_mb, resident_mb() - before))
        frame_p99.append(float(np.percentile(frame_times, 99)))
        return call.log.events

    logs = []
    for silence in silences:
        with blamed_on(configuration, silence), reusing_sessions(only_the_vad):
            logs.append(asyncio.run(replay(silence)))
        gc.collect()
    # Later silences find memory that the first one freed, so only the first shows what a call adds.
    rss_mb, rss_added_mb = memory[0]
    frame_ms_p99 = float(np.median(frame_p99)) * 1000
    return Cost(
        core_share=cpu / wall, rss_mb=rss_mb, rss_added_mb=rss_added_mb, frame_ms_p99=frame_ms_p99
    ), logs
