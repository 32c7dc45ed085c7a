"""What a worker process does with a silence, on each clock. Pipecat is imported only there."""

import asyncio
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from harness.base.events import Event
from harness.errors import RunFailed
from harness.pipeline.clip import Clip, load_clip
from harness.plan.grid import Configuration
from scenarios.silence import Silence

# For a worker to start and load models, or for one silence to play, on a busy machine.
PATIENCE_S = 45.0
# Not a multiple of the frame length, so that overlapping calls neither wake nor decide together.
_STAGGER_S = 0.413


def about(configurations: Sequence[Configuration], silences: Sequence[Silence]) -> str:
    names = " or ".join(configuration.name for configuration in configurations)
    return f"{names} on silence {' or '.join(silence.id for silence in silences)}"


@contextmanager
def blamed_on(work: str) -> Iterator[None]:
    """Any exception fails the run, naming the work."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, RunFailed) else f"{type(error).__name__}: {error}"
        raise RunFailed(f"{work} failed: {cause}") from error


@cache
def load_pipecat() -> None:
    from harness.pipeline.patches import take_over_logging

    take_over_logging()
    import harness.pipeline.call  # noqa: F401

    # Otherwise each full collection walks all of Pipecat, and stalls a frame for tens of milliseconds.
    gc.freeze()


def replay_fast(configurations: Sequence[Configuration], silence: Silence) -> list[list[Event]]:
    """One silence in every configuration, so that they share its audio and its VAD and encoder outputs."""
    load_pipecat()
    from harness.pipeline.call import Call
    from harness.pipeline.fast_clock import run_fast
    from harness.pipeline.patches import following, remembering_encoders, reusing_sessions
    from harness.pipeline.source import VadTape, record_vad

    heard: dict[object, tuple[Clip, VadTape]] = {}
    logs = []
    with following(None), reusing_sessions(), remembering_encoders():
        for configuration in configurations:
            with blamed_on(about([configuration], [silence])):
                if configuration.hearing not in heard:
                    clip = load_clip(silence, configuration)
                    heard[configuration.hearing] = clip, record_vad(configuration.vad, clip)
                call = Call(configuration, *heard[configuration.hearing])
                logs.append(run_fast(call.replay(), configuration.cpu_scale))
    return logs


def replay_overlapped(configuration: Configuration, silences: Sequence[Silence]) -> list[list[Event]]:
    """Several silences at once in real time."""
    load_pipecat()
    from harness.pipeline.call import Call
    from harness.pipeline.patches import reusing_sessions

    async def replay(position: int) -> list[Event]:
        with blamed_on(about([configuration], [silences[position]])):
            # Every call is built before the first one plays.
            call = Call(configuration, load_clip(silences[position], configuration))
            await asyncio.sleep(0)
            await asyncio.sleep(position * _STAGGER_S)
            return await call.replay()

    async def replay_all() -> list[list[Event]]:
        return await asyncio.gather(*map(replay, range(len(silences))))

    with reusing_sessions():
        return asyncio.run(replay_all())
