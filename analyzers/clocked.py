"""What every analyzer here shares: silence is counted in audio, and on the clock when no audio arrives."""

import asyncio
import time
from abc import abstractmethod

from loguru import logger
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, EndOfTurnState
from pipecat.frames.frames import ErrorFrame, InputAudioRawFrame
from pipecat.metrics.metrics import MetricsData
from pipecat.processors.frame_processor import FrameDirection
from pipecat.turns.user_stop import BaseUserTurnStopStrategy

from analyzers.compat import STOP_TIMEOUT_S, held_by_caller, stop_timeout_s, vad_delay_s
from analyzers.errors import AnalyzerError
from analyzers.features import SAMPLE_RATE

Verdict = tuple[EndOfTurnState, MetricsData | None]

# How overdue a frame is when we take it that frames have stopped, and the most that they are ever apart.
_OVERDUE_S = 0.25
_LONGEST_SPACING_S = 0.75
_TICK_S = 0.02


class ClockedAnalyzer(BaseTurnAnalyzer):
    """Hears silence in place of frames that don't come, as when a client mutes or suppresses silence.

    Pipecat only ever calls an analyzer, so the clock wakes the strategy with an empty frame.
    """

    # How much longer than the backstop a turn may be held open.
    _hold_s = 0.0

    def __init__(self, *, backstop_s: float, vad_stop_secs: float, sample_rate: int | None) -> None:
        super().__init__(sample_rate=sample_rate)
        # Pipecat leaves the rate at 0 until a pipeline starts, which would make every timer 0 samples long.
        self._sample_rate = sample_rate or SAMPLE_RATE
        self._backstop_s = backstop_s
        self._vad_stop_secs = vad_stop_secs
        self._strategy: BaseUserTurnStopStrategy | None = None
        self._clock: asyncio.Task[None] | None = None
        self._in_turn = self._vad_hears_speech = self._in_silence = self._warned_of_pipeline = False
        self._odd_byte = b""
        self._last_frame_at = self._heard_until = time.monotonic()
        self._spacing_s = self._filled_s = 0.0

    @property
    def speech_triggered(self) -> bool:
        return self._in_turn

    @property
    def outlasts_stop_timeout(self) -> bool:
        """Whether it is waiting for a backstop that Pipecat's default stop timeout would cut short."""
        return self._in_silence and self._backstop_s + self._hold_s > STOP_TIMEOUT_S

    def set_sample_rate(self, sample_rate: int) -> None:
        super().set_sample_rate(sample_rate)
        self._join_pipeline()

    def update_vad_start_secs(self, vad_start_secs: float) -> None:
        self._note_speech()

    def update_vad_stop_secs(self, vad_stop_secs: float) -> None:
        """Say how much silence has already passed when the VAD reports a stop. A pipeline needn't."""
        self._vad_stop_secs = vad_stop_secs

    def append_audio(self, buffer: bytes, is_speech: bool) -> EndOfTurnState:
        # A user's wrapper around this analyzer may pass on little more than the audio.
        if is_speech and not (self._strategy or self._in_turn):
            self._join_pipeline()
        if is_speech and self._strategy and not self._vad_hears_speech:
            self._note_speech()
        now = time.monotonic()
        if not buffer and self._in_silence and self._until_overdue() <= 0:
            return self._hear(self._fill(now - self._heard_until), False)
        pcm = self._odd_byte + buffer
        pcm, self._odd_byte = (pcm[:-1], pcm[-1:]) if len(pcm) % 2 else (pcm, b"")
        seconds = len(pcm) / 2 / self.sample_rate
        if is_speech:
            self._spacing_s = min(max(self._spacing_s, now - self._last_frame_at), _LONGEST_SPACING_S)
        if self._filled_s <= 0:
            self._heard_until = now
        elif self._heard_until > now:
            # Frames that were only delayed come in a burst, and the clock has already counted them.
            self._filled_s -= seconds
            self._discount(len(pcm) // 2)
        else:
            self._heard_until += seconds
        self._last_frame_at = now
        return self._hear(pcm, is_speech)

    async def analyze_end_of_turn(self) -> Verdict:
        if not self._vad_hears_speech:
            return await self._judge()
        self._read_vad_delay()
        if self._until_overdue() <= 0:
            # The VAD gave up waiting for frames, so the silence that it reports was never delivered.
            self._hear(self._fill(min(self._vad_stop_secs, time.monotonic() - self._heard_until)), True)
        self._vad_hears_speech = False
        verdict = await self._judge()
        self._in_silence = self._in_turn
        if self._in_silence and self._strategy and (not self._clock or self._clock.done()):
            self._clock = self._strategy.create_task(self._keep_time(self._strategy))
        return verdict

    def clear(self) -> None:
        self._in_turn = self._in_silence = False
        self._filled_s = 0.0

    def stop_clock(self) -> None:
        """Frames have stopped because the call is over."""
        self._in_silence = False

    async def cleanup(self) -> None:
        strategy, self._strategy = self._strategy, None
        self.clear()
        if strategy and self._clock:
            await strategy.cancel_task(self._clock)
        self._clock = None

    @abstractmethod
    def _hear(self, pcm: bytes, is_speech: bool) -> EndOfTurnState:
        """Take whole 16-bit samples."""

    @abstractmethod
    async def _judge(self) -> Verdict:
        """Answer at the VAD's stop, or straight after `_hear` has found the turn complete."""

    @abstractmethod
    def _discount(self, samples: int) -> None:
        """The next samples don't lengthen the silence."""

    def _join_pipeline(self) -> None:
        """Find the strategy that is calling, if any, and refuse one that can't keep to the settings."""
        self._strategy = strategy = held_by_caller(BaseUserTurnStopStrategy)
        if not strategy or self._backstop_s <= STOP_TIMEOUT_S:
            return
        can_wait = type(strategy).decision_scheduled is not BaseUserTurnStopStrategy.decision_scheduled
        if not can_wait and self._backstop_s > (timeout := stop_timeout_s()):
            raise AnalyzerError(
                f"Pipecat's {timeout:g} s stop timeout would cut a backstop of {self._backstop_s:g} s short; "
                "use TurnAnalyzerEagerUserTurnStopStrategy, or raise `user_turn_stop_timeout`"
            )

    def _note_speech(self) -> None:
        self._vad_hears_speech, self._in_silence = True, False
        self._last_frame_at = self._heard_until = time.monotonic()
        self._spacing_s = self._filled_s = 0.0

    def _read_vad_delay(self) -> None:
        delay_s = vad_delay_s(self._strategy)
        if delay_s is not None:
            self.update_vad_stop_secs(delay_s)
        if (delay_s is None or not self._strategy) and not self._warned_of_pipeline:
            self._warned_of_pipeline = True
            logger.warning(
                f"{type(self).__name__} can't see its pipeline, so it takes the VAD's `stop_secs` to be "
                f"{self._vad_stop_secs:g} s and may miss that frames have stopped; "
                "give it directly to TurnAnalyzerUserTurnStopStrategy or a subclass"
            )

    def _samples(self, seconds: float) -> int:
        return round(seconds * self.sample_rate)

    def _until_overdue(self) -> float:
        return self._last_frame_at + self._spacing_s + _OVERDUE_S - time.monotonic()

    def _fill(self, seconds: float) -> bytes:
        seconds = max(seconds, 0.0)
        self._heard_until += seconds
        self._filled_s += seconds
        return bytes(2 * self._samples(seconds))

    async def _keep_time(self, strategy: BaseUserTurnStopStrategy) -> None:
        while self._in_silence:
            await asyncio.sleep(max(self._until_overdue(), _TICK_S))
            if self._in_silence and self._until_overdue() <= 0:
                try:
                    await strategy.process_frame(InputAudioRawFrame(b"", self.sample_rate, 1))
                except Exception as error:  # as Pipecat reports one in a real frame, and goes on
                    failure = ErrorFrame(f"Error processing frame: {error}", exception=error)
                    await strategy.push_frame(failure, FrameDirection.UPSTREAM)
