"""Reuse of ONNX sessions and encoder outputs between replays, without touching Pipecat's classes."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime

from harness.pipeline.fast_clock import FastLoop

_ENCODER_INPUT = ("input_features", [80, 800])
_RealSession = onnxruntime.InferenceSession
_sessions: dict[tuple[object, ...], Any] = {}
_outputs: dict[tuple[object, ...], tuple[list[np.ndarray], float]] = {}


def only_the_vad(path: str) -> bool:
    """For measuring cost, where analyzers must load their models as they would in a bot."""
    return path.endswith("silero_vad.onnx")


@contextmanager
def reusing_sessions(only: Callable[[str], bool] = lambda path: True) -> Iterator[None]:
    """Within this, opening a file again gives the same session. Remembered outputs are dropped at its end."""

    def open_session(path: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(path, str | os.PathLike) or not only(str(path)):
            return _RealSession(path, *args, **kwargs)
        key = (str(path), os.stat(path).st_mtime_ns)  # noqa: PTH116
        if key not in _sessions:
            session = _RealSession(path, *args, **kwargs)
            is_encoder = [(each.name, each.shape[1:]) for each in session.get_inputs()] == [_ENCODER_INPUT]
            _sessions[key] = _RememberingEncoder(session) if is_encoder else session
        return _sessions[key]

    try:
        with patch.object(onnxruntime, "InferenceSession", open_session):
            yield
    finally:
        _outputs.clear()


class _RememberingEncoder:
    """On the fast clock, answers a repeated window from memory and charges what it first took."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self._session = session
        # A first pass is slow, and would be charged to whichever silence a worker began with.
        session.run(None, {"input_features": np.zeros((1, 80, 800), np.float32)})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, names: list[str] | None, inputs: dict[str, np.ndarray], *args: Any) -> list[np.ndarray]:
        loop = asyncio._get_running_loop()
        if not isinstance(loop, FastLoop):
            return self._session.run(names, inputs, *args)
        key = (self, *(names or ()), inputs["input_features"].tobytes())
        if key in _outputs:
            loop.charge(_outputs[key][1])
        else:
            began = loop.cpu_time()
            _outputs[key] = self._session.run(names, inputs, *args), loop.cpu_time() - began
        return _outputs[key][0]
