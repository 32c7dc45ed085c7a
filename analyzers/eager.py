"""A Pipecat stop strategy that starts the reply before the turn is committed."""

from typing import Any

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.frames import frames
from pipecat.frames.frames import Frame
from pipecat.processors.frame_processor import FrameProcessor, FrameProcessorSetup
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_stop.eager_match_policy import EagerMatchPolicy, ExactMatch

from analyzers.compat import finalizes_transcript, held_by_caller, keeping_transcript
from analyzers.early_reply import EarlyReply, WatchedReply


class TurnAnalyzerEagerUserTurnStopStrategy(TurnAnalyzerUserTurnStopStrategy):
    """Speculates once the analyzer's `pop_eager` says so and the STT has delivered the turn's words.

    With an analyzer that has no `pop_eager` it behaves as its base class. An analyzer that has
    `update_vad_stop_secs` is given the VAD's delay, and one that has `update_transcript` the turn's words.

    Args:
        turn_analyzer: The analyzer.
        match_policy: Whether the user's message is still the one that was answered. By default, exactly.
        speculation_timeout: Seconds after which an unconfirmed reply is withdrawn.
        **kwargs: As for the base class.
    """

    _finals: str
    _asked: str | None

    def __init__(
        self,
        *,
        turn_analyzer: BaseTurnAnalyzer,
        match_policy: EagerMatchPolicy | None = None,
        speculation_timeout: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(turn_analyzer=turn_analyzer, **kwargs)
        self.turn_analyzer = turn_analyzer
        self._reply_settings = (self, match_policy or ExactMatch(), speculation_timeout)
        self._reply = EarlyReply(*self._reply_settings)
        self._turn_is_open = self._user_speaking = False
        self._forget_turn()

    @property
    def decision_scheduled(self) -> bool:
        """Makes Pipecat's stop timeout wait for a longer backstop."""
        return getattr(self.turn_analyzer, "outlasts_stop_timeout", False)

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        host = held_by_caller(FrameProcessor)
        if hasattr(host, "aggregation_string") and hasattr(self.turn_analyzer, "pop_eager"):
            self._reply = WatchedReply(*self._reply_settings, aggregator=host, setup=setup)

    async def cleanup(self) -> None:
        self._reply.close()
        self._reply = EarlyReply(*self._reply_settings)
        await super().cleanup()

    async def process_frame(self, frame: Frame) -> None:
        is_audio = isinstance(frame, frames.InputAudioRawFrame)
        has_news = not is_audio and await self._follow(frame)

        await super().process_frame(frame)

        if (is_audio or has_news) and self._ask_analyzer("pop_eager") and not self._user_speaking:
            self._eager = has_news = True
        if has_news:
            await self._speculate()

    async def report_user_turn_stopped(
        self, *, enable_user_speaking_frames: bool | None = None, confirms_speculation: bool = False
    ) -> None:
        self._eager = False
        await super().report_user_turn_stopped(
            enable_user_speaking_frames=enable_user_speaking_frames,
            confirms_speculation=await self._reply.confirm(self._finals) or confirms_speculation,
        )

    async def handle_user_turn_started(self) -> None:
        self._turn_is_open = True
        self._forget_turn()
        await self._reply.withdraw()
        await super().handle_user_turn_started()

    async def handle_user_turn_stopped(self) -> None:
        self._turn_is_open = False
        self._forget_turn()
        await self._reply.end_turn()
        await super().handle_user_turn_stopped()

    async def _handle_vad_user_started_speaking(self, frame: frames.VADUserStartedSpeakingFrame) -> None:
        with keeping_transcript(self):
            await super()._handle_vad_user_started_speaking(frame)

    async def _follow(self, frame: Frame) -> bool:
        """Returns whether the frame may be what a speculation was waiting for."""
        match frame:
            case frames.VADUserStartedSpeakingFrame():
                self._user_speaking = True
                self._forget_silence()
                await self._reply.withdraw()
            case frames.VADUserStoppedSpeakingFrame():
                self._user_speaking = False
                self._ask_analyzer("update_vad_stop_secs", frame.stop_secs)
                return True
            case frames.InterimTranscriptionFrame():
                self._words_are_final = False
                self._ask_analyzer("update_transcript", f"{self._finals} {frame.text}".strip())
            case frames.TranscriptionFrame():
                self._words_are_final = True
                self._finals = f"{self._finals} {frame.text.strip()}".strip()
                self._ask_analyzer("update_transcript", self._finals)
                return True
            case frames.UserTurnResponseCancelFrame():
                await self._reply.note_cancel(frame)
            case frames.LLMContextFrame(speculation=True):
                await self._reply.note_request()
            case frames.SpeechControlParamsFrame(vad_params=vad) if vad:
                self._ask_analyzer("check_vad", vad.model_dump())
            case frames.EndFrame() | frames.CancelFrame():
                self._ask_analyzer("stop_clock")
            case _ if finalizes_transcript(frame):
                self._words_are_final = True
                return True
        return False

    async def _speculate(self) -> None:
        """Once for each version of the words, so that a reply that was given up is not asked for again."""
        if not self._words_are_final and self.wait_for_transcript:
            return
        if self._new_question() is not None:
            await self._reply.withdraw()
        # Withdrawing takes a moment, in which anything can happen.
        if (question := self._new_question()) is not None and self._reply.answered is None:
            self._asked = question
            await self._reply.start(question)

    def _new_question(self) -> str | None:
        # An analyzer stops being triggered once it has called the turn complete.
        if not (self._eager and self._turn_is_open and self.turn_analyzer.speech_triggered):
            return None
        question = self._reply.question(self._finals, self.wait_for_transcript)
        return None if question == self._asked else question

    def _ask_analyzer(self, method: str, *arguments: object) -> Any:
        """Call a method that an analyzer may or may not have."""
        call = getattr(self.turn_analyzer, method, None)
        return call(*arguments) if call else None

    def _forget_turn(self) -> None:
        self._finals = ""
        self._ask_analyzer("update_transcript", "")
        self._forget_silence()

    def _forget_silence(self) -> None:
        self._eager = self._words_are_final = False
        self._asked = None
