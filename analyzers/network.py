"""An encoder and its heads, in ONNX sessions that every call in the process shares."""

import weakref
from collections import deque
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from analyzers.errors import AnalyzerError
from analyzers.features import RECENT_COLUMNS, Floats, LogMelStream, Snapshot, mel20

# One MatMulInteger node.
OVERFLOW_PROBE = Path(__file__).parent / "data" / "int8_product.onnx"
POOLED_SIZE = 384
ENCODER_INPUTS = ["input_features"]
HEADS_INPUTS = ["pooled", "mel20", "tau_feat"]


@dataclass(frozen=True, slots=True)
class Reading:
    """The network's answer for one window. Without heads, all three probabilities are the classifier's."""

    pooled: Floats
    p_base: float
    p_end: float
    p_eager: float


class Network:
    """Stateless, so any number of calls and threads can use one."""

    def __init__(self, encoder_onnx: Path, heads_onnx: Path | None, threads: int = 1) -> None:
        self._encoder = open_session(encoder_onnx, threads, ENCODER_INPUTS, outputs=2, kind="pooled encoder")
        self._heads = heads_onnx and open_session(heads_onnx, 1, HEADS_INPUTS, outputs=1, kind="heads model")
        # The first pass allocates; better here than in a caller's first silence.
        self.read(LogMelStream().snapshot(0.0, False))

    def read(self, snapshot: Snapshot) -> Reading:
        log_mel = snapshot.log_mel()
        p_base, pooled = self.encode(log_mel)
        return self._with_heads(Reading(pooled, p_base, p_base, p_base), log_mel, snapshot)

    def reread(self, earlier: Reading, snapshot: Snapshot) -> Reading:
        """Run only the heads, on the newest second of audio and an earlier encoder vector."""
        return self._with_heads(earlier, snapshot.log_mel(RECENT_COLUMNS), snapshot)

    def encode(self, log_mel: Floats) -> tuple[float, Floats]:
        """The frozen classifier's probability and the pooled vector."""
        # One window at a time: dynamic quantisation would let a batch's windows change each other's scores.
        probability, pooled, *_ = self._encoder.run(None, {"input_features": log_mel[None]})
        return float(probability.item()), pooled[0]

    def heads(self, pooled: Floats, recent: Floats, tau_feat: Floats) -> tuple[float, float]:
        """p_end and p_eager. `recent` is `mel20` of the window."""
        assert self._heads, "this network has no heads"
        inputs = dict(zip(HEADS_INPUTS, (pooled[None], recent[None], tau_feat[None]), strict=True))
        p_end, p_eager = self._heads.run(None, inputs)[0][0].tolist()
        return p_end, p_eager

    def _with_heads(self, reading: Reading, log_mel: Floats, snapshot: Snapshot) -> Reading:
        if self._heads:
            p_end, p_eager = self.heads(reading.pooled, mel20(log_mel), snapshot.tau_feat())
            reading = replace(reading, p_end=p_end, p_eager=p_eager)
        if np.isnan(reading.p_end):
            raise FloatingPointError("the model scored NaN; check the audio and the model files")
        return reading


_in_use: weakref.WeakValueDictionary[tuple[object, ...], Network] = weakref.WeakValueDictionary()
# Keeps the last few loaded between calls, without holding every model that was ever opened.
_latest: deque[Network] = deque(maxlen=4)


def shared_network(encoder_onnx: str | Path, heads_onnx: str | Path | None, threads: int = 1) -> Network:
    """The process's one copy of these files, loaded again only if they change."""
    encoder, heads = Path(encoder_onnx), Path(heads_onnx) if heads_onnx else None
    key = (threads, *((path.resolve(), path.stat().st_mtime_ns) for path in (encoder, heads) if path))
    network = _in_use.get(key) or Network(encoder, heads, threads)
    _in_use[key] = network
    if network not in _latest:
        _latest.append(network)
    return network


@cache
def int8_overflows() -> bool:
    """Whether int8 products saturate here, as on x86 without VNNI, where that moves a score by up to 0.4."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    probe = onnxruntime.InferenceSession(OVERFLOW_PROBE.read_bytes(), options, ["CPUExecutionProvider"])
    [product] = probe.run(None, {"a": np.full((8, 64), 255, np.uint8), "b": np.full((64, 16), 127, np.int8)})
    return bool((product != 64 * 255 * 127).any())


def open_clip_model(path: Path) -> onnxruntime.InferenceSession:
    """A file with the interface of Pipecat's own model. Any other is refused."""
    return open_session(path, 1, ENCODER_INPUTS, outputs=1, kind="Smart Turn model")


def open_session(
    path: Path, threads: int, inputs: list[str], outputs: int, kind: str
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The guard costs half as much time again, even on a CPU that doesn't need it.
    options.add_session_config_entry("session.x64quantprecision", str(int(int8_overflows())))
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise AnalyzerError(f"{path} is not a readable ONNX model; check the path and the file") from error
    if {each.name for each in session.get_inputs()} != set(inputs) or len(session.get_outputs()) < outputs:
        raise AnalyzerError(
            f"{path} is not a {kind}: one takes {', '.join(inputs)} and has {outputs} output(s)"
        )
    return session
