"""A model in this process that answers as the server does."""

import asyncio
from pathlib import Path

from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

from analyzers.features import Floats
from analyzers.server.wire import Answer
from analyzers.stream import shared_workers


class ClipModel(LocalSmartTurnAnalyzerV3):
    """Scores a clip through Pipecat's own resampling, front padding and features.

    The int8 model reacts to tiny changes of input, so only the same code gives the same probability.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        super().__init__(smart_turn_model_path=str(path) if path else None)

    def score(self, audio: Floats, sample_rate: int) -> Answer:
        self.set_sample_rate(sample_rate)
        probability = self._predict_endpoint(audio)["probability"]
        if not 0 <= probability <= 1:
            raise FloatingPointError(f"the model gave {probability:g}, which is not a probability")
        return Answer.of(probability)

    async def ask(self, audio: Floats, sample_rate: int) -> Answer:
        return await asyncio.wrap_future(shared_workers().submit(self.score, audio, sample_rate))
