"""A turn configuration: Pipecat's speech timeout, held back for longer while a number is being read out."""

import asyncio
import re

from pipecat.frames.frames import TranscriptionFrame, VADUserStartedSpeakingFrame
from pipecat.turns.user_stop import BaseUserTurnStopStrategy, SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

ENDS_IN_DIGIT = re.compile(r"(\d|\b(zero|oh|one|two|three|four|five|six|seven|eight|nine))\W*$", re.I)


class AfterDigits(BaseUserTurnStopStrategy):
    """Agrees to end the turn at a final transcript, or `seconds` later if that ends in a digit."""

    def __init__(self, seconds):
        super().__init__()
        self._seconds = seconds
        self._waiting = None

    async def process_frame(self, frame):
        if isinstance(frame, VADUserStartedSpeakingFrame | TranscriptionFrame):
            await self.cleanup()
        if isinstance(frame, TranscriptionFrame):
            self._waiting = self.create_task(
                self._agree(self._seconds if ENDS_IN_DIGIT.search(frame.text) else 0)
            )

    async def cleanup(self):
        if self._waiting:
            await self.cancel_task(self._waiting)
        self._waiting = None

    async def _agree(self, seconds):
        await asyncio.sleep(seconds)
        await self.report_user_turn_stopped()


def create():
    # A turn ends once all its stop strategies agree.
    return UserTurnStrategies(
        stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.6), AfterDigits(1.4)]
    )
