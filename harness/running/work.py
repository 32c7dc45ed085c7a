"""What a worker process does with a silence, on each clock."""

import asyncio
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from harness.errors import RunFailed
from harness.events import Event
from harness.plan.configurations import Configuration
from harness.store.records import Cost
from scenarios.silence import Silence

if TYPE_CHECKING:
    from harness.pipeline.call import Call

# Not a multiple of the frame length, so that overlapping calls neither wake nor decide together.
_STAGGER_S = 0.413
# For a worker to start and load models, or for one silence to play, on a busy machine.
PATIENCE_S = 45.0


def about(configurations: Sequence[Configuration], silences: Sequence[Silence]) -> str:
    names = " or ".join(configuration.name for configuration in configurations)
    return f"{names} on silence {' or '.join(silence.id for silence in silences)}"


class _Blamed(RunFailed):
    pass


@contextmanager
def blamed_on(configuration: Configuration, *silences: Silence) -> Iterator[None]:
    """Any exception fails the run, naming the analyzer and the silence. The innermost use knows best."""
    try:
        yield
    except _Blamed:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, RunFailed) else f"{type(error).__name__}: {error}"
        raise _Blamed(f"{about([configuration], silences)} failed: {cause}") from error


@cache
def load_pipecat() -> None:
    import harness.pipeline.call  # noqa: F401

    # Otherwise each full collection walks all of Pipecat, and stalls a frame for tens of milliseconds.
    gc.freeze()


def replay_fast(configurations: Sequence[Configuration], silence: Silence) -> list[list[Event]]:
    """One silence in every configuration, so that they share its audio and its VAD and encoder outputs."""
    load_pipecat()
    from harness.pipeline.call import Call
    from harness.pipeline.fast_clock import run_fast
    from harness.pipeline.sessions import reusing_sessions
    from harness.pipeline.source import Clip, load_clip
    from harness.pipeline.vad import VadTape

    heard: dict[object, tuple[Clip, VadTape]] = {}
    logs = []
    with reusing_sessions():
        for configuration in configurations:
            with blamed_on(configuration, silence):
                if configuration.hearing not in heard:
                    heard[configuration.hearing] = load_clip(silence, configuration), []
                call = Call(configuration, *heard[configuration.hearing])
                logs.append(run_fast(call.replay(), configuration.cpu_scale))
    return logs


def replay_overlapped(configuration: Configuration, silences: Sequence[Silence]) -> list[list[Event]]:
    """Several silences at once in real time."""
    load_pipecat()
    from harness.pipeline.call import Call
    from harness.pipeline.sessions import reusing_sessions
    from harness.pipeline.source import load_clip

    async def replay(call: "Call", silence: Silence, delay: float) -> list[Event]:
        await asyncio.sleep(delay)
        with blamed_on(configuration, silence):
            return await call.replay()

    async def replay_all() -> list[list[Event]]:
        replays = []
        for position, silence in enumerate(silences):
            with blamed_on(configuration, silence):
                call = Call(configuration, load_clip(silence, configuration))
            replays.append((call, silence, position * _STAGGER_S))
        return await asyncio.gather(*(replay(*each) for each in replays))

    with reusing_sessions():
        return asyncio.run(replay_all())


def replay_measured(
    configuration: Configuration, silences: Sequence[Silence]
) -> tuple[Cost, list[list[Event]]]:
    """One silence after another in real time, with what that cost."""
    from harness.running.cost import measure_cost

    return measure_cost(configuration, silences)
