"""A simulated LLM service. Holding, releasing and dropping its replies is left to Pipecat's base class."""

import asyncio
import itertools
from dataclasses import fields

from pipecat.frames.frames import (
    EndFrame,
    Frame,
    InterruptionFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings

from harness.pipeline.log import EventLog


class SimulatedLLMService(LLMService):
    """Answers each context after `latency`. The reply's frame names its call in `metadata["call"]`."""

    def __init__(self, latency: float, log: EventLog) -> None:
        # Pipecat wants None for every setting that a service lacks.
        lacking = dict.fromkeys(field.name for field in fields(LLMSettings) if field.name != "extra")
        super().__init__(settings=LLMSettings(**lacking))  # type: ignore[arg-type]
        self._latency = latency
        self._log = log
        self._calls = itertools.count(1)
        self._last_interruption = -1
        self._ended = False

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, InterruptionFrame):
            self._last_interruption = frame.id
        elif isinstance(frame, EndFrame):
            # The aggregator then sends the words of a turn that is still open, which nobody asked to answer.
            self._ended = True
        elif isinstance(frame, LLMContextFrame) and (self._ended or self.was_overtaken(frame)):
            return
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            await self._answer(frame)
        else:
            await self.push_frame(frame, direction)

    def was_overtaken(self, context: LLMContextFrame) -> bool:
        """Whether the interruption that should have cancelled it came first. Frame ids only grow.

        On the fast clock a commit and the VAD's start can share one step of the loop, and system frames jump
        the queue. In real time, the VAD's own thread keeps the two apart.
        """
        return context.id < self._last_interruption

    async def _answer(self, question: LLMContextFrame) -> None:
        call = next(self._calls)
        self._log.add("llm_call", call=call, speculative=question.speculation)
        await self.push_frame(LLMFullResponseStartFrame())
        try:
            await asyncio.sleep(self._latency)
            self._log.add("reply_ready", call=call)
            reply = LLMTextFrame(f"Reply {call}.")
            reply.metadata["call"] = call
            await self.push_frame(reply)
        finally:
            # As Pipecat's services do when interrupted; the gate drops frames until it sees this one.
            await self.push_frame(LLMFullResponseEndFrame())
