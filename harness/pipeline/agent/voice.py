"""A simulated voice, standing in for the TTS and the output transport."""

import asyncio

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    Frame,
    InterruptionFrame,
    LLMTextFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from harness.pipeline.log import EventLog


class SimulatedVoice(FrameProcessor):
    """Starts on any reply `latency` after its text arrives, and speaks until it is interrupted."""

    def __init__(self, latency: float, log: EventLog) -> None:
        super().__init__()
        self._latency = latency
        self._log = log
        self._speaking: int | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMTextFrame):
            await asyncio.sleep(self._latency)
            self._speaking = frame.metadata["call"]
            self._log.add("reply_heard", call=self._speaking)
            await self.broadcast_frame(BotStartedSpeakingFrame)
        elif isinstance(frame, InterruptionFrame) and self._speaking is not None:
            self._log.add("reply_interrupted", call=self._speaking)
            self._speaking = None
            await self.broadcast_frame(BotStoppedSpeakingFrame)
        await self.push_frame(frame, direction)
