"""Runs measurements in fresh processes. The functions that a worker runs import Pipecat; the rest do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Any

import psutil

from harness.plan.configurations import Configuration
from harness.running.fresh import in_fresh_processes
from scenarios.silence import Silence

Figures = dict[str, Any]

CAN_PIN = hasattr(psutil.Process, "cpu_affinity")


@dataclass(frozen=True)
class Bench:
    """The audio that every trial of a profile plays."""

    silences: Sequence[Silence]
    seconds: float

    def trials(self, configurations: Sequence[Configuration], calls: int, *, extras: bool) -> list[Figures]:
        """One call is light, so those run side by side; more than one has the machine to itself."""
        # An overloaded trial runs long, and stock loads a model for each call.
        step_s = 4 * self.seconds + calls
        steps = [partial(_trial, seconds=self.seconds, calls=calls)]
        steps += [partial(_extras, seconds=self.seconds)] if extras else []
        results = in_fresh_processes(configurations, self.silences, steps, step_s, alone=calls > 1)
        return [reduce(or_, parts, {"import_s": import_s}) for import_s, *parts in results]

    def soaks(self, configurations: Sequence[Configuration], minutes: float) -> list[Figures]:
        steps = [partial(_soak, minutes=minutes)]
        return [
            figures for _, figures in in_fresh_processes(configurations, self.silences, steps, minutes * 90)
        ]


def _trial(configuration: Configuration, silences: Sequence[Silence], seconds: float, calls: int) -> Figures:
    from harness.profiling.trial import paced_calls

    if calls > 1 and CAN_PIN:
        # Threads that start later inherit this.
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    return paced_calls(configuration, silences, seconds, calls)


def _extras(configuration: Configuration, silences: Sequence[Silence], seconds: float) -> Figures:
    from harness.profiling.trial import unpaced_extras

    return unpaced_extras(configuration, silences, seconds)


def _soak(configuration: Configuration, silences: Sequence[Silence], minutes: float) -> Figures:
    from harness.profiling.soak import soak

    return soak(configuration, silences, minutes)
