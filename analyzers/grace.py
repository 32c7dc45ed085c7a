"""The Cicero assistant's grace policy as a Pipecat turn analyzer."""

import asyncio

from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState
from pydantic import Field

from analyzers.asking import AskingAnalyzer, AskingParams
from analyzers.server.client import ServerFailure, TurnClient
from analyzers.server.model import ClipModel
from analyzers.server.wire import GRACE_CEILING_S


class GraceParams(AskingParams):
    """`ask_after_secs` is the hangover that closes a segment; a grace round lasts from there to `stop_secs`.

    Attributes:
        grace_rounds: How many segments of a turn may be found incomplete. The next one ends it regardless.
    """

    stop_secs: float = Field(default=GRACE_CEILING_S, ge=0)
    ask_after_secs: float = Field(default=0.5, ge=0)
    pre_roll_secs: float = Field(default=0.24, ge=0)
    threshold: float = Field(default=0.6, ge=0, le=1)
    grace_rounds: int = Field(default=2, ge=0)


class GraceAnalyzer(AskingAnalyzer):
    """Scores each segment of a turn alone, and gives an incomplete one a few seconds to be continued.

    A server's health is checked once, when audio first arrives. If that fails, the hangover alone ends
    every turn of the call.

    Args:
        model: A server's client, or a local model. Default: Pipecat's own model.
        params: The policy's settings.
        sample_rate: The audio's rate, if not the pipeline's.
    """

    _params: GraceParams

    def __init__(
        self,
        model: TurnClient | ClipModel | None = None,
        *,
        params: GraceParams | None = None,
        sample_rate: int | None = None,
    ) -> None:
        self._health_check: asyncio.Task[None] | None = None
        self._silence_only = False
        super().__init__(model or ClipModel(), params or GraceParams(), sample_rate)

    def _hear(self, pcm: bytes, is_speech: bool) -> EndOfTurnState:
        if isinstance(self._model, TurnClient) and not self._health_check:
            self._health_check = asyncio.create_task(self._check_health(self._model))
        if is_speech and self._asked:
            self._rounds_used += 1
        return super()._hear(pcm, is_speech)

    def clear(self) -> None:
        super().clear()
        self._rounds_used = 0

    async def cleanup(self) -> None:
        await super().cleanup()
        if self._health_check and self._health_check.cancel():
            await asyncio.wait([self._health_check])
            self._health_check = None

    def _speech_opens_clip(self) -> bool:
        return self._asked or not self._in_turn

    def _is_last_chance(self) -> bool:
        return self._rounds_used >= self._params.grace_rounds

    def _check(self) -> EndOfTurnState:
        if self._silence_only and self._in_turn and self._silent_for(self._params.ask_after_secs):
            return self._end_turn()
        return super()._check()

    async def _check_health(self, client: TurnClient) -> None:
        try:
            await client.check_health()
        except ServerFailure as failure:
            self._silence_only = True
            self._report_failure(f"health check: {failure}")
