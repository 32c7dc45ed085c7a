"""The streaming detector as a Pipecat turn analyzer."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from loguru import logger
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState
from pipecat.frames.frames import MetricsFrame
from pipecat.metrics.metrics import TurnMetricsData

from analyzers.clocked import ClockedAnalyzer, Verdict
from analyzers.detector import StreamingEOT
from analyzers.errors import AnalyzerError
from analyzers.files import sha256_of
from analyzers.models import Model, load_model
from analyzers.network import shared_network
from analyzers.onset import OnsetWatch
from analyzers.params import StreamingEOTParams
from analyzers.rules import NEVER, decide
from analyzers.stream import Score, ScoreStream, pcm_to_floats, shared_workers

Cause = Literal["score", "backstop", "pipeline"]


@dataclass(frozen=True, slots=True)
class Decision:
    """What the rule made of a score at one of its points, or any other ending of a turn.

    Attributes:
        score: For other endings, the silence's last score; its probabilities are NaN if it had none.
        cause: `pipeline` is a turn that something else ended, such as Pipecat's stop timeout.
        held_s: How long it waited while speech seemed to be starting.
    """

    score: Score
    commit_at: float
    eager_at: float
    commit: bool
    eager: bool
    cause: Cause = "score"
    held_s: float = 0.0


class DecisionMetricsData(TurnMetricsData):
    """Pipecat's turn metrics, with the `Decision`'s cause."""

    cause: Cause


class StreamingEOTAnalyzer(ClockedAnalyzer):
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
        self._params = params = params or StreamingEOTParams()
        model = load_model(params.model, params.precision)
        if heads_onnx and not encoder_onnx:
            raise AnalyzerError("heads fit one encoder only; give `encoder_onnx` with `heads_onnx`")
        if encoder_onnx:
            _check_heads(model, heads_onnx)
        self._files = (encoder_onnx, heads_onnx) if encoder_onnx else model.paths
        self._rule = (params.rule or model.rule("far10")).model_copy(update={"backstop_s": params.stop_secs})
        self._thresholds, self._hold_s = self._rule.thresholds, self._rule.hold_s
        super().__init__(
            backstop_s=params.stop_secs, vad_stop_secs=params.vad_stop_secs, sample_rate=sample_rate
        )
        self.on_decision: Callable[[Decision], None] | None = None
        self._transcript: str | None = None
        self._warned_of_vad = self._eager_waiting = self._ending_announced = False
        self._speech_ended_at = time.monotonic()
        self._open_stream()

    @property
    def params(self) -> StreamingEOTParams:
        return self._params

    def set_sample_rate(self, sample_rate: int) -> None:
        super().set_sample_rate(sample_rate)
        self._open_stream()

    def update_vad_stop_secs(self, vad_stop_secs: float) -> None:
        super().update_vad_stop_secs(vad_stop_secs)
        self._stream.vad_stop_secs = vad_stop_secs
        self.check_vad({"stop_secs": vad_stop_secs})

    def update_transcript(self, text: str) -> None:
        """The turn's words so far, for a rule that uses them."""
        self._transcript, self._has_new_words = text, self._rule.uses_words

    def check_vad(self, settings: dict[str, float]) -> None:
        """Warn once if these `VADParams` are not those that the rule was fitted behind."""
        differences = [
            f"{name}={settings[name]:g}, not {fitted:g}"
            for name, fitted in self._rule.vad or ()
            if name in settings and not math.isclose(settings[name], fitted)
        ]
        if differences and not self._warned_of_vad:
            self._warned_of_vad = True
            logger.warning(
                f"The VAD has {'; '.join(differences)} as when the turn detector's rule was fitted, "
                "so its measured figures don't hold; use those settings, or fit a rule for these"
            )

    def pop_eager(self) -> bool:
        """True once per silence, after its score has passed an eager threshold."""
        waiting, self._eager_waiting = self._eager_waiting, False
        return waiting

    def clear(self) -> None:
        """Pipecat calls this at the end of every turn, whatever ended it."""
        if self._strategy and not self._ending_announced:
            metrics = MetricsFrame(data=[self._announce(self._ending("pipeline"))])
            self._strategy.create_task(self._strategy.push_frame(metrics))
        self._ending_announced = False
        self._forget_turn()

    def _join_pipeline(self) -> None:
        super()._join_pipeline()
        if self._strategy and self._rule.uses_words and self._transcript is None:
            raise AnalyzerError(
                "this rule reads the caller's words, which Pipecat's strategy doesn't pass on; "
                "use TurnAnalyzerEagerUserTurnStopStrategy"
            )

    def _hear(self, pcm: bytes, is_speech: bool) -> EndOfTurnState:
        if is_speech and not self._stream.speaking:
            self._in_turn, self._ending_announced = True, False
            self._forget_silence()
        elif self._stream.speaking and not is_speech:
            self._end_speech()
        audio = pcm_to_floats(pcm)
        if self._hold_s:
            self._onset.append(audio, is_speech)
        verdict = self._decide(self._stream.advance(audio, is_speech))
        if verdict[0] == EndOfTurnState.COMPLETE:
            self._verdict: Verdict | None = verdict  # Pipecat asks for it again straight away
        return verdict[0]

    async def _judge(self) -> Verdict:
        if self._verdict:
            verdict, self._verdict = self._verdict, None
            return verdict
        if self._stream.speaking:
            self._end_speech()
            if awaited := self._stream.awaited:
                await asyncio.wait([asyncio.wrap_future(awaited)], timeout=self._params.wait_s)
        return self._decide(self._stream.collect())

    def _discount(self, samples: int) -> None:
        self._stream.discount(samples)

    def _open_stream(self) -> None:
        params, rule = self._params, self._rule
        if params.cadence == "continuous":
            stream: ScoreStream = StreamingEOT(
                *self._files,
                threads=params.threads,
                sr=self.sample_rate,
                vad_stop_secs=self._vad_stop_secs,
                worker=params.worker,
                max_defer_s=params.max_defer_s,
            )
        else:
            stream = ScoreStream(
                shared_network(*self._files, params.threads),
                list(self._thresholds),
                sample_rate=self.sample_rate,
                vad_stop_secs=self._vad_stop_secs,
                workers=shared_workers() if params.worker else None,
                wanted=self._is_worth_a_look if rule.ask_once else self._can_change_outcome,
            )
        if rule.ask_once:
            stream.ask_once_for(rule.points)
        stream.scorer = lambda reading: rule.score(reading, self._transcript or "")
        self._stream, self._onset = stream, OnsetWatch(self.sample_rate)
        self._ending_announced = False
        self._forget_turn()

    def _end_speech(self) -> None:
        self._speech_ended_at = time.monotonic()
        self._stream.end_speech()

    def _forget_turn(self) -> None:
        super().clear()
        self._stream.reset_turn()
        self._forget_silence()

    def _forget_silence(self) -> None:
        self._decided_up_to = -1.0
        self._went_eager = self._eager_waiting = self._has_new_words = False
        self._verdict = None
        self._last_score: Score | None = None
        self._commit: Decision | None = None
        self._eager: Decision | None = None

    def _can_change_outcome(self, point: float) -> bool:
        return not self._commit and (self._thresholds[point][0] <= 1 or not self._went_eager)

    def _is_worth_a_look(self, point: float) -> bool:
        """After one reading only new words move the score, so most points are known to decide nothing."""
        if not self._last_score:
            return True
        if point not in self._thresholds or not self._can_change_outcome(point):
            return False
        return self._has_new_words or any(decide(self._last_score.p_end, *self._thresholds_at(point)))

    def _thresholds_at(self, point: float) -> tuple[float, float]:
        commit_at, eager_at = self._thresholds[point]
        return commit_at, NEVER if self._went_eager else eager_at

    def _decide(self, scores: list[Score]) -> Verdict:
        """Apply the rule to each score, then the backstop. A decision is announced when it takes effect."""
        metrics = None
        for decision in filter(None, map(self._apply_rule, scores)):
            if decision.commit:
                self._commit = decision
            elif decision.eager:
                self._eager = decision
            else:
                metrics = self._announce(decision)
        if not self._commit and self._in_turn and self._stream.tau >= self._params.stop_secs:
            self._commit = self._ending("backstop")
        if self._commit and (commit := self._released(self._commit)):
            metrics, self._ending_announced = self._announce(commit), True
            self._forget_turn()
            return EndOfTurnState.COMPLETE, metrics
        if self._eager and (eager := self._released(self._eager)):
            metrics, self._eager, self._eager_waiting = self._announce(eager), None, True
        return EndOfTurnState.INCOMPLETE, metrics

    def _apply_rule(self, score: Score) -> Decision | None:
        if score.point is None:
            return None
        # A slow VAD passes several points at once; the latest speaks for them.
        due = [point for point in self._thresholds if self._decided_up_to < point <= score.point]
        self._decided_up_to = score.point
        if not due or not self._can_change_outcome(due[-1]):
            return None
        commit_at, eager_at = self._thresholds_at(due[-1])
        commit, eager = decide(score.p_end, commit_at, eager_at)
        self._went_eager |= eager
        self._last_score, self._has_new_words = score, False
        return Decision(score, commit_at, eager_at, commit, eager)

    def _released(self, decision: Decision) -> Decision | None:
        """Until the VAD is sure of new speech, a commit would cut the turn and a reply would be wasted."""
        held_s = round(self._stream.tau - decision.score.tau, 6)
        return None if held_s < self._hold_s and self._onset.starting else replace(decision, held_s=held_s)

    def _ending(self, cause: Cause) -> Decision:
        score = replace(self._last_score or _NO_SCORE, t=self._stream.t, tau=self._stream.tau)
        return Decision(replace(score, grid=False, point=None), NEVER, NEVER, True, False, cause)

    def _announce(self, decision: Decision) -> DecisionMetricsData:
        if self.on_decision:
            self.on_decision(decision)
        return DecisionMetricsData(
            processor=type(self).__name__,
            is_complete=decision.commit,
            probability=0.0 if math.isnan(decision.score.p_end) else decision.score.p_end,
            e2e_processing_time_ms=(time.monotonic() - self._speech_ended_at) * 1000,
            cause=decision.cause,
        )


_NO_SCORE = Score(0.0, 0.0, 0.0, False, math.nan, math.nan, math.nan, 0.0, False, False, None, False)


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
