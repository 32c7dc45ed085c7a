"""Gives each configuration a fresh process, for measurements of time and memory."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from harness.plan.configurations import Configuration
from harness.plan.detectors import Timer
from harness.running.pool import Pool, Task, core_count, local_pool
from harness.running.work import PATIENCE_S, about, blamed_on, load_pipecat
from scenarios.silence import Silence

Step = Callable[[Configuration, Sequence[Silence]], Any]

# A paced call takes a few per cent of a core.
_PER_CORE = 3
# So that processes playing the same audio don't all decide at the same moment.
_STAGGER_S = 0.317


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
        time.sleep(_STAGGER_S)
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
    from harness.pipeline.sessions import only_the_vad, reusing_sessions
    from harness.pipeline.source import load_clip

    plain = replace(configuration, detector=Timer("timer", 1.0), clock="fast")
    with reusing_sessions(only_the_vad):
        run_fast(Call(plain, load_clip(silences[0], plain)).replay())
    gc.collect()
    return import_s
