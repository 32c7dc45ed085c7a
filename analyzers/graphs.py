"""Rewrites of the Smart Turn encoder's ONNX graph."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.utils import Extractor

from analyzers.features import COLUMNS
from analyzers.network import POOLED_SIZE

POOLED = "sum_1"
_FIRST_KEPT = "recent/first"
_CONTRIB = "com.microsoft"
_INT8_PRODUCT = "DynamicQuantizeMatMul"


def expose_pooled(model: onnx.ModelProto) -> onnx.ModelProto:
    """Add the attention-pooled vector as a second output. Nothing that is computed changes."""
    model.graph.output.append(
        helper.make_tensor_value_info(POOLED, onnx.TensorProto.FLOAT, ["batch", POOLED_SIZE])
    )
    return model


def keep_last_columns(model: onnx.ModelProto, columns: int) -> onnx.ModelProto:
    """Encode only the end of the window, at the positions that it has in the whole. The input is the same."""
    graph, whole, kept = model.graph, COLUMNS // 2, columns // 2  # the second convolution halves the length
    for tensor in graph.initializer:
        value = numpy_helper.to_array(tensor)
        if value.shape[-2:] == (whole, POOLED_SIZE):
            tensor.CopyFrom(numpy_helper.from_array(value[..., -kept:, :], tensor.name))
        elif value.dtype == np.int64 and whole in value:
            tensor.CopyFrom(numpy_helper.from_array(np.where(value == whole, kept, value), tensor.name))
    features, constants = graph.input[0].name, _Constants(model)
    for node in graph.node:
        node.input[:] = ["recent" if name == features else name for name in node.input]
    bounds = {_FIRST_KEPT: -columns, "recent/end": COLUMNS, "recent/axis": 2}
    names = [constants.add(name, np.array([value], np.int64)) for name, value in bounds.items()]
    graph.node.insert(0, helper.make_node("Slice", [features, *names], ["recent"]))
    graph.ClearField("value_info")
    return model


def classifier_of(encoder: onnx.ModelProto) -> onnx.ModelProto:
    """The part from the pooled vector to the probability."""
    probability, pooled = (output.name for output in encoder.graph.output[:2])
    return Extractor(encoder).extract_model([pooled], [probability])


def dequantise(model: onnx.ModelProto) -> onnx.ModelProto:
    """Turn a statically quantised graph into a float one with the same weights."""
    constants = _Constants(model)
    unquantised: dict[str, str] = {}

    def rewrite(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        node.input[:] = [unquantised.get(name, name) for name in node.input]
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            return [node]
        if node.input[0] in constants:
            levels, scale, zero = (constants[name] for name in node.input)
            shape = [1] * levels.ndim
            if scale.size > 1:
                shape[_attributes(node).get("axis", 1)] = -1
            weights = (levels.astype(np.float64) - zero.reshape(shape)) * scale.reshape(shape)
            constants.add(node.output[0], weights.astype(np.float32))
        else:
            unquantised[node.output[0]] = node.input[0]
        return []

    return _rewritten(model, rewrite)


def quantise_dynamically(model: onnx.ModelProto) -> onnx.ModelProto:
    """Run the encoder's weight products in int8, scaling activations as they come, and fuse its GELUs.

    Attention and the classifier stay in float: quantising them costs accuracy and saves little time.
    """
    constants = _Constants(model)
    columns = -constants[_FIRST_KEPT].item() if _FIRST_KEPT in constants else COLUMNS
    makers = {output: node for node in model.graph.node for output in node.output}

    def int8_product(source: str, weights: np.ndarray, output: str) -> onnx.NodeProto:
        scale = np.maximum(np.abs(weights).max(axis=0), 1e-12) / np.float32(127)
        levels = constants.add(f"{output}/levels", np.round(weights / scale).astype(np.int8))
        inputs = [source, levels, constants.add(f"{output}/scale", scale)]
        return helper.make_node(_INT8_PRODUCT, inputs, [output], domain=_CONTRIB)

    def convolution_as_product(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        # Both of Whisper's convolutions span 3 columns, padded by one at each end.
        weights, out = constants[node.input[1]], node.output[0]
        taps = np.arange(0, columns, _attributes(node)["strides"][0])[:, None] + np.arange(3)
        pads = constants.add(f"{out}/pads", np.array([0, 1, 0, 0, 1, 0], np.int64))
        shape = constants.add(f"{out}/shape", np.array([0, 0, -1], np.int64))
        taps_name = constants.add(f"{out}/taps", taps.astype(np.int64))
        return [
            helper.make_node("Transpose", [node.input[0]], [f"{out}/by_time"], perm=[0, 2, 1]),
            helper.make_node("Pad", [f"{out}/by_time", pads], [f"{out}/padded"]),
            helper.make_node("Gather", [f"{out}/padded", taps_name], [f"{out}/spans"], axis=1),
            helper.make_node("Reshape", [f"{out}/spans", shape], [f"{out}/rows"]),
            int8_product(
                f"{out}/rows", weights.transpose(2, 1, 0).reshape(-1, len(weights)), f"{out}/product"
            ),
            helper.make_node("Add", [f"{out}/product", node.input[2]], [f"{out}/biased"]),
            helper.make_node("Transpose", [f"{out}/biased"], [out], perm=[0, 2, 1]),
        ]

    def is_gelu(node: onnx.NodeProto) -> bool:
        """x * (0.5 * (erf(x / sqrt 2) + 1)), an order that onnxruntime does not fuse by itself."""
        name = node.output[0]
        for op_type, operand in (("Mul", 1), ("Mul", 1), ("Add", 0), ("Erf", 0), ("Div", 0)):
            if name not in makers or makers[name].op_type != op_type:
                return False
            name = makers[name].input[operand]
        return name == node.input[0]

    def rewrite(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if is_gelu(node):
            return [helper.make_node("Gelu", node.input[:1], node.output, domain=_CONTRIB)]
        if node.op_type == "Conv" and constants[node.input[1]].shape[1:] == (POOLED_SIZE, 3):
            return convolution_as_product(node)
        if node.op_type == "MatMul" and node.input[1] in constants:
            weights = constants[node.input[1]]
            if min(weights.shape) >= POOLED_SIZE:
                return [int8_product(node.input[0], weights, node.output[0])]
        return [node]

    if all(entry.domain != _CONTRIB for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
    return _fuse_biases(_rewritten(model, rewrite))


def _fuse_biases(model: onnx.ModelProto) -> onnx.ModelProto:
    """Let each int8 product add its own bias, which saves a pass over its output."""
    constants = _Constants(model)
    products = {node.output[0]: node for node in model.graph.node if node.op_type == _INT8_PRODUCT}

    def rewrite(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if node.op_type == "Add" and node.input[0] in products and node.input[1] in constants:
            inputs = [*products[node.input[0]].input, "", node.input[1]]
            if constants[node.input[1]].ndim == 1:
                return [helper.make_node(_INT8_PRODUCT, inputs, node.output, domain=_CONTRIB)]
        return [node]

    return _rewritten(model, rewrite)


def unsign_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store dynamic int8 weights as uint8. The results are the same, and can't overflow on any CPU.

    For a file that other programs open, without the session setting that guards ours.
    """
    constants = _Constants(model)

    def rewrite(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if node.op_type == _INT8_PRODUCT:
            name, signed = node.input[1], constants[node.input[1]]
            node.input[1] = constants.add(
                f"{name}/unsigned", (signed.astype(np.int16) + 128).astype(np.uint8)
            )
            zero = constants.add(f"{name}/zero", np.full(signed.shape[1], 128, np.uint8))
            node.input[:] = [*node.input[:3], zero, *node.input[4:]]
        return [node]

    return _rewritten(model, rewrite)


class _Constants:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph = model.graph
        self._tensors = {tensor.name: tensor for tensor in model.graph.initializer}

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._tensors[name])

    def add(self, name: str, value: np.ndarray) -> str:
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _rewritten(
    model: onnx.ModelProto, rewrite: Callable[[onnx.NodeProto], Iterable[onnx.NodeProto]]
) -> onnx.ModelProto:
    """Replace each node, then drop the nodes and weights that no output needs any more."""
    graph = model.graph
    nodes = [new for node in graph.node for new in rewrite(node)]
    needed = {output.name for output in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input)
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    graph = helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, weights)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
