"""What a plain silence timer of each length would have done, from a run's labels and VAD edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.base.events import Event
from harness.scoring.outcomes import EARLIEST_S
from harness.store.read import Run
from scenarios.conditions import parse_condition

TIMERS_S = np.arange(2, 31) / 10


@dataclass(frozen=True)
class TimerPoint:
    seconds: float
    split_rate: float
    response_s: float


def timer_curve(run: Run, logs: Sequence[list[Event]]) -> list[TimerPoint]:
    """Splits and mean response for each timer, shortest first. `logs` are in the order of the outcomes.

    Empty without silences of both labels, and where a timer would wait for more than the VAD: for frames
    that are lost or late, or for a transcript.
    """
    settings = run.record.settings
    condition = parse_condition(settings["condition"])
    if condition.drop or condition.stall or condition.dropout or settings.get("pipeline") == "agent":
        return []
    is_end = np.array([outcome.is_turn_end for outcome in run.outcomes])
    if is_end.all() or not is_end.any():
        return []
    commits = np.array([_commits(log) for log in logs])
    gaps = np.array([outcome.gap_s for outcome in run.outcomes if not outcome.is_turn_end])
    splits = (commits[~is_end] < gaps[:, None]).mean(axis=0)
    waits = np.nan_to_num(commits[is_end], posinf=settings["miss_s"]).mean(axis=0)
    points = zip(TIMERS_S.tolist(), splits.tolist(), (waits + run.llm_latency).tolist(), strict=True)
    return [TimerPoint(*point) for point in points]


def _commits(log: list[Event]) -> NDArray[np.float64]:
    """Each timer's first stop that counts for this silence, or infinity."""
    commits = np.full(len(TIMERS_S), np.inf)
    resumed = np.inf
    for event in reversed(log):
        if event["event"] in ("vad_start", "audio_end"):
            resumed = event["at"]
        elif event["event"] == "vad_stop" and resumed > EARLIEST_S:
            due = event["at"] + np.maximum(0, TIMERS_S - event["stop_secs"])
            commits = np.where((due >= EARLIEST_S) & (due < resumed), due, commits)
    return commits
