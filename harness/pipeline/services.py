"""The agent pipeline: Pipecat's aggregators and speculation gate, around a simulated STT, LLM and voice."""

import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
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
from harness.pipeline.clip import Clip
from harness.pipeline.recorder import EventLog
from harness.plan.analyzers import VadSettings
from harness.plan.grid import AgentSettings, Draws
from scenarios.words import Word, moved

PLACEHOLDER_S = 0.3
# The STT's own endpointing, for words that the VAD missed.
ENDPOINT_S = 0.3
REPLY_S = 5.0
# Announced on top of the latency, so that no stop strategy gives up on a transcript that is on its way.
_PATIENCE_S = 0.5
# A round latency falls on an audio frame. The transcript goes first, instead of racing that frame's decision.
_HEAD_START_S = 0.0001
# In a bot the VAD runs on a thread, so what a frame decided is done before the VAD's verdict on it arrives.
_VAD_THREAD_S = 1e-6
_ROUNDING_S = 1e-7


class Agent:
    """`stages` are the processors before the user aggregator, the aggregator, and those after it."""

    def __init__(
        self,
        params: LLMUserAggregatorParams | None,
        strategies: UserTurnStrategies,
        vad: VADParams,
        settings: AgentSettings,
        log: EventLog,
    ) -> None:
        # Unless the user wants it, the prompt for a turn with no words is an LLM call that nobody asked for.
        params = params or LLMUserAggregatorParams(vad_analyzer=_NoVad(), empty_user_turn=None)
        hearing = params.vad_analyzer or SileroVADAnalyzer()
        for name in VadSettings._fields:
            setattr(hearing.params, name, getattr(vad, name))
        params = replace(params, user_turn_strategies=strategies, vad_analyzer=hearing)
        user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=params)
        self._stt = SimulatedSTT(settings, vad.stop_secs, log)
        self._llm, self._voice = SimulatedLLMService(0, log), SimulatedVoice(0, log)
        self.stages = (self._stt,), user, (self._llm, self._voice, assistant)

    def listen(self, clip: Clip, start: float) -> None:
        self._stt.listen(None if clip.words is None else moved(clip.words, 0, math.inf, start))
        self._voice.done_by = [start + at for at in clip.turn_starts_s]

    def expect(self, draws: Draws) -> None:
        self._llm.latency, self._stt.latency, self._voice.latency, self._stt.changes, self._stt.loses = draws

    async def finish(self) -> None:
        """The frame that ends the pipeline queues behind the reply by itself."""


class _NoVad(VADAnalyzer):
    """For an aggregator behind a VAD. Given none, a newer Pipecat's would start a second Silero."""

    def num_frames_required(self) -> int:
        return 512

    def voice_confidence(self, buffer: bytes) -> float:
        return 0.0

    async def analyze_audio(self, buffer: bytes) -> VADState:
        return VADState.QUIET


class SimulatedSTT(FrameProcessor):
    """Sends each word as an interim transcript `latency` after it was said, and a final after each VAD stop.

    The end of speech is unknown until that stop, so no final is sooner. With no words to `listen` for, it
    makes one up for every `PLACEHOLDER_S` of the VAD's speech.

    Attributes:
        changes: Whether a further word follows a speculation that had the whole transcript.
        loses: Whether finals go missing.
    """

    def __init__(self, settings: AgentSettings, vad_stop_secs: float, log: EventLog) -> None:
        super().__init__(enable_direct_mode=True)
        self.latency, self.changes, self.loses = settings.stt.high, False, False
        self._announced = max(settings.stt.high, vad_stop_secs) + _PATIENCE_S
        self._faults = settings.stt_faults
        self._vad_stop_secs = vad_stop_secs
        self._log = log
        self._invents = True
        # The words before `_sent` were in an interim, and those before `_settled` in a final.
        self._words: list[Word] = []
        self._sent = self._settled = 0
        self._speaking = self._changed = False
        # Where the VAD's speech ended, for each stop whose final is still to come.
        self._stops: deque[float] = deque()
        self._news = asyncio.Event()
        self._task: asyncio.Task | None = None
        log.listeners.append(self._change_after_eager)

    def listen(self, words: Sequence[Word] | None) -> None:
        """`words` are timed by `time.monotonic`."""
        self._invents, self._words = words is None, list(words or ())
        self._news.set()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, VADUserStartedSpeakingFrame):
            await asyncio.sleep(_VAD_THREAD_S)
            self._speaking = True
            self._invent(time.monotonic() - frame.start_secs)
        # The VAD also reports a stop when audio stalls, and may report that one again.
        elif isinstance(frame, VADUserStoppedSpeakingFrame) and self._speaking:
            self._end_speech(time.monotonic() - frame.stop_secs)
        elif self._invents and self._speaking and self._words[-1].end < time.monotonic():
            self._invent(self._words[-1].end)
        elif isinstance(frame, EndFrame | CancelFrame) and self._task:
            await self.cancel_task(self._task)
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame):
            self._task = self.create_task(self._transcribe())
            await self.push_frame(STTMetadataFrame(service_name=self.name, ttfs_p99_latency=self._announced))

    def _invent(self, start: float) -> None:
        if self._invents:
            self._words.append(Word(f"word{len(self._words) + 1}", start, start + PLACEHOLDER_S))
        self._news.set()

    def _end_speech(self, at: float) -> None:
        if self._invents:
            while len(self._words) > self._sent + 1 and self._words[-1].start >= at:
                self._words.pop()
            self._words[-1] = replace(self._words[-1], start=min(self._words[-1].start, at), end=at)
        self._speaking = self._changed = False
        self._stops.append(at)
        self._news.set()

    async def _transcribe(self) -> None:
        while True:
            final_due, upto = self._next_final()
            # A made-up word may turn out not to have been said, until the VAD could have stopped.
            lag = max(self.latency, self._vad_stop_secs * self._invents) - _HEAD_START_S * (not self._invents)
            interim_due = self._words[self._sent].end + lag if self._sent < upto else math.inf
            due = min(final_due, interim_due)
            if due > time.monotonic() + _ROUNDING_S:
                self._news.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(None if due == math.inf else due):
                        await self._news.wait()
            elif final_due <= interim_due + _ROUNDING_S:
                await self._send_final(upto)
            else:
                self._sent += 1
                if not self._faults.no_interims:
                    await self.push_frame(InterimTranscriptionFrame(self._text(), "", time_now_iso8601()))

    def _next_final(self) -> tuple[float, int]:
        """When it is due, and how many of the call's words are settled by then."""
        words, upto = self._words, self._sent
        lag = max(self.latency - _HEAD_START_S, self._vad_stop_secs) + self._faults.late_s
        if self._stops:
            while upto < len(words) and words[upto].middle < self._stops[0] + self._vad_stop_secs / 2:
                upto += 1
            return self._stops[0] + lag, upto
        if not self._speaking and upto > self._settled:
            end = words[upto - 1].end
            if upto == len(words) or words[upto].start >= end + ENDPOINT_S:
                return end + max(lag, ENDPOINT_S + self._faults.late_s), upto
        return math.inf, len(words)

    async def _send_final(self, upto: int) -> None:
        if self._stops:
            self._stops.popleft()
        self._sent = upto
        text, self._settled = self._text(), upto
        if text and not self.loses:
            at = self._log.now()
            self._log.add({"event": "transcript", "at": at, "words": len(text.split()), "text": text})
            # `finalized` promises that nothing more is to come.
            whole = not (self._speaking or self._stops or self._faults.unfinalised)
            await self.push_frame(TranscriptionFrame(text, "", time_now_iso8601(), finalized=whole))

    def _text(self) -> str:
        return " ".join(word.word for word in self._words[self._settled : self._sent])

    def _change_after_eager(self, event: Event) -> None:
        is_whole = self._sent and not self._speaking and not self._stops
        if event["event"] == "eager" and self.changes and is_whole and not self._changed:
            self._changed = True
            # The last word again, as a final that is already due.
            self._words.insert(self._sent, self._words[self._sent - 1])
            self._sent += 1
            self._stops.append(-math.inf)
            self._news.set()


class SimulatedLLMService(LLMService):
    """Answers each context after `latency`. The reply's frame names its call in `metadata["call"]`."""

    def __init__(self, latency: float, log: EventLog) -> None:
        super().__init__(settings=blank_llm_settings())
        self.latency = latency
        self._log = log
        self._calls = itertools.count(1)
        self._ended = False

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        # After the end the aggregator sends the words of a turn that is still open, which nobody asked for.
        self._ended |= isinstance(frame, EndFrame)
        if not isinstance(frame, LLMContextFrame):
            await self.push_frame(frame, direction)
        elif not self._ended:
            await self._answer(frame)

    async def _answer(self, question: LLMContextFrame) -> None:
        log, call, early = self._log, next(self._calls), question.speculation
        last = question.context.messages[-1:]
        text = "".join(str(message.get("content")) for message in last if isinstance(message, dict))
        log.add({"event": "llm_call", "at": log.now(), "call": call, "speculative": early, "text": text})
        await self.push_frame(LLMFullResponseStartFrame())
        try:
            await asyncio.sleep(self.latency)
            log.add({"event": "reply_ready", "at": log.now(), "call": call})
            reply = LLMTextFrame(f"Reply {call}.")
            reply.metadata["call"] = call
            await self.push_frame(reply)
        finally:
            # As Pipecat's services do when interrupted; the gate drops frames until it sees this one.
            await self.push_frame(LLMFullResponseEndFrame())


class SimulatedVoice(FrameProcessor):
    """Starts on a reply `latency` after its text arrives, and speaks for `REPLY_S` unless it is interrupted.

    A caller lets a reply finish before starting a new turn, so it is over by the next time in `done_by`.
    """

    def __init__(self, latency: float, log: EventLog) -> None:
        super().__init__()
        self.latency = latency
        self.done_by: Sequence[float] = ()
        self._log = log
        self._speaking: tuple[int, asyncio.Task] | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMTextFrame):
            await asyncio.sleep(self.latency)
            await self._fall_silent()
            call = frame.metadata["call"]
            self._log.add({"event": "reply_heard", "at": self._log.now(), "call": call})
            self._speaking = call, self.create_task(self._finish(call))
            await self.broadcast_frame(BotStartedSpeakingFrame)
        elif isinstance(frame, InterruptionFrame) and self._speaking:
            self._log.add({"event": "reply_interrupted", "at": self._log.now(), "call": self._speaking[0]})
            await self._fall_silent()
            await self.broadcast_frame(BotStoppedSpeakingFrame)
        elif isinstance(frame, EndFrame | CancelFrame):
            await self._fall_silent()
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame):
            # The greeting is over. Some bots mute the user until then.
            await self.broadcast_frame(BotStartedSpeakingFrame)
            await self.broadcast_frame(BotStoppedSpeakingFrame)

    async def _finish(self, call: int) -> None:
        now = time.monotonic()
        await asyncio.sleep(min([REPLY_S, *(at - now for at in self.done_by if at > now)]))
        self._speaking = None
        self._log.add({"event": "reply_end", "at": self._log.now(), "call": call})
        await self.broadcast_frame(BotStoppedSpeakingFrame)

    async def _fall_silent(self) -> None:
        if self._speaking:
            (_, finishing), self._speaking = self._speaking, None
            await self.cancel_task(finishing)
