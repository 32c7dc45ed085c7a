"""A plug-in analyzer: it waits longer after a long stretch of speech than after a short answer."""

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, BaseTurnParams, EndOfTurnState


class PatientParams(BaseTurnParams):
    stop_secs: float = 1.2


class PatientTimer(BaseTurnAnalyzer):
    def __init__(self):
        super().__init__()
        self._params = PatientParams()
        self.clear()

    @property
    def params(self):
        return self._params

    @property
    def speech_triggered(self):
        return self._speech > 0

    def append_audio(self, buffer, is_speech):
        seconds = len(buffer) / 2 / self.sample_rate
        self._speech += seconds * is_speech
        self._silence = 0 if is_speech else self._silence + seconds
        if self._speech and self._silence >= min(self._speech / 2, self._params.stop_secs):
            self.clear()
            return EndOfTurnState.COMPLETE
        return EndOfTurnState.INCOMPLETE

    async def analyze_end_of_turn(self):
        return EndOfTurnState.INCOMPLETE, None

    def clear(self):
        self._speech = self._silence = 0.0
