"""Scores a stream of audio at set lengths of silence: the `decisions` cadence."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import numpy as np

from analyzers.features import SAMPLE_RATE, Floats, LogMelStream, Snapshot
from analyzers.network import Network, Reading
from analyzers.resampler import Resampler

SILENCE_GRID = (0.0, 0.2, 0.5, 0.8, 1.2, 1.8, 2.5)


@dataclass(frozen=True, slots=True)
class Score(Mapping[str, Any]):
    """One answer to "has the user finished?". Fields read as `score.p_end` or `score["p_end"]`.

    Attributes:
        t: Seconds of audio so far.
        tau: Seconds of silence now.
        tau_vec: Seconds of silence when the encoder's window was taken.
        speaking: Whether the VAD hears speech.
        p_end: Probability that the turn has ended.
        p_eager: Probability that it has ended or is about to.
        p_base: The frozen classifier's probability on the encoder's window.
        stale_s: Seconds of audio since the encoder's window was taken.
        pending: Whether an encoder run is outstanding.
        grid: Whether this is a decision point.
        point: The decision point's silence length.
        stale: Whether a decision point had to use an earlier window (continuous cadence only).
    """

    t: float
    tau: float
    tau_vec: float
    speaking: bool
    p_end: float
    p_eager: float
    p_base: float
    stale_s: float
    pending: bool
    grid: bool
    point: float | None
    stale: bool

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(self.__dataclass_fields__)


@dataclass(frozen=True, slots=True)
class Request:
    """An encoder run, with the stream position and silence length of its window."""

    position: int
    tau: float
    result: Future[Reading]


@cache
def shared_workers() -> Executor:
    """Encoder threads for every call in the process. A thread starts only when the others are busy."""
    return ThreadPoolExecutor(min(4, os.cpu_count() or 1), thread_name_prefix="eot-encoder")


class ScoreStream:
    """Runs the encoder only at decision points. A late result is waited for, never replaced.

    Time is counted in samples, so the windows do not depend on frame size or on the machine's speed.

    Attributes:
        scorer: Turns the network's reading into a score's `p_end`.
    """

    def __init__(
        self,
        network: Network,
        points: Sequence[float],
        *,
        sample_rate: int = SAMPLE_RATE,
        vad_stop_secs: float = 0.0,
        lead_s: float = 0.0,
        workers: Executor | None = None,
        wanted: Callable[[float], bool] = lambda point: True,
    ) -> None:
        self.vad_stop_secs = vad_stop_secs
        self.scorer: Callable[[Reading], float] = lambda reading: reading.p_end
        self._network = network
        self._ask_once = False
        self._asked: Request | None = None
        self._points = tuple(points)
        self._sample_rate = sample_rate
        self._lead_s = lead_s
        self._workers = workers
        self._wanted = wanted
        self._resampler = Resampler(sample_rate) if sample_rate != SAMPLE_RATE else None
        self._mel = LogMelStream()
        self._position = 0
        self._speech_ended_at = 0
        self._upcoming: deque[float] = deque()
        self._undecided: deque[tuple[float, Request]] = deque()
        self.speaking = False

    @property
    def t(self) -> float:
        """Seconds of audio so far."""
        return self._position / self._sample_rate

    @property
    def tau(self) -> float:
        """Seconds of silence so far, counting the part that the VAD took to notice it."""
        return 0.0 if self.speaking else (self._position - self._speech_ended_at) / self._sample_rate

    @property
    def awaited(self) -> Future[Reading] | None:
        """The encoder run that the next decision needs."""
        return self._undecided[0][1].result if self._undecided else None

    def ask_once_for(self, points: Sequence[float]) -> None:
        """Score at these points, all from the encoder's reading at the first that a silence reaches."""
        self._points, self._ask_once = tuple(points), True

    def discount(self, samples: int) -> None:
        """The next samples don't lengthen the silence."""
        self._speech_ended_at += samples

    def advance(self, audio: Floats, is_speech: bool) -> list[Score]:
        """Take the next audio, which must not be changed afterwards, and return the scores now ready."""
        if is_speech and not self.speaking:
            self.reset_turn()
            self.speaking = True
        elif self.speaking and not is_speech:
            self.end_speech()
        while self._upcoming:
            until_point = max(0, self._position_of(self._upcoming[0] - self._lead_s) - self._position)
            if until_point > len(audio):
                break
            self._append(audio[:until_point])
            audio = audio[until_point:]
            self._reach(self._upcoming.popleft())
        self._append(audio)
        return self.collect()

    def end_speech(self) -> None:
        """Start a silence. Decision points that the VAD's delay has already passed become one."""
        self.speaking = False
        self._speech_ended_at = self._position - self._samples(self.vad_stop_secs)
        passed = [point for point in self._points if self._position_of(point) <= self._position]
        self._upcoming = deque(self._points[len(passed) :])
        if passed:
            self._reach(passed[-1])

    def collect(self) -> list[Score]:
        """The decision points that can be decided now, in order."""
        scores = []
        while self._undecided:
            point, request = self._undecided[0]
            if self._position < self._position_of(point) or not (answer := self._answer_to(point, request)):
                break
            self._undecided.popleft()
            scores.append(self._score(answer, answer.result.result(), point, stale=answer is not request))
        return scores

    def reset_turn(self) -> None:
        """Forget the silence and its undecided points. The audio stays, as context for the next turn."""
        for _, request in self._undecided:
            request.result.cancel()
        self._undecided.clear()
        self._upcoming.clear()
        self._asked = None
        self.speaking = False
        self._speech_ended_at = self._position

    def _answer_to(self, point: float, request: Request) -> Request | None:
        return request if request.result.done() else None

    def _reach(self, point: float) -> None:
        if self._wanted(point):
            if not (self._ask_once and self._asked) or self._asked.result.cancelled():
                self._asked = self._request()
            self._undecided.append((point, self._asked))

    def _request(self) -> Request:
        snapshot = self._snapshot()
        if self._workers:
            result = self._workers.submit(self._network.read, snapshot)
        else:
            result = Future()
            result.set_result(self._network.read(snapshot))
        return Request(self._position, snapshot.tau, result)

    def _score(self, window: Request, reading: Reading, point: float | None, stale: bool = False) -> Score:
        return Score(
            t=self.t,
            tau=self.tau,
            tau_vec=window.tau,
            speaking=self.speaking,
            p_end=self.scorer(reading),
            p_eager=reading.p_eager,
            p_base=reading.p_base,
            stale_s=(self._position - window.position) / self._sample_rate,
            pending=self._is_pending(),
            grid=point is not None,
            point=point,
            stale=stale,
        )

    def _is_pending(self) -> bool:
        return bool(self._undecided)

    def _append(self, audio: Floats) -> None:
        self._position += len(audio)
        if self._resampler is None:
            self._mel.append(audio)
        elif self._resampler.append(audio):
            self._mel.append(self._resampler.take())

    def _snapshot(self) -> Snapshot:
        if self._resampler:
            self._mel.append(self._resampler.take())
        return self._mel.snapshot(self.tau, self.speaking)

    def _position_of(self, tau: float) -> int:
        return self._speech_ended_at + self._samples(tau)

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._sample_rate)


def pcm_to_floats(pcm: bytes | np.ndarray) -> Floats:
    """16-bit samples on the scale of -1 to 1."""
    return np.frombuffer(pcm, np.int16) * np.float32(1 / 32768)
