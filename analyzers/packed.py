"""An end-of-turn detector for Pipecat, made by `replay pack`. Give each call its own `stop_strategy()`.

Attributes:
    VAD_PARAMS: The VAD settings that its rule was fitted or measured with.
    ABOUT: Its fingerprint, and its figures on held-out calls.
"""

# This file becomes the package's `__init__.py`, and runs only there.

import json
import os
from pathlib import Path
from typing import Any

# onnxruntime otherwise writes a device id and reports to its maker. It reads this once, when it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from pipecat.audio.vad.vad_analyzer import VADParams

from analyzers.analyzer import StreamingEOTAnalyzer
from analyzers.eager import TurnAnalyzerEagerUserTurnStopStrategy
from analyzers.files import text_of
from analyzers.params import StreamingEOTParams

# Where the bot loaded onnxruntime first, this much can still be switched off.
onnxruntime.disable_telemetry_events()

_HERE = Path(__file__).parent
_PARAMS = StreamingEOTParams(model=str(_HERE / "model"), **json.loads(text_of(_HERE / "params.json")))
assert _PARAMS.rule and _PARAMS.rule.vad

VAD_PARAMS = VADParams(**_PARAMS.rule.vad.model_dump())
PACKED_BY = "turn-replay"
ABOUT = json.loads(text_of(_HERE / "about.json"))


def stop_strategy(**settings: Any) -> TurnAnalyzerEagerUserTurnStopStrategy:
    """A stop strategy for one call. `settings` are its other arguments, such as `wait_for_transcript`."""
    return TurnAnalyzerEagerUserTurnStopStrategy(
        turn_analyzer=StreamingEOTAnalyzer(params=_PARAMS), **settings
    )


# Loads the model now, so that the first call doesn't stall the bot's event loop.
stop_strategy()
