"""The baseline that any model has to beat: silence alone."""

from pipecat.audio.turn.base_turn_analyzer import BaseTurnParams, EndOfTurnState
from pydantic import ConfigDict, Field

from analyzers.clocked import ClockedAnalyzer, Verdict


class TimerParams(BaseTurnParams):
    """`stop_secs` counts from the end of speech, so it includes the VAD's own `vad_stop_secs`."""

    model_config = ConfigDict(extra="forbid")

    stop_secs: float = Field(default=1.2, ge=0)
    vad_stop_secs: float = Field(default=0.2, ge=0)


class TimerAnalyzer(ClockedAnalyzer):
    """Ends the turn after a fixed silence."""

    def __init__(self, *, params: TimerParams | None = None, sample_rate: int | None = None) -> None:
        self._params = params = params or TimerParams()
        super().__init__(
            backstop_s=params.stop_secs, vad_stop_secs=params.vad_stop_secs, sample_rate=sample_rate
        )
        self.clear()

    @property
    def params(self) -> TimerParams:
        return self._params

    def clear(self) -> None:
        super().clear()
        self._silent_samples = 0

    def _hear(self, pcm: bytes, is_speech: bool) -> EndOfTurnState:
        if is_speech:
            self._in_turn = True
            self._silent_samples = 0
            return EndOfTurnState.INCOMPLETE
        self._silent_samples += len(pcm) // 2
        return self._check()

    async def _judge(self) -> Verdict:
        return self._check(), None

    def _discount(self, samples: int) -> None:
        self._silent_samples -= samples

    def _check(self) -> EndOfTurnState:
        if self._in_turn and self._silent_for(self._params.stop_secs):
            self.clear()
            return EndOfTurnState.COMPLETE
        return EndOfTurnState.INCOMPLETE

    def _silent_for(self, seconds: float) -> bool:
        return self._silent_samples >= self._samples(seconds - self._vad_stop_secs)
