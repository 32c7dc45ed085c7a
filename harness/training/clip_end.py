"""An encoder, its heads and a calibration as one graph with the interface of Pipecat's own model."""

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, version_converter

from analyzers.features import COLUMNS, MELS, RECENT_COLUMNS
from harness.training.calibration import CLIP, Platt

_FEATURES, _OUTPUT = "input_features", "probability"
_MEL_STEPS = 20


def clip_end_graph(encoder: onnx.ModelProto, heads: onnx.ModelProto, platt: Platt) -> onnx.ModelProto:
    """`input_features` (B, 80, 800) to `probability` (B, 1)."""
    opset = next(entry.version for entry in encoder.opset_import if not entry.domain)
    prefixed = compose.add_prefix(version_converter.convert_version(heads, opset), "heads/").graph
    pooled, probs = encoder.graph.output[1].name, prefixed.output[0].name

    integers = {
        "first": [0],
        "time_axis": [2],
        "recent_start": [COLUMNS - RECENT_COLUMNS],
        "recent_end": [COLUMNS],
        "tau_width": [3],
    }
    floats = {"low": CLIP, "high": 1 - CLIP, "one": 1, "slope": platt.slope, "intercept": platt.intercept}
    constants = [
        numpy_helper.from_array(np.array(value, dtype), f"clip/{name}")
        for values, dtype in ((integers, np.int64), (floats, np.float32))
        for name, value in values.items()
    ]

    def node(op_type: str, inputs: str, output: str, **attributes: object) -> onnx.NodeProto:
        """Names of this function's own are written with a leading dot."""
        *sources, target = (f"clip/{n[1:]}" if n.startswith(".") else n for n in (*inputs.split(), output))
        return helper.make_node(op_type, sources, [target], **attributes)  # type: ignore[arg-type]

    step = RECENT_COLUMNS // _MEL_STEPS
    into_heads = [
        helper.make_node("Identity", [pooled], ["heads/pooled"]),
        node("Slice", f"{_FEATURES} .recent_start .recent_end .time_axis", ".recent"),
        node("AveragePool", ".recent", ".steps", kernel_shape=[step], strides=[step]),
        node("Transpose", ".steps", "heads/mel20", perm=[0, 2, 1]),
        node("Shape", _FEATURES, ".batch", end=1),
        node("Concat", ".batch .tau_width", ".tau_shape", axis=0),
        node("ConstantOfShape", ".tau_shape", "heads/tau_feat"),
    ]
    calibration = [
        helper.make_node("Gather", [probs, "clip/first"], ["clip/p_end"], axis=1),
        node("Clip", ".p_end .low .high", ".p"),
        node("Sub", ".one .p", ".not_p"),
        node("Div", ".p .not_p", ".odds"),
        node("Log", ".odds", ".log_odds"),
        node("Mul", ".log_odds .slope", ".scaled"),
        node("Add", ".scaled .intercept", ".calibrated"),
        node("Sigmoid", ".calibrated", _OUTPUT),
    ]
    graph = helper.make_graph(
        [*encoder.graph.node, *into_heads, *prefixed.node, *calibration],
        "clip_end",
        [helper.make_tensor_value_info(_FEATURES, onnx.TensorProto.FLOAT, ["batch", MELS, COLUMNS])],
        [helper.make_tensor_value_info(_OUTPUT, onnx.TensorProto.FLOAT, ["batch", 1])],
        [*encoder.graph.initializer, *prefixed.initializer, *constants],
    )
    return helper.make_model(graph, opset_imports=encoder.opset_import, ir_version=encoder.ir_version)
