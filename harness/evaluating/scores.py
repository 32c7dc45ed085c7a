"""A model's scores on a set of silences, at set lengths of silence after the labelled end of speech."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analyzers.features import LogMelStream, Snapshot
from analyzers.models import Model
from analyzers.network import Reading, shared_network
from analyzers.rules import Rule
from analyzers.scorer import packed, unpacked
from analyzers.stream import SILENCE_GRID, pcm_to_floats
from harness.evaluating.cache import Workers
from harness.scoring.replies import heard_at
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence, Word
from scenarios.window import Window, read_window

# Where the encoder's window ends, in samples; the silence length there; whether the user is speaking.
Moment = tuple[int, float, bool]


def moment_in_silence(window: Window, tau: float) -> Moment:
    """`tau` seconds after the labelled end of speech."""
    return window.offset + round(tau * window.sample_rate), tau, False


def snapshots(window: Window, moments: Iterable[Moment]) -> Iterator[Snapshot]:
    """One snapshot for each moment, which must come in order of position. The audio is transformed once."""
    stream, streamed = LogMelStream(), 0
    for position, tau, speaking in moments:
        if not streamed <= position <= len(window.samples):
            raise ValueError(f"position {position} is out of order or outside the window")
        stream.append(pcm_to_floats(window.samples[streamed:position].tobytes()))
        streamed = position
        yield stream.snapshot(tau, speaking)


Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]
ModelFiles = tuple[Path, Path | None]
# p_end and p_base at each point that a silence lasts to.
Readings = list[tuple[float, float]]

# The VAD takes 0.2 s to report a stop, so nothing can be decided live at 0.
LIVE_POINTS = SILENCE_GRID[1:]


@dataclass(frozen=True)
class Scores:
    """A row for each silence and a column for each point.

    Attributes:
        points: Silence lengths, in seconds.
        p_end: The model's scores; NaN where the silence is over.
        p_base: The frozen classifier's, on the same windows.
        is_end: Whether the silence is a turn end.
        lasts_s: How long a pause lasts; infinite for a turn end.
        pooled: The encoder's vector at the first live point, packed.
        said: The words before the silence.
    """

    points: tuple[float, ...]
    p_end: Numbers
    p_base: Numbers
    is_end: Flags
    lasts_s: Numbers
    pooled: NDArray[np.object_]
    said: NDArray[np.object_]

    @classmethod
    def of(
        cls,
        points: Sequence[float],
        readings: Sequence[Readings],
        is_end: Sequence[bool],
        lasts_s: Sequence[float],
        pooled: Sequence[str] | str = "",
        said: Sequence[str] | str = "",
    ) -> "Scores":
        table = np.full((len(readings), len(points), 2), np.nan)
        for row, found in zip(table, readings, strict=True):
            row[: len(found)] = np.reshape(found, (-1, 2))
        texts = (np.broadcast_to(np.array(each, object), len(table)) for each in (pooled, said))
        return cls(
            tuple(points), table[..., 0], table[..., 1], np.array(is_end), np.array(lasts_s, float), *texts
        )

    def rows(self, kept: Flags) -> "Scores":
        return Scores(self.points, *(getattr(self, field.name)[kept] for field in fields(self)[1:]))

    def at(self, points: Sequence[float]) -> "Scores":
        kept = [self.points.index(point) for point in points]
        return replace(self, points=tuple(points), p_end=self.p_end[:, kept], p_base=self.p_base[:, kept])

    def queried(self) -> "Scores":
        """Without the pauses that are over before the first live point: the published denominator."""
        return self.rows(self.lasts_s > LIVE_POINTS[0])

    def asked_once(self, rule: Rule, points: Sequence[float]) -> Numbers:
        """What the rule makes of the first live reading and an instant transcript, at these points."""
        first = self.at(LIVE_POINTS[:1])
        scores = [
            rule.score(Reading(unpacked(pooled), p_base, p_end, p_end), said) if pooled else math.nan
            for pooled, said, (p_base,), (p_end,) in zip(
                self.pooled, self.said, first.p_base, first.p_end, strict=True
            )
        ]
        return np.where(np.array(points) < self.lasts_s[:, None], np.array(scores)[:, None], np.nan)

    def decided_by(self, rule: Rule) -> "Decisions":
        scores = self.asked_once(rule, rule.points) if rule.ask_once else self.at(rule.points).p_end
        model_s, eager_s = rule.decision_times(scores)
        return Decisions(model_s, np.minimum(model_s, rule.backstop_s), eager_s)


@dataclass(frozen=True)
class Decisions:
    """When the model commits, when it or the backstop does, and when it goes eager; infinite for never."""

    model_s: Numbers
    commit_s: Numbers
    eager_s: Numbers

    @property
    def generation_s(self) -> Numbers:
        """When the LLM is called."""
        return np.minimum(self.eager_s, self.commit_s)

    def response_s(self, llm_latency: float) -> Numbers:
        return heard_at(self.generation_s, self.commit_s, llm_latency)


def score_set(
    model: Model,
    found: ScenarioSet,
    points: Sequence[float] = SILENCE_GRID,
    workers: Workers = Workers(),
    *,
    tell_length: bool = True,
) -> Scores:
    """Score each silence at every point that it outlasts. Without `tell_length`, the heads are told 0 s."""
    silences, work = found.silences, partial(_score_silence, model.paths, points, tell_length)
    stage = f"Scoring {found.name} with {model.label}"
    results = workers.each_silence(stage, [model.fingerprint, points, tell_length], work, silences)
    (readings, pooled), is_end = zip(*results, strict=True), [each.is_turn_end for each in silences]
    said = [" ".join(word.word for word in words) for words in turns_so_far(silences)]
    return Scores.of(points, readings, is_end, [*map(length_of, silences)], pooled, said)


def turns_so_far(silences: Sequence[Silence]) -> list[list[Word]]:
    """For each silence, the words before it since its speaker's last turn end."""
    ends = defaultdict(list)
    for silence in sorted(silences, key=lambda silence: silence.t):
        if silence.is_turn_end:
            ends[silence.audio, silence.channel].append(silence.t)

    def turn(silence: Silence) -> list[Word]:
        own = ends[silence.audio, silence.channel]
        began = own[earlier - 1] if (earlier := bisect_left(own, silence.t)) else -math.inf
        return [word for word in silence.words if began < word.middle < silence.t]

    return [*map(turn, silences)]


def timer(seconds: float) -> Rule:
    """Silence alone, as a rule."""
    return Rule(points=(), commit=(), backstop_s=seconds)


def length_of(silence: Silence) -> float:
    """Seconds until the user resumes; a turn end lasts for ever."""
    return math.inf if silence.is_turn_end or silence.gap_s is None else silence.gap_s


def _score_silence(
    files: ModelFiles, points: Sequence[float], tell_length: bool, silence: Silence
) -> tuple[Readings, str]:
    window, reached = read_window(silence), [tau for tau in points if tau < length_of(silence)]
    moments = [(moment_in_silence(window, tau)[0], tau * tell_length, False) for tau in reached]
    readings = dict(zip(reached, map(shared_network(*files).read, snapshots(window, moments)), strict=True))
    first = readings.get(LIVE_POINTS[0])
    return [(each.p_end, each.p_base) for each in readings.values()], packed(first.pooled) if first else ""


def auc(scores: NDArray[np.floating], is_end: Flags) -> float | None:
    """How often a turn end outscores a pause, ties counting half. NaNs are left out; None without both."""
    ends, pauses = (np.sort(scores[rows & ~np.isnan(scores)]) for rows in (is_end, ~is_end))
    if not len(ends) or not len(pauses):
        return None
    # Importing scipy.stats for this takes longer than all of a fit's calls.
    below, no_higher = (pauses.searchsorted(ends, side).sum() for side in ("left", "right"))
    return float((below + no_higher) / 2 / len(ends) / len(pauses))
