"""The streaming detector as a Pipecat turn analyzer."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, EndOfTurnState
from pipecat.metrics.metrics import MetricsData, TurnMetricsData

from analyzers.detector import StreamingEOT
from analyzers.errors import AnalyzerError
from analyzers.features import SAMPLE_RATE
from analyzers.files import sha256_of
from analyzers.models import Model, load_model
from analyzers.network import shared_network
from analyzers.params import StreamingEOTParams
from analyzers.rules import NEVER, decide
from analyzers.stream import Score, ScoreStream, pcm_to_floats, shared_workers


@dataclass(frozen=True, slots=True)
class Decision:
    """A score at one of the rule's points, and what the rule made of it."""

    score: Score
    commit_at: float
    eager_at: float
    commit: bool
    eager: bool


class StreamingEOTAnalyzer(BaseTurnAnalyzer):
    """Asks again as a silence grows, instead of once when the VAD stops.

    Args:
        encoder_onnx: The encoder. With no files given, those of `params.model` are used, and the published
            ones are downloaded on first use.
        heads_onnx: The heads for that encoder.
        params: The rule and settings; by default the published `far10`.
        sample_rate: The audio's rate, if not the pipeline's. Any rate is resampled to the model's.

    Attributes:
        on_decision: Called with every `Decision`, for logging.
    """

    def __init__(
        self,
        *,
        encoder_onnx: str | Path | None = None,
        heads_onnx: str | Path | None = None,
        params: StreamingEOTParams | None = None,
        sample_rate: int | None = None,
    ) -> None:
        super().__init__(sample_rate=sample_rate)
        self._params = params or StreamingEOTParams()
        model = load_model(self._params.model, self._params.precision)
        if heads_onnx and not encoder_onnx:
            raise AnalyzerError("heads fit one encoder only; give `encoder_onnx` with `heads_onnx`")
        if encoder_onnx:
            _check_heads(model, heads_onnx)
        self._files = (encoder_onnx, heads_onnx) if encoder_onnx else model.paths
        rule = self._params.rule or model.rule("far10")
        self._thresholds = rule.model_copy(update={"backstop_s": self._params.stop_secs}).thresholds
        self.on_decision: Callable[[Decision], None] | None = None
        self._stream = self._open_stream(sample_rate or SAMPLE_RATE, self._params.vad_stop_secs)
        self._in_turn = False
        self._verdict: tuple[EndOfTurnState, MetricsData | None] | None = None
        self._speech_ended_at = 0.0
        self._eager_waiting = False
        self._forget_silence()

    @property
    def speech_triggered(self) -> bool:
        return self._in_turn

    @property
    def params(self) -> StreamingEOTParams:
        return self._params

    def set_sample_rate(self, sample_rate: int) -> None:
        super().set_sample_rate(sample_rate)
        self.clear()
        self._stream = self._open_stream(self.sample_rate, self._stream.vad_stop_secs)

    def update_vad_stop_secs(self, vad_stop_secs: float) -> None:
        """Say how much silence has already passed when the VAD reports a stop."""
        self._stream.vad_stop_secs = vad_stop_secs

    def append_audio(self, buffer: bytes, is_speech: bool) -> EndOfTurnState:
        if is_speech and not self._stream.speaking:
            self._in_turn = True
            self._verdict = None
            self._forget_silence()
        elif self._stream.speaking and not is_speech:
            self._end_speech()
        metrics = self._decide(self._stream.advance(pcm_to_floats(buffer), is_speech))
        if not self._ends_turn(metrics):
            return EndOfTurnState.INCOMPLETE
        # Pipecat asks for the verdict again straight away.
        self._verdict = (EndOfTurnState.COMPLETE, metrics)
        return EndOfTurnState.COMPLETE

    async def analyze_end_of_turn(self) -> tuple[EndOfTurnState, MetricsData | None]:
        if self._verdict:
            verdict, self._verdict = self._verdict, None
            return verdict
        if self._stream.speaking:
            self._end_speech()
            if awaited := self._stream.awaited:
                await asyncio.wait([asyncio.wrap_future(awaited)], timeout=self._params.wait_s)
        metrics = self._decide(self._stream.collect())
        return EndOfTurnState.COMPLETE if self._ends_turn(metrics) else EndOfTurnState.INCOMPLETE, metrics

    def pop_eager(self) -> bool:
        """True once per silence, after its score has passed an eager threshold."""
        waiting, self._eager_waiting = self._eager_waiting, False
        return waiting

    def clear(self) -> None:
        self._in_turn = False
        self._verdict = None
        self._stream.reset_turn()
        self._forget_silence()

    async def cleanup(self) -> None:
        self.clear()

    def _open_stream(self, sample_rate: int, vad_stop_secs: float) -> ScoreStream:
        params = self._params
        if params.cadence == "continuous":
            return StreamingEOT(
                *self._files,
                threads=params.threads,
                sr=sample_rate,
                vad_stop_secs=vad_stop_secs,
                worker=params.worker,
                max_defer_s=params.max_defer_s,
            )
        return ScoreStream(
            shared_network(*self._files, params.threads),
            list(self._thresholds),
            sample_rate=sample_rate,
            vad_stop_secs=vad_stop_secs,
            workers=shared_workers() if params.worker else None,
            wanted=self._can_change_outcome,
        )

    def _end_speech(self) -> None:
        self._speech_ended_at = time.monotonic()
        self._stream.end_speech()

    def _forget_silence(self) -> None:
        self._decided_up_to = -1.0
        self._went_eager = False
        self._eager_waiting = False

    def _can_change_outcome(self, point: float) -> bool:
        return self._thresholds[point][0] <= 1 or not self._went_eager

    def _decide(self, scores: list[Score]) -> TurnMetricsData | None:
        """Apply the rule to each score until one commits. Returns the last one applied."""
        metrics = None
        for score in scores:
            if score.point is None:
                continue
            # A slow VAD passes several points at once; the latest speaks for them.
            due = [point for point in self._thresholds if self._decided_up_to < point <= score.point]
            self._decided_up_to = score.point
            if not due or not self._can_change_outcome(due[-1]):
                continue
            commit_at, eager_at = self._thresholds[due[-1]]
            eager_at = NEVER if self._went_eager else eager_at
            commit, eager = decide(score.p_end, commit_at, eager_at)
            if eager:
                self._went_eager = self._eager_waiting = True
            if self.on_decision:
                self.on_decision(Decision(score, commit_at, eager_at, commit, eager))
            metrics = TurnMetricsData(
                processor=type(self).__name__,
                is_complete=commit,
                probability=score.p_end,
                e2e_processing_time_ms=(time.monotonic() - self._speech_ended_at) * 1000,
            )
            if commit:
                break
        return metrics

    def _ends_turn(self, metrics: TurnMetricsData | None) -> bool:
        committed = metrics is not None and metrics.is_complete
        ended = committed or (self._in_turn and self._stream.tau >= self._params.stop_secs)
        if ended:
            self.clear()
        return ended


def _check_heads(model: Model, heads_onnx: str | Path | None) -> None:
    """Thresholds mean nothing on another model's scores. The published call takes any pair of files."""
    own = model.card.heads
    if own and not heads_onnx:
        raise AnalyzerError(f"the tables of model {model.name} are for its heads; give `heads_onnx` too")
    if not heads_onnx or own == "published":
        return
    if not own or sha256_of(Path(heads_onnx)) != sha256_of(model.folder / own):
        raise AnalyzerError(
            f"the tables of model {model.name} were not fitted on {heads_onnx}; "
            "leave the files out, or name their own model in `params`"
        )
