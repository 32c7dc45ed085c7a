"""The stop strategy under test, wired to the event log."""

import time
from collections.abc import Callable
from typing import Any

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.frames.frames import (
    Frame,
    InputAudioRawFrame,
    MetricsFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.metrics.metrics import TurnMetricsData
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.turns.user_start.vad_user_turn_start_strategy import VADUserTurnStartStrategy
from pipecat.turns.user_stop.base_user_turn_stop_strategy import (
    BaseUserTurnStopStrategy,
    UserTurnStoppedParams,
)
from pipecat.turns.user_stop.turn_analyzer_user_turn_stop_strategy import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from analyzers.analyzer import Decision, StreamingEOTAnalyzer
from analyzers.asking import AskingAnalyzer
from analyzers.eager import TurnAnalyzerEagerUserTurnStopStrategy
from harness.base.events import Event


class EventLog:
    """Stamps events with the time since the labelled end of speech, and shows each to the listeners."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.end_of_speech = 0.0
        self.listeners: list[Callable[[Event], None]] = []

    def add(self, event: str, **fields: Any) -> None:
        at = round(time.monotonic() - self.end_of_speech, 4) + 0.0  # never -0.0
        record = {"event": event, "at": at, **fields}
        self.events.append(record)
        for listener in self.listeners:
            listener(record)


Subject = BaseTurnAnalyzer | BaseUserTurnStopStrategy

# Long enough that Pipecat's own time-out never ends a turn for the analyzer.
TURN_TIMEOUT_S = 30

_FRAME_EVENTS: dict[type[Frame], str] = {
    VADUserStartedSpeakingFrame: "vad_start",
    UserStartedSpeakingFrame: "turn_start",
}


class TurnRecorder(FrameProcessor):
    """Follows the processor that runs `strategies`, in which the VAD starts turns and the subject stops them.

    It logs the VAD's edges, each score, `eager`, `cancel`, `commit` and a remote analyzer's failures.
    The user's audio stops here.
    """

    def __init__(self, subject: Subject, log: EventLog, *, wait_for_transcript: bool = False) -> None:
        super().__init__(enable_direct_mode=True)
        self._log = log
        self._confirmed = False
        stop = _strategy_for(subject, wait_for_transcript)
        self.strategies = UserTurnStrategies(start=[VADUserTurnStartStrategy()], stop=[stop])
        if isinstance(subject, StreamingEOTAnalyzer):
            subject.on_decision = self._log_decision
        elif isinstance(subject, AskingAnalyzer):
            # Pipecat collects a score only at a stop, which these may answer long after.
            subject.on_score = self._log_score
            subject.on_failure = lambda reason: log.add("server_failure", reason=reason)
        else:
            stop.add_event_handler("on_push_frame", self._log_metrics)
        # Only the strategy's own events tell a speculation, and its confirmation, from an ordinary turn.
        stop.add_event_handler("on_user_turn_inference_triggered", lambda *_: log.add("eager"))
        stop.add_event_handler("on_user_turn_speculation_cancelled", lambda *_: log.add("cancel"))
        stop.add_event_handler("on_user_turn_stopped", self._note_confirmation)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, InputAudioRawFrame):
            return
        await super().process_frame(frame, direction)
        if isinstance(frame, UserStoppedSpeakingFrame):
            self._log.add("commit", confirmed=self._confirmed)
            self._confirmed = False
        elif isinstance(frame, VADUserStoppedSpeakingFrame):
            self._log.add("vad_stop", stop_secs=frame.stop_secs)
        elif event := _FRAME_EVENTS.get(type(frame)):
            self._log.add(event)
        await self.push_frame(frame, direction)

    def _note_confirmation(self, _: Any, params: UserTurnStoppedParams) -> None:
        self._confirmed = params.confirms_speculation

    def _log_decision(self, decision: Decision) -> None:
        score = decision.score
        self._log.add(
            "score",
            p=score.p_end,
            positive=decision.commit,
            threshold=decision.commit_at,
            eager_threshold=decision.eager_at,
            tau=score.point,
            stale_s=score.stale_s,
            stale=score.stale,
        )

    def _log_metrics(self, _: Any, frame: Frame, direction: FrameDirection) -> None:
        for data in frame.data if isinstance(frame, MetricsFrame) else ():
            if isinstance(data, TurnMetricsData):
                self._log_score(data)

    def _log_score(self, data: TurnMetricsData) -> None:
        # Pipecat's metrics carry no threshold; Smart Turn's is fixed.
        threshold = 0.5 if data.processor == "BaseSmartTurn" else None
        self._log.add(
            "score", p=float(data.probability), positive=bool(data.is_complete), threshold=threshold
        )


def _strategy_for(subject: Subject, wait_for_transcript: bool) -> BaseUserTurnStopStrategy:
    if isinstance(subject, BaseUserTurnStopStrategy):
        return subject
    needs_ours = hasattr(subject, "pop_eager") or hasattr(subject, "update_vad_stop_secs")
    kind = TurnAnalyzerEagerUserTurnStopStrategy if needs_ours else TurnAnalyzerUserTurnStopStrategy
    return kind(turn_analyzer=subject, wait_for_transcript=wait_for_transcript)
