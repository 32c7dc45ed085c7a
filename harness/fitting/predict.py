"""Silences as the live pipeline hears them, from which any rule's replay can be worked out.

The VAD stops later than the label says, misses short pauses altogether, and so moves every window. Each
silence is therefore replayed once, with stock, and the model is scored from where the VAD stopped.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from analyzers.models import Model
from analyzers.rules import Rule
from harness.base.events import Event, labelled
from harness.evaluating.cache import Workers
from harness.evaluating.scores import (
    LIVE_POINTS,
    Flags,
    ModelFiles,
    Numbers,
    Readings,
    Scores,
    length_of,
    read_moments,
)
from harness.plan.analyzers import SmartTurn
from harness.plan.grid import Configuration
from harness.running.worker import replay_fast
from harness.scoring.outcomes import EARLIEST_S, Outcome, score_silence
from scenarios.passes import Pass
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence
from scenarios.window import read_window

STOCK = Configuration(SmartTurn("stock"), cpu_scale=0.0)


@dataclass(frozen=True)
class Heard:
    """A set as the VAD hears it.

    Attributes:
        scores: Points and pause lengths count from the VAD's end of speech. A silence that the VAD never
            reports lasts 0 s.
        lag_s: From the labelled end of speech to the VAD's; infinite where it has none.
        stock: What stock did in each silence.
        llm_latency: Seconds from starting a reply to its first sound.
    """

    scores: Scores
    lag_s: Numbers
    stock: tuple[Outcome, ...]
    llm_latency: float

    def rows(self, kept: Flags) -> "Heard":
        stock = tuple(self.stock[index] for index in np.flatnonzero(kept))
        return replace(self, scores=self.scores.rows(kept), lag_s=self.lag_s[kept], stock=stock)

    def decidable(self, rows: Flags) -> Scores:
        """These rows without the turn ends that the VAD misses, on which no rule can do anything."""
        return self.scores.rows(rows & (~self.scores.is_end | np.isfinite(self.lag_s)))

    def predict(self, rule: Rule) -> list[Outcome]:
        """The replay of a rule, with compute taken as free. `ended_by` only tells the model from the rest."""
        decided = self.scores.decided_by(rule)
        commits = self._from_label(decided.commit_s, decided.commit_s)
        eagers = self._from_label(decided.eager_s, decided.eager_s)
        responses = self._from_label(decided.response_s(self.llm_latency), decided.commit_s)
        outcomes = [
            replace(
                stock,
                commit_s=commit_s,
                eager_s=eager_s,
                cancel_s=None,
                response_s=response_s,
                ended_by="never_ended" if commit_s is None else "model" if by_model else "backstop",
                wait_s=response_s if stock.is_turn_end else None,
            )
            for stock, commit_s, eager_s, response_s, by_model in zip(
                self.stock, commits, eagers, responses, np.isfinite(decided.model_s), strict=True
            )
        ]
        return [
            replace(
                each,
                split=each.published_split,
                talk_over=each.published_talk_over,
                generation=each.published_generation,
            )
            for each in outcomes
        ]

    def _from_label(self, times: Numbers, decided_at: Numbers) -> list[float | None]:
        """None where the decision behind a time falls outside the silence."""
        happens = (decided_at < self.scores.lasts_s) & (self.lag_s + decided_at >= EARLIEST_S)
        shifted = (self.lag_s + times).round(4).tolist()
        return [time if kept else None for time, kept in zip(shifted, happens, strict=True)]


def hear_set(model: Model, found: ScenarioSet, llm_latency: float, workers: Workers = Workers()) -> Heard:
    """Replay and score each silence on all cores, unless that is cached."""
    silences = found.silences
    stage, work = (
        f"Scoring {found.name} with {model.label}, behind the VAD",
        partial(_hear_silence, model.paths),
    )
    results = workers.each_silence(stage, [model.fingerprint, STOCK.describe()], work, silences)
    logs, readings = zip(*results, strict=True)
    lag_s, lasts_s = zip(*map(vad_silence, logs, silences), strict=True)
    stock = tuple(
        score_silence(labelled(index, silence, log), llm_latency, STOCK.miss_s)
        for index, (silence, log) in enumerate(zip(silences, logs, strict=True))
    )
    scores = Scores.of(LIVE_POINTS, readings, [silence.is_turn_end for silence in silences], lasts_s)
    return Heard(scores, np.array(lag_s), stock, llm_latency)


def vad_silence(events: Sequence[Event], silence: Silence) -> tuple[float, float]:
    """The lag and the length of the VAD's silence that covers most of the labelled one."""
    edges = [event for event in events if event["event"] in ("vad_start", "vad_stop")]
    over_at = min(length_of(silence), STOCK.after_s)
    best, most = (math.inf, 0.0), 0.0
    for edge, following in zip(edges, [*edges[1:], {"at": math.inf}], strict=False):
        covered = min(following["at"], over_at) - max(edge["at"], 0.0)
        if edge["event"] == "vad_stop" and covered > most:
            lag_s = round(edge["at"] - edge["stop_secs"], 4)
            until = math.inf if silence.is_turn_end else min(following["at"], length_of(silence))
            best, most = (lag_s, round(until - lag_s, 4)), covered
    return best


def _hear_silence(files: ModelFiles, silence: Silence) -> tuple[list[Event], Readings]:
    [[events]] = replay_fast([STOCK], Pass.of(silence))
    lag_s, lasts_s = vad_silence(events, silence)
    if not (points := [point for point in LIVE_POINTS if point < lasts_s]):
        return events, []
    window = read_window(silence, after_s=max(STOCK.after_s, lag_s + points[-1] + 0.1))
    # The log's times are rounded; the VAD stops at the end of a frame.
    frame = round(STOCK.frame_ms * window.sample_rate / 1000)
    speech_ended_at = round((window.offset + lag_s * window.sample_rate) / frame) * frame
    moments = [(speech_ended_at + round(point * window.sample_rate), point, False) for point in points]
    return events, read_moments(files, window, moments)
