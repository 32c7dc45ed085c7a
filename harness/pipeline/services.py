"""The agent pipeline: Pipecat's aggregators and speculation gate, around a simulated STT, LLM and voice."""

import asyncio
import itertools
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipecat.audio.vad.vad_analyzer import VADAnalyzer
from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    CancelFrame,
    EndFrame,
    Frame,
    InterimTranscriptionFrame,
    InterruptionFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    StartFrame,
    STTMetadataFrame,
    TranscriptionFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.utils.time import time_now_iso8601

from analyzers.compat import blank_llm_settings
from harness.base.events import Event
from harness.pipeline.recorder import EventLog

if TYPE_CHECKING:
    from harness.pipeline.bot import Draws


class Agent:
    """`stages` are the processors before the user aggregator, the aggregator, and those after it."""

    def __init__(
        self, strategies: UserTurnStrategies, vad: VADAnalyzer, slowest_stt: float, log: EventLog
    ) -> None:
        # The prompt for a turn with no words would be an LLM call that no analyzer asked for.
        params = LLMUserAggregatorParams(
            user_turn_strategies=strategies, vad_analyzer=vad, empty_user_turn=None
        )
        user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=params)
        self._stt = SimulatedSTT(slowest_stt, vad.params.stop_secs, user, log)
        self._llm, self._voice = SimulatedLLMService(0, log), SimulatedVoice(0, log)
        self.stages = (self._stt,), user, (self._llm, self._voice, assistant)

    def expect(self, draws: "Draws") -> None:
        self._llm.latency, self._stt.latency, self._voice.latency, self._stt.changes = draws

    async def finish(self) -> None:
        """The frame that ends the pipeline queues behind the reply by itself."""


class SimulatedLLMService(LLMService):
    """Answers each context after `latency`. The reply's frame names its call in `metadata["call"]`."""

    def __init__(self, latency: float, log: EventLog) -> None:
        super().__init__(settings=blank_llm_settings())
        self.latency = latency
        self._log = log
        self._calls = itertools.count(1)
        self._ended = False

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, EndFrame):
            # The aggregator then sends the words of a turn that is still open, which nobody asked to answer.
            self._ended = True
        elif isinstance(frame, LLMContextFrame) and self._ended:
            return
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            await self._answer(frame)
        else:
            await self.push_frame(frame, direction)

    async def _answer(self, question: LLMContextFrame) -> None:
        call = next(self._calls)
        self._log.add(
            {"event": "llm_call", "at": self._log.now(), "call": call, "speculative": question.speculation}
        )
        await self.push_frame(LLMFullResponseStartFrame())
        try:
            await asyncio.sleep(self.latency)
            self._log.add({"event": "reply_ready", "at": self._log.now(), "call": call})
            reply = LLMTextFrame(f"Reply {call}.")
            reply.metadata["call"] = call
            await self.push_frame(reply)
        finally:
            # As Pipecat's services do when interrupted; the gate drops frames until it sees this one.
            await self.push_frame(LLMFullResponseEndFrame())


WORD_S = 0.3
# Announced on top of the latency, so that no stop strategy gives up on a transcript that is on its way.
_PATIENCE_S = 0.5
# An interruption can flush a transcript from its reader's queue, so the wait for it has an end.
_HANDOVER_S = 0.1
# A round latency falls on an audio frame. The transcript goes first, instead of racing that frame's decision.
_HEAD_START_S = 0.0001
# In a bot the VAD runs on a thread, so what a frame decided is done before the VAD's verdict on it arrives.
_VAD_THREAD_S = 1e-6


@dataclass(frozen=True)
class _Segment:
    """A stretch of speech, less the VAD's delay at each edge."""

    start: float
    end: asyncio.Future[float]


class SimulatedSTT(FrameProcessor):
    """Hears a word in every `WORD_S` of the VAD's speech, and reports each one `latency` after it was said.

    A segment's last word comes with its final transcript, so anything started sooner lacks that word.

    Args:
        latency: Seconds from the end of speech to the final transcript.
        vad_stop_secs: The VAD's. The end of speech is unknown for that long, so a shorter latency is instant.
        reader: The processor that the transcripts are for.
        log: Gets a `transcript` event for each final.
    """

    def __init__(self, latency: float, vad_stop_secs: float, reader: FrameProcessor, log: EventLog) -> None:
        super().__init__(enable_direct_mode=True)
        self.latency = self.slowest = latency
        # Whether a further word follows a speculation that had the whole transcript.
        self.changes = False
        self._changed = False
        self._vad_stop_secs = vad_stop_secs
        self._log = log
        self._words = (f"word{number}" for number in itertools.count(1))
        self._unfinished: deque[_Segment] = deque()
        self._in_order = asyncio.Lock()
        self._running: set[asyncio.Task] = set()
        self._final_read = asyncio.Event()
        reader.add_event_handler("on_after_process_frame", self._note_read)
        log.listeners.append(self._change_after_eager)

    @property
    def _lag(self) -> float:
        return max(self.latency - _HEAD_START_S, self._vad_stop_secs)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, VADUserStartedSpeakingFrame):
            await asyncio.sleep(_VAD_THREAD_S)
            segment = _Segment(time.monotonic() - frame.start_secs, asyncio.Future())
            self._unfinished.append(segment)
            self._keep(self.create_task(self._transcribe(segment)))
        elif isinstance(frame, VADUserStoppedSpeakingFrame):
            await self._end_segment(time.monotonic() - frame.stop_secs)
        elif isinstance(frame, EndFrame | CancelFrame):
            for task in list(self._running):
                await self.cancel_task(task)
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame):
            announced = max(self.slowest, self._vad_stop_secs) + _PATIENCE_S
            await self.push_frame(STTMetadataFrame(service_name=self.name, ttfs_p99_latency=announced))

    async def _end_segment(self, at: float) -> None:
        # The VAD also reports a stop when audio stalls, and may report that one again.
        if not self._unfinished or self._unfinished[-1].end.done():
            return
        self._unfinished[-1].end.set_result(at)
        self._changed = False
        if self.latency <= self._vad_stop_secs:
            # This transcript was due before the VAD's stop, a system frame that would overtake it.
            self._final_read.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._final_read.wait(), _HANDOVER_S)

    async def _transcribe(self, segment: _Segment) -> None:
        async with self._in_order:
            words = [next(self._words)]
            while await self._goes_on(segment, past=segment.start + len(words) * WORD_S):
                await self.push_frame(InterimTranscriptionFrame(" ".join(words), "", time_now_iso8601()))
                words.append(next(self._words))
            self._unfinished.popleft()
            await self._push_final(words)

    async def _goes_on(self, segment: _Segment, past: float) -> bool:
        """Whether speech lasted beyond a word's end. Returns when that word, or the final, is due."""
        await asyncio.wait([segment.end], timeout=past + self._lag - time.monotonic())
        heard_up_to = min(past, segment.end.result()) if segment.end.done() else past
        await asyncio.sleep(heard_up_to + self._lag - time.monotonic())
        return not segment.end.done() or segment.end.result() > past

    async def _push_final(self, words: list[str]) -> None:
        self._log.add({"event": "transcript", "at": self._log.now(), "words": len(words)})
        # `finalized` promises that nothing more is to come.
        await self.push_frame(
            TranscriptionFrame(" ".join(words), "", time_now_iso8601(), finalized=not self._unfinished)
        )

    def _change_after_eager(self, event: Event) -> None:
        if event["event"] == "eager" and self.changes and not self._unfinished and not self._changed:
            self._changed = True
            self._keep(self.create_task(self._push_final([next(self._words)])))

    def _note_read(self, _: FrameProcessor, frame: Frame) -> None:
        if isinstance(frame, TranscriptionFrame):
            self._final_read.set()

    def _keep(self, task: asyncio.Task) -> None:
        self._running.add(task)
        task.add_done_callback(self._running.discard)


class SimulatedVoice(FrameProcessor):
    """Starts on any reply `latency` after its text arrives, and speaks until it is interrupted."""

    def __init__(self, latency: float, log: EventLog) -> None:
        super().__init__()
        self.latency = latency
        self._log = log
        self._speaking: int | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMTextFrame):
            await asyncio.sleep(self.latency)
            self._speaking = frame.metadata["call"]
            self._log.add({"event": "reply_heard", "at": self._log.now(), "call": frame.metadata["call"]})
            await self.broadcast_frame(BotStartedSpeakingFrame)
        elif isinstance(frame, InterruptionFrame) and self._speaking is not None:
            self._log.add({"event": "reply_interrupted", "at": self._log.now(), "call": self._speaking})
            self._speaking = None
            await self.broadcast_frame(BotStoppedSpeakingFrame)
        await self.push_frame(frame, direction)
