"""One long call, watched for memory growth."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from harness.pipeline.call import Call
from harness.plan.configurations import Configuration
from harness.profiling.audio import CallAudio
from harness.running.cost import resident_mb
from scenarios.silence import Silence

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
