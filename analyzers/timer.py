"""The baseline that any model has to beat: silence alone."""

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, BaseTurnParams, EndOfTurnState
from pipecat.metrics.metrics import MetricsData
from pydantic import ConfigDict, Field

from analyzers.features import SAMPLE_RATE


class TimerParams(BaseTurnParams):
    """`stop_secs` counts from the end of speech, so it includes the VAD's own `vad_stop_secs`."""

    model_config = ConfigDict(extra="forbid")

    stop_secs: float = Field(default=1.2, ge=0)
    vad_stop_secs: float = Field(default=0.2, ge=0)


class TimerAnalyzer(BaseTurnAnalyzer):
    """Ends the turn after a fixed silence."""

    def __init__(self, *, params: TimerParams | None = None, sample_rate: int | None = None) -> None:
        super().__init__(sample_rate=sample_rate)
        # Pipecat leaves the rate at 0 until a pipeline starts, which would make every timer 0 samples long.
        self.set_sample_rate(SAMPLE_RATE)
        self._params = params or TimerParams()
        self._vad_stop_secs = self._params.vad_stop_secs
        self.clear()

    @property
    def speech_triggered(self) -> bool:
        return self._in_turn

    @property
    def params(self) -> TimerParams:
        return self._params

    def update_vad_stop_secs(self, vad_stop_secs: float) -> None:
        self._vad_stop_secs = vad_stop_secs

    def append_audio(self, buffer: bytes, is_speech: bool) -> EndOfTurnState:
        if is_speech:
            self._in_turn = True
            self._silent_samples = 0
            return EndOfTurnState.INCOMPLETE
        self._silent_samples += len(buffer) // 2
        return self._check()

    async def analyze_end_of_turn(self) -> tuple[EndOfTurnState, MetricsData | None]:
        return self._check(), None

    def clear(self) -> None:
        self._in_turn = False
        self._silent_samples = 0

    def _check(self) -> EndOfTurnState:
        if self._in_turn and self._silent_for(self._params.stop_secs):
            self.clear()
            return EndOfTurnState.COMPLETE
        return EndOfTurnState.INCOMPLETE

    def _silent_for(self, seconds: float) -> bool:
        return self._silent_samples >= self._samples(seconds - self._vad_stop_secs)

    def _samples(self, seconds: float) -> int:
        return round(seconds * self.sample_rate)
