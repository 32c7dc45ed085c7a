"""A set as a bot's pipeline hears it, from which any rule's replay can be worked out.

The VAD stops later than the label says, misses short pauses and hears some breaths as speech. So the set is
replayed once, with the baseline, and the model is asked at each of the VAD's own stops.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from analyzers.models import Model
from analyzers.network import POOLED_SIZE, Reading, shared_network
from analyzers.onset import CONTEXT_S, onset_threshold, sounds_before
from analyzers.rules import MAX_BACKSTOP_S, MAX_HOLD_S, Rule
from analyzers.scorer import RECENT_WORDS, packed, unpacked
from analyzers.stream import ScoreStream, pcm_to_floats
from harness.base.events import Block, Event, labelled
from harness.base.software import source_hash
from harness.evaluating.cache import Workers, conversation_marks
from harness.evaluating.scores import Flags, ModelFiles, Numbers, turns_so_far
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration
from harness.plan.plugins import Plugin
from harness.running.worker import hear
from harness.scoring.outcomes import OPENING_LAG_S, Outcome, score_silence
from harness.scoring.predict import VadSilences
from scenarios.passes import Pass, plan_passes
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence, Word
from scenarios.words import delivered

Indices = NDArray[np.intp]
# Costs nothing to run, where only the VAD's edges are wanted.
NO_BASELINE = Timer("timer:1.2", 1.2)
_LABEL_SLACK_S = 0.5


class _Stop(TypedDict):
    """What the detector has after one of the VAD's stops.

    Attributes:
        scores: `p_end` at each point that was asked, or NaN. The other two are from the first reading.
        sounds: From the stop on, a 1 for each frame after which speech may be starting.
    """

    scores: list[float]
    p_base: float
    pooled: str
    sounds: str


class _Pass(TypedDict):
    """Each silence's events with the baseline, those of the plain VAD, and its stops by their time.

    `unheard` has Pipecat's own decisions where only the STT heard the last words, and else is empty.
    """

    baseline: list[list[Event]]
    vad: list[list[Event]]
    unheard: list[list[Event]]
    stops: list[list[tuple[float, _Stop]]]


@dataclass(frozen=True)
class Heard:
    """A row for each silence in each configuration, and in each row the VAD's stops that can decide it.

    Attributes:
        configurations: They differ at most in their audio and STT.
        row, slot: For each stop, its place in the arrays of `vad`.
        p_end: (stops, points asked).
        sounds: (stops, frames).
        frame_s: For each stop, the time from one frame to the next.
        stt_s: For each stop, the STT's latency.
        unheard: By row, the outcomes where the VAD missed the last words and their transcript opened a turn.
            Pipecat ends such a turn without asking the analyzer, so they are the same for every rule.
    """

    configurations: Sequence[Configuration]
    silences: Sequence[Silence]
    baseline: Sequence[Outcome]
    vad: VadSilences
    row: Indices
    slot: Indices
    p_end: Numbers
    p_base: Numbers
    pooled: NDArray[np.float32]
    sounds: Flags
    frame_s: Numbers
    stt_s: Numbers
    unheard: Mapping[int, Outcome] = field(default_factory=dict)

    @property
    def configuration(self) -> Configuration:
        return self.configurations[0]

    @property
    def variants(self) -> NDArray[np.str_]:
        """For each row, what tells its configuration from the others."""
        named = [each.variant.split() for each in self.configurations]
        own = [" ".join(word for word in words if not all(word in each for each in named)) for words in named]
        return np.repeat(own, len(self.silences) // len(own))

    @cached_property
    def marks(self) -> NDArray[np.str_]:
        """For each row, what a model card knows its recording by."""
        return np.array(conversation_marks(self.silences))

    @cached_property
    def stops(self) -> VadSilences:
        """The same with a row for each stop."""
        own = (self.row[:, None], self.slot[:, None])
        times = {name: getattr(self.vad, name)[own] for name in ("began_s", "noticed_s", "over_s")}
        return replace(self.vad.rows(self.row), **times)  # type: ignore[arg-type]

    @property
    def labelled(self) -> Flags:
        """The stops that a row's label speaks of. Earlier ones linger where the VAD missed the last words."""
        return self.stops.began_s[:, 0] > -_LABEL_SLACK_S

    def times(self, due_s: Numbers, hold_s: float = 0.0) -> Numbers:
        """For each stop, when a decision due after this much silence takes effect, from the label.

        Infinite if the VAD hears speech first. Nothing is decided before the final transcript.
        """
        frame_s = self.configuration.frame_ms / 1000
        frames = np.ceil(((due_s - self.configuration.vad.stop_secs) / frame_s).round(6)).clip(0)
        if hold_s:
            column = frames.clip(0, self.sounds.shape[1] - 1).astype(int)
            sounding = self._frames_until_quiet[np.arange(len(self.row)), column]
            frames = frames + np.minimum(sounding, math.ceil(round(hold_s / frame_s, 6)))
        decided_s = self.stops.noticed_s[:, 0] + frames * self.frame_s
        return self.stops.first(np.maximum(decided_s, self.stops.began_s[:, 0] + self.stt_s).round(4))

    def earliest(self, times: Numbers) -> Numbers:
        """From a time for each stop, on the last axis, to the first for each row."""
        first = np.searchsorted(self.row, np.arange(len(self.silences))).clip(0, len(self.row) - 1)
        earliest = np.where(self.row[first] == np.arange(len(first)), times[..., first], np.inf)
        for stop in np.flatnonzero(np.diff(self.row) == 0) + 1:
            earliest[..., self.row[stop]] = np.minimum(earliest[..., self.row[stop]], times[..., stop])
        for row, outcome in self.unheard.items():
            earliest[..., row] = outcome.commit_s or np.inf
        return earliest

    def decisions(self, rule: Rule, scores: Numbers) -> tuple[Numbers, Numbers, Flags]:
        """For each row: when it commits, when it goes eager, and whether a score made that commit."""
        model_s, eager_s = rule.decision_times(scores)
        each_stop = self.times(np.minimum(model_s, rule.backstop_s), rule.hold_s)
        commit_s = self.earliest(each_stop)
        by_model = self.earliest(np.where(np.isfinite(model_s), each_stop, np.inf)) == commit_s
        return commit_s, self.earliest(self.times(eager_s, rule.hold_s)), by_model

    def outcomes(self, rule: Rule, scores: Numbers, rows: Flags | None = None) -> list[Outcome]:
        """The rule's replay, with compute taken as free."""
        rows = np.ones(len(self.silences), bool) if rows is None else rows
        commit_s, eager_s, by_model = self.decisions(rule, scores)
        llm_s, miss_s = self.configuration.llm.mean, self.configuration.miss_s
        found = self.vad.rows(rows).outcomes(commit_s[rows], eager_s[rows], by_model[rows], llm_s, miss_s)
        return list(map(self.unheard.get, np.flatnonzero(rows).tolist(), found))

    def scores(self, rule: Rule, p_end: Numbers | None = None) -> Numbers:
        """(stops, points) as the detector scores them, or would if the model's first score were `p_end`."""
        if not rule.ask_once:
            return self.p_end
        p_end = self.p_end[:, 0] if p_end is None else p_end
        texts, which = self.transcripts(rule.points)
        scores = np.empty(which.shape)
        for stop, own in enumerate(which):
            reading = Reading(self.pooled[stop], self.p_base[stop], p_end[stop], p_end[stop])
            for text in set(own.tolist()):
                scores[stop, own == text] = rule.score(reading, texts[text])
        return scores

    def transcripts(self, points: Sequence[float]) -> tuple[list[str], Indices]:
        """The texts that the STT has delivered, and which of them each stop has at each point."""
        texts, which = {"": 0}, np.zeros((len(self.row), len(points)), np.intp)
        for stop, row in enumerate(self.row.tolist()):
            stt_s, ended = float(self.stt_s[stop]), self.silences[row].t + float(self.stops.began_s[stop, 0])
            said = [word for word in self._turns[row][-3 * RECENT_WORDS :] if word.start < ended]
            for column, point in enumerate(points):
                # The final transcript brings whatever the interims have not.
                sent = said if point >= stt_s else delivered(said, ended + point, stt_s)
                which[stop, column:] = texts.setdefault(" ".join(word.word for word in sent), len(texts))
                if point >= stt_s:
                    break
        return list(texts), which

    @cached_property
    def _turns(self) -> list[list[Word]]:
        return turns_so_far(self.silences)

    @cached_property
    def _frames_until_quiet(self) -> NDArray[np.int32]:
        frames = np.arange(self.sounds.shape[1], dtype=np.int32)
        quiet = np.where(self.sounds, len(frames), frames)
        return np.minimum.accumulate(quiet[:, ::-1], axis=1)[:, ::-1] - frames


def hear_set(
    model: Model,
    found: ScenarioSet,
    configurations: Sequence[Configuration],
    asked: Sequence[float] = (),
    workers: Workers = Workers(),
) -> Heard:
    """Replay the set in each configuration, and ask the model at these points or else at the VAD's stop."""
    asked = asked or (configurations[0].vad.stop_secs,)
    blocks: list[Block] = []
    baseline: list[Outcome] = []
    stops: list[dict[float, _Stop]] = []
    silences: list[Silence] = []
    unheard: dict[int, Outcome] = {}
    frame_s, stt_s = [], []
    for each in configurations:
        passes = plan_passes(found.silences, each.isolated)
        stage = f"Hearing {found.name} {each.variant}".strip()
        words = each.agent and found.words_fingerprint()
        depends_on = [
            source_hash("harness/fitting/hearing.py"),
            model.fingerprint,
            asked,
            each.describe(),
            words,
        ]
        parts = [(one.silences, partial(_hear_pass, model.paths, asked, each, one)) for one in passes]
        heard = {
            index: (result, place)
            for one, result in zip(passes, workers.cached(stage, depends_on, parts), strict=True)
            for place, index in enumerate(one.indices)
        }
        for index, silence in enumerate(found.silences):
            result, place = heard[index]
            events, vad, own = result["baseline"][place], result["vad"][place], result["stops"][place]
            if missed := result["unheard"][place]:
                block = labelled(index, silence, missed)
                unheard[len(blocks)] = score_silence(block, each.llm.mean, each.miss_s)
            baseline.append(score_silence(labelled(index, silence, events), each.llm.mean, each.miss_s))
            blocks.append(labelled(index, silence, vad))
            stops.append(dict(own))
            frame_s.append(each.frame_ms / 1000 / (1 - (each.condition.drop or 0) / 100))
            stt_s.append(vad[0].get("stt_s", 0.0))
        silences += found.silences

    edges = VadSilences.of(blocks)
    edges.opened[list(unheard)] = True
    row, slot = np.nonzero(np.isfinite(edges.noticed_s) & (edges.noticed_s <= edges.heard_again_s[:, None]))
    kept = [stops[at][noticed_s] for at, noticed_s in zip(row, edges.noticed_s[row, slot], strict=True)]
    width = 1 + max((len(stop["sounds"]) for stop in kept), default=0)
    sounds = np.frombuffer("".join(stop["sounds"].ljust(width, "0") for stop in kept).encode(), np.uint8)
    return Heard(
        configurations,
        silences,
        baseline,
        edges,
        row,
        slot,
        np.array([stop["scores"] for stop in kept]).reshape(-1, len(asked)),
        np.array([stop["p_base"] for stop in kept]),
        np.array([unpacked(stop["pooled"]) for stop in kept]).reshape(-1, POOLED_SIZE),
        sounds.reshape(-1, width) == ord("1"),
        np.array(frame_s)[row],
        np.array(stt_s)[row],
        unheard,
    )


def _hear_pass(files: ModelFiles, asked: Sequence[float], configuration: Configuration, one: Pass) -> _Pass:
    audio, baseline = hear(configuration, one)
    blocks = baseline
    if isinstance(configuration.analyzer, Plugin):
        audio, blocks = hear(replace(configuration, analyzer=NO_BASELINE), one)
    for opening, *_ in (*baseline, *blocks):
        opening["peaks"] = []  # type: ignore[typeddict-unknown-key]
    vad = [_without_decisions(events, configuration.llm.mean) for events in blocks]

    frames = configuration.condition.deliveries(audio, configuration.frame_ms)
    due, heard = np.array([at for at, _ in frames]), [frame for _, frame in frames]
    if configuration.audio_filter:
        heard = asyncio.run(_filtered(configuration.audio_filter, heard, audio.sample_rate))

    def frames_by(end_s: float, event: Event) -> int:
        # The log's times are rounded.
        return int(np.searchsorted(due, end_s + event["at"] + 0.001))

    edges = {
        (frames_by(end_s, event), event["event"] == "vad_start")
        for end_s, events in zip(audio.ends_s, vad, strict=True)
        for event in events[1:]
    }
    stream = ScoreStream(
        shared_network(*files),
        asked,
        sample_rate=audio.sample_rate,
        vad_stop_secs=configuration.vad.stop_secs,
    )
    stops = _listen(stream, asked, [*map(pcm_to_floats, heard)], audio.sample_rate, edges)
    return {
        "baseline": baseline,
        "vad": vad,
        "unheard": [
            events if configuration.agent and _opened_by_transcript(silence, events) else []
            for silence, events in zip(one.silences, blocks, strict=True)
        ],
        "stops": [
            [
                (event["at"], stops[frames_by(end_s, event)])
                for event in events
                if event["event"] == "vad_stop"
            ]
            for end_s, events in zip(audio.ends_s, vad, strict=True)
        ],
    }


def _opened_by_transcript(silence: Silence, events: list[Event]) -> bool:
    until_s = math.inf if silence.is_turn_end or silence.gap_s is None else silence.gap_s + OPENING_LAG_S
    # A turn that is open as the audio starts is an earlier silence's.
    names = [event["event"] for event in events if events[0]["at"] < event["at"] < until_s]
    edges = [name for name in names if name in ("vad_start", "vad_stop", "turn_start")]
    return edges[-1:] == ["turn_start"] and [name for name in edges if name != "turn_start"][-1:] != [
        "vad_start"
    ]


def _without_decisions(events: list[Event], llm_mean_s: float) -> list[Event]:
    """The latencies that were drawn, and the VAD's edges. With no end to the audio, any backstop comes."""
    drawn = {key: value for key, value in events[0].items() if key != "pipeline"}
    edges = (event for event in events if event["event"] in ("vad_start", "vad_stop"))
    return [cast(Event, {**drawn, "llm_mean_s": llm_mean_s}), *edges]


async def _filtered(plugin: Plugin, frames: Sequence[bytes], rate: int) -> list[bytes]:
    """As many frames again. Silence in front stands for what the filter holds back."""
    audio_filter, size = plugin.build(), len(frames[0])
    await audio_filter.start(rate)
    audio = b"".join([await audio_filter.filter(frame) for frame in frames]).rjust(size * len(frames), b"\0")
    await audio_filter.stop()
    return [audio[start : start + size] for start in range(0, size * len(frames), size)]


def _listen(
    stream: ScoreStream,
    asked: Sequence[float],
    frames: Sequence[NDArray[np.float32]],
    rate: int,
    edges: set[tuple[int, bool]],
) -> dict[int, _Stop]:
    """Give the detector's own stream the frames as a bot would. An edge is a frame count and `is_speech`."""
    readings: list[Reading] = []
    stream.scorer = lambda reading: readings.append(reading) or reading.p_end  # type: ignore[func-returns-value]
    size, stops = len(frames[0]), {}
    ordered = sorted(edges)
    for (first, speaking), (last, _) in zip(
        [(0, True), *ordered], [*ordered, (len(frames), True)], strict=True
    ):
        scores = []
        if not speaking:
            readings.clear()
            stream.end_speech()
            scores = stream.collect()
        for frame in frames[first:last]:
            scores += stream.advance(frame, speaking)
        if speaking:
            continue
        before = frames[max(0, first - math.ceil(CONTEXT_S * rate / size)) : first]
        after = frames[first : min(last, first + math.ceil((MAX_BACKSTOP_S + MAX_HOLD_S) * rate / size))]
        audio, stop = np.concatenate([*before, *after]), len(before) * size
        ends = np.arange(stop, len(audio) + 1, size)
        sounds = sounds_before(audio, rate, ends, onset_threshold(audio[:stop], rate))
        by_point = {score.point: score.p_end for score in scores}
        stops[first] = _Stop(
            scores=[by_point.get(point, math.nan) for point in asked],
            p_base=readings[0].p_base if readings else math.nan,
            pooled=packed(readings[0].pooled if readings else np.zeros(POOLED_SIZE)),
            sounds="".join("01"[sound] for sound in sounds.tolist()).rstrip("0"),
        )
    return stops
