"""What a worker process does with a silence, on each clock."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from harness.base.events import Event
from harness.base.pool import Pool, Task, core_count, local_pool
from harness.errors import RunFailed
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration
from harness.store.record import Cost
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
    from harness.pipeline.patches import reusing_sessions
    from harness.pipeline.source import Clip, VadTape, load_clip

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
    from harness.pipeline.patches import reusing_sessions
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


Step = Callable[[Configuration, Sequence[Silence]], Any]

# A paced call takes a few per cent of a core.
_PER_CORE = 3
# So that processes playing the same audio don't all decide at the same moment.
_PROCESS_STAGGER_S = 0.317


def in_fresh_processes(
    configurations: Sequence[Configuration],
    silences: Sequence[Silence],
    steps: Sequence[Step],
    step_s: float,
    *,
    alone: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """For each configuration, the seconds its imports took and the result of each step.

    Processes run side by side unless `alone`, and none starts a step until all have finished the one before,
    so that one's start-up never disturbs another's measurement. A step may take `step_s`.
    """
    at_once = 1 if alone else _PER_CORE * core_count()
    for first in range(0, len(configurations), at_once):
        with ExitStack() as stack:
            batch = [
                (each, stack.enter_context(local_pool(1))) for each in configurations[first : first + at_once]
            ]
            results = [_together(batch, silences, step, PATIENCE_S + step_s) for step in (_warm_up, *steps)]
        yield from zip(*results, strict=True)


def _together(
    batch: list[tuple[Configuration, Pool]], silences: Sequence[Silence], step: Step, timeout_s: float
) -> list[Any]:
    started = []
    for configuration, pool in batch:
        work = partial(_blamed, step, configuration, silences)
        started.append(pool.submit(Task(work, about([configuration], silences), timeout_s)))
        time.sleep(_PROCESS_STAGGER_S)
    return [result() for result in started]


def _blamed(step: Step, configuration: Configuration, silences: Sequence[Silence]) -> Any:
    with blamed_on(configuration, *silences):
        return step(configuration, silences)


def _warm_up(configuration: Configuration, silences: Sequence[Silence]) -> float:
    """Run the pipeline once with no model, so that what is added later is the analyzer's alone."""
    began = time.perf_counter()
    load_pipecat()
    import_s = time.perf_counter() - began
    from harness.pipeline.call import Call
    from harness.pipeline.fast_clock import run_fast
    from harness.pipeline.patches import only_the_vad, reusing_sessions
    from harness.pipeline.source import load_clip

    plain = replace(configuration, detector=Timer("timer", 1.0), clock="fast")
    with reusing_sessions(only_the_vad):
        run_fast(Call(plain, load_clip(silences[0], plain)).replay())
    gc.collect()
    return import_s
