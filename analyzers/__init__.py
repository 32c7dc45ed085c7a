"""What is measured, and what a bot deploys.

Names load on first use, so that `StreamingEOT` needs only numpy and onnxruntime.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from analyzers.analyzer import StreamingEOTAnalyzer as StreamingEOTAnalyzer
    from analyzers.detector import StreamingEOT as StreamingEOT
    from analyzers.eager import TurnAnalyzerEagerUserTurnStopStrategy as TurnAnalyzerEagerUserTurnStopStrategy
    from analyzers.models import load_model as load_model
    from analyzers.params import StreamingEOTParams as StreamingEOTParams
    from analyzers.published import model_paths as model_paths

_HOMES = {
    "StreamingEOT": "detector",
    "StreamingEOTAnalyzer": "analyzer",
    "StreamingEOTParams": "params",
    "TurnAnalyzerEagerUserTurnStopStrategy": "eager",
    "load_model": "models",
    "model_paths": "published",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'analyzers' has no attribute {name!r}")
    return getattr(import_module(f"analyzers.{_HOMES[name]}"), name)
