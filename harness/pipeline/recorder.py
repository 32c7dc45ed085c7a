"""The event log, and the Pipecat observer that fills it."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.frames.frames import (
    ErrorFrame,
    Frame,
    InputAudioRawFrame,
    MetricsFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.metrics.metrics import TurnMetricsData
from pipecat.observers.base_observer import BaseObserver, FramePushed
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup
from pipecat.turns.user_stop import BaseUserTurnStopStrategy, UserTurnStoppedParams

from analyzers.analyzer import Decision
from analyzers.asking import AskingAnalyzer
from harness.base.events import Event, Score
from harness.pipeline.patches import note_error

# Pipecat's metrics carry no threshold, and Smart Turn's is no setting.
SMART_TURN_THRESHOLD = 0.5


def unwrapped(stop: BaseUserTurnStopStrategy) -> BaseUserTurnStopStrategy:
    """Pipecat runs the strategy inside `deferred(...)`, and not the wrapper."""
    return stop.inner if type(stop).__name__ == "DeferredUserTurnStopStrategy" else stop  # type: ignore[attr-defined]


def analyzer_of(stop: BaseUserTurnStopStrategy) -> Any:
    """The turn analyzer in a stop strategy, or None. Pipecat's has no public name for it."""
    return next((each for each in vars(unwrapped(stop)).values() if isinstance(each, BaseTurnAnalyzer)), None)


class EventLog:
    """A call's events, each shown to the listeners as it is added."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.end_of_speech = 0.0
        self.listeners: list[Callable[[Event], None]] = []

    def now(self) -> float:
        """Seconds since the labelled end of speech."""
        return round(time.monotonic() - self.end_of_speech, 4) + 0.0  # never -0.0

    def add(self, event: Event) -> None:
        self.events.append(event)
        for listener in self.listeners:
            listener(event)


class Recorder(BaseObserver):
    """Logs what a turn processor or aggregator hears and decides, and fails the call on an `ErrorFrame`.

    Args:
        log: Gets the VAD's edges, turns, scores, speculations and a server's failures.
        turns: The processor that decides turns.
        stops: Its stop strategies. Only their own events tell a speculation from an ordinary turn.
    """

    def __init__(self, log: EventLog, turns: FrameProcessor, stops: Iterable[BaseUserTurnStopStrategy]):
        super().__init__()
        self._log = log
        self._turns = turns
        self._confirmed = False
        turns.add_event_handler("on_user_turn_stop_timeout", self._log_timeout)
        for stop in map(unwrapped, stops):
            self._watch_scores(stop)
            stop.add_event_handler("on_user_turn_inference_triggered", self._log_eager)
            stop.add_event_handler("on_user_turn_speculation_cancelled", self._log_cancel)
            stop.add_event_handler("on_user_turn_stopped", self._note_confirmation)

    async def on_push_frame(self, data: FramePushed) -> None:
        frame, log = data.frame, self._log
        if type(frame) is InputAudioRawFrame:
            return
        if isinstance(frame, ErrorFrame):
            note_error(frame.error, frame.exception)
        if data.source is not self._turns or data.direction != FrameDirection.DOWNSTREAM:
            return
        match frame:
            case VADUserStartedSpeakingFrame():
                log.add({"event": "vad_start", "at": log.now()})
            case VADUserStoppedSpeakingFrame():
                log.add({"event": "vad_stop", "at": log.now(), "stop_secs": frame.stop_secs})
            case UserStartedSpeakingFrame():
                log.add({"event": "turn_start", "at": log.now()})
            case UserStoppedSpeakingFrame():
                log.add({"event": "commit", "at": log.now(), "confirmed": self._confirmed})
                self._confirmed = False

    def _watch_scores(self, stop: BaseUserTurnStopStrategy) -> None:
        analyzer = analyzer_of(stop)
        # A packed detector is the same class in another package.
        if hasattr(analyzer, "on_decision"):
            analyzer.on_decision = partial(self._log_decision, analyzer.on_decision)
        elif isinstance(analyzer, AskingAnalyzer):
            # Pipecat collects a score only at a stop, which these may answer long after.
            analyzer.on_score = self._log_score
            analyzer.on_failure = self._log_failure
        else:
            stop.add_event_handler("on_push_frame", self._log_metrics)

    def _log_eager(self, *_: object) -> None:
        self._log.add({"event": "eager", "at": self._log.now()})

    def _log_cancel(self, _: object) -> None:
        self._confirmed = False
        self._log.add({"event": "cancel", "at": self._log.now()})

    def _log_timeout(self, _: object) -> None:
        self._log.add({"event": "stop_timeout", "at": self._log.now()})

    def _note_confirmation(self, _: object, params: UserTurnStoppedParams) -> None:
        self._confirmed |= params.confirms_speculation

    def _log_failure(self, reason: str) -> None:
        self._log.add({"event": "server_failure", "at": self._log.now(), "reason": reason})

    def _log_decision(self, users_own: Callable[[Decision], None] | None, decision: Decision) -> None:
        if users_own:
            users_own(decision)
        if decision.cause == "score":
            score = Score(
                event="score",
                at=self._log.now(),
                p=decision.score.p_end,
                positive=decision.commit,
                threshold=decision.commit_at,
                eager_threshold=decision.eager_at,
                tau=decision.score.point or 0.0,
                stale_s=decision.score.stale_s,
                stale=decision.score.stale,
            )
            if decision.held_s:
                score["held_s"] = decision.held_s
            self._log.add(score)

    def _log_metrics(self, _: object, frame: Frame, direction: FrameDirection) -> None:
        for data in frame.data if isinstance(frame, MetricsFrame) else ():
            if isinstance(data, TurnMetricsData) and getattr(data, "cause", "score") == "score":
                self._log_score(data)

    def _log_score(self, data: TurnMetricsData) -> None:
        p, positive = float(data.probability), bool(data.is_complete)
        if not math.isfinite(p):
            raise ValueError(f"the analyzer gave a probability of {p}")
        threshold = SMART_TURN_THRESHOLD if data.processor == "BaseSmartTurn" else None
        self._log.add(
            {"event": "score", "at": self._log.now(), "p": p, "positive": positive, "threshold": threshold}
        )


class RecordedPipeline(Pipeline):
    """Its processors call the recorder at once. A worker's observers get frames later, through a queue,
    which would put a VAD stop behind the score that it led to, and cost a task switch for each audio frame.
    """

    def __init__(self, processors: Sequence[FrameProcessor], recorder: Recorder) -> None:
        super().__init__(processors)
        self._recorder = recorder

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(replace(setup, observer=self._recorder))
