"""A profile, from options to one summary for each configuration."""

import json
import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial, reduce
from operator import or_
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from analyzers.files import write_atomically
from harness.base.checks import check_range
from harness.base.outputs import check_writable, writing_to
from harness.base.progress import Progress, no_progress
from harness.base.software import machine, software
from harness.errors import BadInput
from harness.options import ProfileOptions
from harness.plan.grid import Configuration, plan_configurations
from harness.profiling.host import HostWatch
from harness.running.worker import in_fresh_processes
from harness.scoring.metrics import measure
from harness.sources.lookup import find_set
from scenarios.silence import Silence
from scenarios.window import AFTER_S, BEFORE_S

MAX_CALLS = 400
_FIRST_TRY = 8
# Trials closer together than this differ by less than they do from one run to the next.
_RESOLUTION = 1.1


def find_capacity(
    trial: Callable[[int], dict[str, Any]], max_late_ms: float, max_delay_ms: float
) -> dict[str, Any]:
    """The most calls that kept within both limits, and every trial on the way."""
    carried, failed, calls = 0, MAX_CALLS + 1, _FIRST_TRY
    tried = []
    while failed > max(carried + 1, carried * _RESOLUTION):
        figures = trial(calls)
        late, delay, share = (
            figures["late_ms"]["p99"],
            figures["decision_delay_ms"]["p99"],
            figures["core_share"],
        )
        passed = late <= max_late_ms and (delay or 0) <= max_delay_ms
        tried.append(
            {"calls": calls, "passed": passed, "late_ms": late, "delay_ms": delay, "core_share": share}
        )
        carried, failed = (calls, failed) if passed else (carried, calls)
        if failed > MAX_CALLS:
            # Aim just past a full core: far past it, a trial takes minutes to drain.
            calls = min(MAX_CALLS, 4 * calls, max(int(calls * 1.25), int(calls / max(share, 0.01))))
        else:
            calls = (carried + failed) // 2
    return {"calls": carried, "trials": tried}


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
    from harness.profiling.trial import soak

    return soak(configuration, silences, minutes)


def run_profile(options: ProfileOptions, progress: Progress = no_progress) -> list[Figures]:
    """Each figure is the median over the repeats; `spread` has its least and greatest under the same name."""
    check_range("--seconds", options.seconds, 1, 3600)
    check_range("--repeats", options.repeats, 1, 100)
    check_range("--soak", options.soak, 0.01, 1440)
    check_range("--max-late-ms", options.max_late_ms, 0.1, 10_000)
    check_range("--max-delay-ms", options.max_delay_ms, 0.1, 10_000)
    calls = _call_count(options.calls)
    configurations = plan_configurations(options, "real")
    # This also builds or fetches the models, which must not happen in a measured process.
    settings = [configuration.describe() for configuration in configurations]
    found = find_set(options.scenarios, options.limit)
    # Spread over the set, and at least one of each label.
    found = found.limited(max(2, math.ceil(options.seconds / (BEFORE_S + AFTER_S))))
    folder = _new_folder(options.out.expanduser())
    bench, host, computer = Bench(found.silences, options.seconds), HostWatch(), machine()

    advance = progress(f"Profiling, {options.seconds:g} s a repeat", options.repeats)
    repeats = []
    for _ in range(options.repeats):
        repeats.append(bench.trials(configurations, calls or 1, extras=True))
        advance()
    soaks: list[Any] = [None] * len(configurations)
    if options.soak:
        advance = progress(f"Soaking for {options.soak:g} min", 1)
        soaks = bench.soaks(configurations, options.soak)
        advance()
    capacities: list[Any] = [None] * len(configurations)
    if calls is None:
        advance = progress("Finding how many calls a core carries", len(configurations))
        for position, configuration in enumerate(configurations):
            capacities[position] = _capacity(bench, configuration, options)
            advance()

    ends = sum(silence.is_turn_end for silence in found.silences)
    shared = measure([]) | {
        "dir": str(folder),
        "scenarios": found.name,
        "synthetic": found.synthetic,
        "clock": "real",
        "llm_latency": configurations[0].llm_latency,
        "n_complete": ends,
        "n_incomplete": len(found.silences) - ends,
        "calls": calls or 1,
        "seconds": options.seconds,
        "repeats": options.repeats,
        "machine": computer | host.figures() | {"pins_to_one_core": CAN_PIN},
        "software": software(),
    }
    runs = [
        {"name": configuration.name, "model": configuration.detector.model_name}
        | shared
        | _across(list(trials), median)
        | {"spread": _across(list(trials), lambda values: [min(values), max(values)])}
        | {"capacity": capacity, "soak": soak, "settings": described}
        for configuration, described, trials, capacity, soak in zip(
            configurations, settings, zip(*repeats, strict=True), capacities, soaks, strict=True
        )
    ]
    saved = {"format": 1, "runs": [run | {"dir": folder.name} for run in runs]}
    with writing_to(folder):
        write_atomically(folder / "profile.json", (json.dumps(saved, indent=2) + "\n").encode())
    return runs


def _capacity(bench: Bench, configuration: Configuration, options: ProfileOptions) -> Figures:
    return find_capacity(
        lambda calls: bench.trials([configuration], calls, extras=False)[0],
        options.max_late_ms,
        options.max_delay_ms,
    )


def _call_count(text: str) -> int | None:
    """None for `max`."""
    if str(text).lower() == "max":
        return None
    if not str(text).isdecimal() or not 1 <= int(text) <= MAX_CALLS:
        raise BadInput(f"--calls {text} is not a number of calls; give 1 to {MAX_CALLS}, or max")
    return int(text)


def _new_folder(out: Path) -> Path:
    """Not made until the profile is saved, so that a failed one leaves nothing."""
    check_writable(out / "profile")
    return out / f"profile-{datetime.now(UTC):%Y%m%d-%H%M}-{secrets.token_hex(4)}"


def _across(trials: list[Any], combine: Callable[[list[float]], Any]) -> Any:
    if isinstance(trials[0], dict):
        return {name: _across([trial[name] for trial in trials], combine) for name in trials[0]}
    measured = [round(value, 5) for value in trials if value is not None]
    return combine(measured) if measured else None
