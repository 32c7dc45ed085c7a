"""What the HTTP and grace analyzers share: a silence timer that asks about a clip while it runs."""

import asyncio
import time
from collections.abc import Callable

from loguru import logger
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState
from pipecat.audio.vad.vad_analyzer import VAD_START_SECS
from pipecat.metrics.metrics import TurnMetricsData
from pydantic import Field

from analyzers.clocked import Verdict
from analyzers.features import Floats
from analyzers.server.client import ServerFailure, TurnClient
from analyzers.server.model import ClipModel
from analyzers.server.wire import MAX_AUDIO_S, SILENCE_FLOOR_S
from analyzers.stream import pcm_to_floats
from analyzers.timer import TimerAnalyzer, TimerParams


class AskingParams(TimerParams):
    """Silences count from the end of speech.

    Attributes:
        stop_secs: The silence that ends a turn whatever the model says or fails to say.
        ask_after_secs: The silence at which the model is asked; never before the VAD reports a stop.
        pre_roll_secs: Audio before the start of speech that a clip includes.
        threshold: The least probability at which a verdict of complete is believed.
        wait_secs: How long frames may be held up for an answer asked for at the VAD's stop.
    """

    stop_secs: float = Field(default=SILENCE_FLOOR_S, ge=0)
    ask_after_secs: float = Field(default=0.0, ge=0)
    pre_roll_secs: float = Field(default=0.5, ge=0)
    threshold: float = Field(default=0.0, ge=0, le=1)
    wait_secs: float = Field(default=0.2, ge=0)


class AskingAnalyzer(TimerAnalyzer):
    """Asks once in each silence, in the background, so that the timer never depends on the answer.

    Attributes:
        on_failure: Called with the cause of each server failure. Unset, failures are logged as warnings.
        on_score: Called with each score as it arrives. Pipecat collects metrics only at a VAD stop and at
            the end of a turn, so it misses a later score when the user speaks again.
    """

    _params: AskingParams
    _speaking: bool

    def __init__(self, model: TurnClient | ClipModel, params: AskingParams, sample_rate: int | None) -> None:
        self.on_failure: Callable[[str], None] | None = None
        self.on_score: Callable[[TurnMetricsData], None] | None = None
        self._model = model
        self._vad_start_secs = VAD_START_SECS
        self._recent = bytearray()
        self._clip_bytes = 0
        self._asked = False
        self._question: asyncio.Task[TurnMetricsData | None] | None = None
        self._score: TurnMetricsData | None = None
        super().__init__(params=params, sample_rate=sample_rate)

    def update_vad_start_secs(self, vad_start_secs: float) -> None:
        super().update_vad_start_secs(vad_start_secs)
        self._vad_start_secs = vad_start_secs

    def _hear(self, pcm: bytes, is_speech: bool) -> EndOfTurnState:
        if is_speech and not self._speaking:
            if self._speech_opens_clip():
                self._clip_bytes = 2 * self._samples(self._params.pre_roll_secs + self._vad_start_secs)
            self._forget_silence()
        self._speaking = is_speech
        self._clip_bytes += len(pcm)
        self._recent += pcm
        del self._recent[: -2 * self._samples(MAX_AUDIO_S)]
        state = super()._hear(pcm, is_speech)
        # Pipecat asks for the verdict again straight away.
        self._ended = state == EndOfTurnState.COMPLETE
        return state

    async def _judge(self) -> Verdict:
        self._speaking = False
        state = EndOfTurnState.COMPLETE if self._ended else self._check()
        if self._question:
            until_floor = self._params.stop_secs - self._vad_stop_secs
            await asyncio.wait([self._question], timeout=min(self._params.wait_secs, until_floor))
            state = self._check()
        score, self._score, self._ended = self._score, None, False
        return state, score

    def clear(self) -> None:
        super().clear()
        self._recent.clear()
        self._speaking = self._ended = False
        self._forget_silence()

    async def cleanup(self) -> None:
        question = self._question
        await super().cleanup()
        if question:
            await asyncio.wait([question])

    def _speech_opens_clip(self) -> bool:
        return not self._in_turn

    def _is_last_chance(self) -> bool:
        """Whether the turn ends with this silence's answer, whatever that is."""
        return False

    def _check(self) -> EndOfTurnState:
        if not self._in_turn:
            return EndOfTurnState.INCOMPLETE
        if self._question and self._question.done():
            question, self._question = self._question, None
            self._score = question.result()
            if (self._score and self._score.is_complete) or self._is_last_chance():
                return self._end_turn()
        if self._silent_for(self._params.stop_secs):
            if self._question and isinstance(self._model, TurnClient):
                self._report_failure("no answer before the silence ended the turn")
            return self._end_turn()
        if not self._asked and self._silent_for(self._params.ask_after_secs):
            self._asked = True
            clip = pcm_to_floats(bytes(self._recent[-self._clip_bytes :]))
            self._question = asyncio.create_task(self._ask(clip))
        return EndOfTurnState.INCOMPLETE

    async def _ask(self, clip: Floats) -> TurnMetricsData | None:
        began = time.monotonic()
        try:
            answer = await self._model.ask(clip, self.sample_rate)
        except ServerFailure as failure:
            self._report_failure(str(failure))
            return None
        score = TurnMetricsData(
            processor=type(self).__name__,
            is_complete=answer.says_complete and answer.probability >= self._params.threshold,
            probability=answer.probability,
            e2e_processing_time_ms=(time.monotonic() - began) * 1000,
        )
        if self.on_score:
            self.on_score(score)
        return score

    def _report_failure(self, cause: str) -> None:
        if self.on_failure:
            self.on_failure(cause)
        else:
            logger.warning(f"turn server: {cause}")

    def _end_turn(self) -> EndOfTurnState:
        score = self._score
        self.clear()
        self._score = score
        return EndOfTurnState.COMPLETE

    def _forget_silence(self) -> None:
        if self._question:
            self._question.cancel()
        self._question = None
        self._asked = False
        self._score = None
