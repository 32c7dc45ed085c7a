"""`replay profile`, from options to one summary for each configuration."""

import json
import math
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from statistics import median
from typing import Any, TypeVar

import psutil

from harness.base.outputs import check_output, write_output
from harness.base.progress import Progress, no_progress
from harness.base.software import machine, software
from harness.errors import BadInput
from harness.options import ProfileOptions
from harness.plan.grid import on_set
from harness.profiling.capacity import MAX_CALLS, Capacity, find_capacity
from harness.profiling.trial import CallAudio, Extras, Repeat, Soak, loaded_trial, repeat, soaks
from harness.running.cost import CAN_PIN, Breakdown
from harness.running.prepare import prepare_configurations, warn_of_placeholders
from harness.scoring.metrics import measure
from harness.sources.fetch import fetch_set
from harness.store.summary import Summary
from scenarios.window import AFTER_S, BEFORE_S

Result = TypeVar("Result")

# Several calls start at different places in this many windows, so that they don't all pause together.
_WINDOWS_FOR_CALLS = 24
# Dozens of calls make more decisions in this long than one call does in minutes.
_CAPACITY_TRIAL_S = 10
_MOST_STEAL = 0.02
_MOST_OTHER_CORES = 0.25


class Profile(Summary, Breakdown, Extras):
    """Each figure is the median over the repeats; `spread` has its least and greatest under the same name."""

    import_s: float
    calls: int
    seconds: float
    repeats: int
    machine: dict[str, Any]
    software: dict[str, str]
    spread: object
    capacity: Capacity | None
    soak: Soak | None


def run_profile(options: ProfileOptions, progress: Progress = no_progress) -> list[Profile]:
    calls, seconds = _call_count(options.calls), options.seconds
    configurations = prepare_configurations(options, "real")
    # Spread over the set, and at least one of each label.
    windows = max(2 if calls == 1 else _WINDOWS_FOR_CALLS, math.ceil(seconds / (BEFORE_S + AFTER_S)))
    found = fetch_set(options.scenarios, options.limit, progress).limited(windows)
    # Not made until the profile is saved, so that a failed one leaves nothing.
    folder = options.out.expanduser() / f"profile-{datetime.now(UTC):%Y%m%d-%H%M}-{secrets.token_hex(4)}"
    check_output(folder)
    configurations = on_set(configurations, found, options.condition, isolated=True)
    warn_of_placeholders(configurations, found.silences)
    # This also builds or fetches the models, which must not happen in a measured process.
    settings = [configuration.describe() for configuration in configurations]
    audios = [CallAudio(configuration, found.silences) for configuration in configurations]
    computer, host_before = machine(), _host_times()

    def stage(name: str, steps: Sequence[Callable[[], Result]]) -> list[Result]:
        advance, results = progress(name, len(steps)), []
        for step in steps:
            results.append(step())
            advance()
        return results

    def capacity(audio: CallAudio) -> Capacity:
        trial = partial(loaded_trial, audio, min(seconds, _CAPACITY_TRIAL_S))
        return find_capacity(trial, options.max_late_ms, options.max_delay_ms, options.repeats)

    repeats = stage(
        f"Profiling, {seconds:g} s a repeat", [partial(repeat, audios, seconds, calls or 1)] * options.repeats
    )
    soaked: Sequence[Soak | None] = [None] * len(audios)
    capacities: Sequence[Capacity | None] = [None] * len(audios)
    if options.soak:
        [soaked] = stage(f"Soaking for {options.soak:g} min", [partial(soaks, audios, options.soak)])
    if calls is None:
        capacities = stage(
            "Finding how many calls a core carries", [partial(capacity, each) for each in audios]
        )

    ends = sum(silence.is_turn_end for silence in found.silences)
    host = computer | _host_since(host_before)

    def profile(position: int) -> Profile:
        configuration, described, carried = configurations[position], settings[position], capacities[position]
        trials = [each[position] for each in repeats]
        medians: Repeat = _across(trials, median)
        return {
            "name": configuration.name,
            "model": configuration.analyzer.model_name,
            **measure([]),
            **medians,
            "dir": str(folder),
            "scenarios": found.name,
            "synthetic": found.synthetic,
            "tags": [],
            "words": found.word_sources if configuration.agent else None,
            "n_complete": ends,
            "n_incomplete": len(found.silences) - ends,
            "clock": "real",
            "pipeline": described["pipeline"],
            "llm_latency": described["llm_latency"],
            "llm_latency_spread": described.get("llm_latency_spread"),
            "calls": calls or 1,
            "seconds": seconds,
            "repeats": options.repeats,
            "machine": host,
            "software": software(),
            "spread": _spread(trials, carried),
            "capacity": carried,
            "soak": soaked[position],
            "settings": described,
            "clock_check": None,
            "broken": None,
            "fitted_here": None,
            "replay_baseline": None,
            "asked_as": None,
        }

    runs = [profile(position) for position in range(len(configurations))]
    saved = {"format": 1, "runs": [{**run, "dir": folder.name} for run in runs]}
    write_output(folder / "profile.json", (json.dumps(saved, indent=2) + "\n").encode())
    return runs


def busy_warning(host: Mapping[str, Any]) -> str | None:
    if host["other_cores"] > _MOST_OTHER_CORES:
        return f"other programs used {host['other_cores']:.1f} cores meanwhile; close them and run it again"
    if (host["steal"] or 0) > _MOST_STEAL:
        return f"the hypervisor took {host['steal']:.0%} of the CPU meanwhile; try again or change host"
    return None


def _call_count(text: str) -> int | None:
    """None for `max`."""
    if str(text).lower() == "max":
        return None
    if not str(text).isdecimal() or not 1 <= int(text) <= MAX_CALLS:
        raise BadInput(f"--calls {text} is not a number of calls; give 1 to {MAX_CALLS}, or max")
    return int(text)


def _across(trials: Sequence[Any], combine: Callable[[list[float]], Any]) -> Any:
    if isinstance(trials[0], dict):
        return {name: _across([trial[name] for trial in trials], combine) for name in trials[0]}
    measured = [round(value, 5) for value in trials if value is not None]
    return combine(measured) if measured else None


def _spread(trials: Sequence[Repeat], capacity: Capacity | None) -> object:
    def ends(values: Sequence[float]) -> list[float]:
        return [min(values), max(values)]

    return _across(trials, ends) | ({"capacity": {"calls": ends(capacity["searches"])}} if capacity else {})


def _host_times() -> tuple[float, float, float]:
    """Seconds so far: of wall time, of CPU outside this process and its finished workers, and stolen."""
    system = psutil.cpu_times()
    busy = system.user + getattr(system, "nice", 0.0) + system.system
    return time.monotonic(), busy - sum(os.times()[:4]), getattr(system, "steal", math.nan)


def _host_since(before: tuple[float, float, float]) -> dict[str, float | None]:
    """CPU use by anything but the profile. `steal` is a share of all cores, if the system reports it."""
    wall, others, stolen = (now - then for now, then in zip(_host_times(), before, strict=True))
    steal = None if math.isnan(stolen) else stolen / wall / (os.cpu_count() or 1)
    return {"other_cores": max(0.0, others) / wall, "steal": steal, "pins_to_one_core": CAN_PIN}
