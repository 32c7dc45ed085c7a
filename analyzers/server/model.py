"""A model in this process that scores a whole clip, as the server does."""

import asyncio
import copy
from pathlib import Path

import numpy as np

from analyzers.encoders import pipecat_model_path
from analyzers.errors import AnalyzerError
from analyzers.features import Floats
from analyzers.network import open_clip_model
from analyzers.published import clip_end_path, stock_fp32_path
from analyzers.server.wire import Answer


class ClipModel:
    """Plays a clip to Pipecat's own analyzer, as one turn.

    The int8 model reacts to tiny changes of input, so only the same code gives the same probability.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        # Here, so that finding a model's file doesn't wait for Pipecat.
        from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

        self._loaded = LocalSmartTurnAnalyzerV3(smart_turn_model_path=str(path) if path else None)

    def score(self, audio: Floats, sample_rate: int) -> Answer:
        """For a thread with no event loop."""
        return asyncio.run(self.ask(audio, sample_rate))

    async def ask(self, audio: Floats, sample_rate: int) -> Answer:
        analyzer = copy.copy(self._loaded)  # shares the model, and after `clear` nothing else
        analyzer.clear()
        analyzer.set_sample_rate(sample_rate)
        analyzer.append_audio(np.rint(audio * 32768).clip(-32768, 32767).astype(np.int16).tobytes(), True)
        try:
            _, metrics = await analyzer.analyze_end_of_turn()
        finally:
            await analyzer.cleanup()
        probability = getattr(metrics, "probability", np.nan)
        if not 0 <= probability <= 1:
            raise FloatingPointError(f"the model gave {probability:g}, which is not a probability")
        return Answer.of(probability)


def find_clip_model(name: str) -> Path:
    """stock, stock-fp32, clip-end or an .onnx file. The second and third are downloaded on first use."""
    word = name.lower()
    if word == "stock":
        return pipecat_model_path()
    if word in ("stock-fp32", "clip-end"):
        return stock_fp32_path() if word == "stock-fp32" else clip_end_path()
    if not word.endswith(".onnx"):
        raise AnalyzerError(f"no clip model {name!r}; choose stock, stock-fp32, clip-end or an .onnx file")
    path = Path(name).expanduser().absolute()
    open_clip_model(path)
    return path
