"""A Pipecat stop strategy that starts the reply before the turn is committed."""

import asyncio
from typing import Any

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.frames.frames import (
    Frame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    TranscriptionFrame,
    UserTurnResponseCancelFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.turns.types import UserTurnSpeculation
from pipecat.turns.user_stop.eager_match_policy import EagerMatchPolicy, NormalizedMatch
from pipecat.turns.user_stop.turn_analyzer_user_turn_stop_strategy import TurnAnalyzerUserTurnStopStrategy


class TurnAnalyzerEagerUserTurnStopStrategy(TurnAnalyzerUserTurnStopStrategy):
    """Speculates when the analyzer's `pop_eager` says so; the commit then confirms or withdraws the reply.

    With an analyzer that has no `pop_eager` it behaves as its base class. It also passes the VAD's
    `stop_secs` on to an analyzer that has `update_vad_stop_secs`.

    Args:
        turn_analyzer: The analyzer.
        match_policy: Whether the transcript at the commit is still the one that was answered.
        speculation_timeout: Seconds after which an unconfirmed reply is withdrawn.
        **kwargs: As for the base class.
    """

    def __init__(
        self,
        *,
        turn_analyzer: BaseTurnAnalyzer,
        match_policy: EagerMatchPolicy | None = None,
        speculation_timeout: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(turn_analyzer=turn_analyzer, **kwargs)
        self._analyzer = turn_analyzer
        self._match_policy = match_policy or NormalizedMatch()
        self._speculation_timeout = speculation_timeout
        self._speculation: UserTurnSpeculation | None = None
        self._confirmed = False
        self._expiry: asyncio.Task | None = None
        self._user_speaking = False
        self._finals: list[str] = []
        self._interim = ""

    async def process_frame(self, frame: Frame) -> None:
        is_audio = isinstance(frame, InputAudioRawFrame)
        if not is_audio:
            await self._follow(frame)

        await super().process_frame(frame)

        if (is_audio or isinstance(frame, VADUserStoppedSpeakingFrame)) and self._should_speculate():
            self._speculation = UserTurnSpeculation(text=self._transcript())
            self._expiry = self.create_task(self._expire())
            await self.start_user_turn_speculation(self._speculation)
            # Let the LLM take the context in. If the user resumes on this very frame, the withdrawal would
            # otherwise overtake it, and the reply would be made and held all the same.
            await asyncio.sleep(0)

    async def report_user_turn_stopped(
        self, *, enable_user_speaking_frames: bool | None = None, confirms_speculation: bool = False
    ) -> None:
        if self._speculation and self._match_policy.matches(self._speculation.text, self._transcript()):
            self._confirmed = confirms_speculation = True
            await self._stop_expiry()
        else:
            await self._withdraw()
        await super().report_user_turn_stopped(
            enable_user_speaking_frames=enable_user_speaking_frames, confirms_speculation=confirms_speculation
        )

    async def handle_user_turn_started(self) -> None:
        await self._cross_turn_boundary()
        await super().handle_user_turn_started()

    async def handle_user_turn_stopped(self) -> None:
        await self._cross_turn_boundary()
        await super().handle_user_turn_stopped()

    async def cleanup(self) -> None:
        await self._forget()
        await super().cleanup()

    async def _follow(self, frame: Frame) -> None:
        if isinstance(frame, VADUserStartedSpeakingFrame):
            self._user_speaking = True
            await self._withdraw()
        elif isinstance(frame, VADUserStoppedSpeakingFrame):
            self._user_speaking = False
            if hasattr(self._analyzer, "update_vad_stop_secs"):
                self._analyzer.update_vad_stop_secs(frame.stop_secs)
        elif isinstance(frame, TranscriptionFrame):
            self._finals.append(frame.text)
            self._interim = ""
        elif isinstance(frame, InterimTranscriptionFrame):
            self._interim = frame.text
        elif isinstance(frame, UserTurnResponseCancelFrame):
            await self._forget()

    def _should_speculate(self) -> bool:
        eager = hasattr(self._analyzer, "pop_eager") and self._analyzer.pop_eager()
        # An analyzer stops being triggered once it has called the turn complete.
        return eager and self._analyzer.speech_triggered and not self._user_speaking and not self._speculation

    def _transcript(self) -> str:
        return " ".join(filter(None, map(str.strip, [*self._finals, self._interim])))

    async def _cross_turn_boundary(self) -> None:
        await (self._forget() if self._confirmed else self._withdraw())
        self._finals.clear()
        self._interim = ""

    async def _expire(self) -> None:
        await asyncio.sleep(self._speculation_timeout)
        self._expiry = None
        await self._withdraw()

    async def _withdraw(self) -> None:
        if self._speculation:
            await self._forget()
            await self.cancel_user_turn_speculation()

    async def _forget(self) -> None:
        self._speculation = None
        self._confirmed = False
        await self._stop_expiry()

    async def _stop_expiry(self) -> None:
        if self._expiry:
            expiry, self._expiry = self._expiry, None
            await self.cancel_task(expiry)
