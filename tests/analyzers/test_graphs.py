from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from analyzers import load_model
from analyzers.encoders import pipecat_model_path
from analyzers.features import LogMelStream
from analyzers.graphs import dequantise, keep_last_columns, quantise_dynamically
from analyzers.network import ENCODER_INPUTS, Network, open_session
from analyzers.stream import pcm_to_floats
from scenarios.sets import load_bundled_set
from scenarios.window import read_window


@pytest.fixture(scope="module")
def windows():
    """Features of synthetic speech, 0.2 s into turn ends and pauses."""

    def features(silence):
        window, stream = read_window(silence), LogMelStream()
        stream.append(pcm_to_floats(window.samples[: window.offset + 3200]))
        return stream.snapshot(0.2, False).log_mel()

    return [features(silence) for silence in load_bundled_set("bundled-dev").limited(6).silences]


@pytest.fixture(scope="module")
def encoded(windows):
    """The probabilities and pooled vectors of those windows, at a given precision."""

    @cache
    def at(precision, columns=None):
        network = Network(replace(load_model("frozen", precision).encoder, columns=columns).build(), None)
        return [np.array(outputs) for outputs in zip(*map(network.encode, windows), strict=True)]

    return at


def test_exposing_the_pooled_vector_leaves_pipecats_probability_unchanged(windows, encoded):
    original = open_session(pipecat_model_path(), 1, ENCODER_INPUTS, outputs=1, kind="model")
    expected = [original.run(None, {"input_features": window[None]})[0].item() for window in windows]
    probabilities, pooled = encoded(None)
    assert probabilities.tolist() == expected
    assert len(set(expected)) > 1
    assert pooled.shape == (len(windows), 384)


def test_but_for_rounding_its_activations_the_int8_rewrite_is_the_fp32_encoder(windows, encoded, tmp_path):
    model = onnx.load(load_model("frozen", "int8").paths[0])
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [at for at, node in enumerate(model.graph.node) if node.op_type == "DynamicQuantizeMatMul"]
    assert products
    for at in reversed(products):
        node = model.graph.node[at]
        levels, scale = (tensors[name] for name in node.input[1:3])
        weights = numpy_helper.to_array(levels) * numpy_helper.to_array(scale)
        levels.CopyFrom(numpy_helper.from_array(weights, levels.name))
        bias, [output] = node.input[4:], node.output
        node.CopyFrom(helper.make_node("MatMul", node.input[:2], [f"{output}/bare"]))
        model.graph.node.insert(at + 1, helper.make_node("Sum", [f"{output}/bare", *bias], [output]))
    onnx.save(model, tmp_path / "unrounded.onnx")

    probability, pooled = Network(tmp_path / "unrounded.onnx", None).encode(windows[0])
    exact_probabilities, exact_pooled = encoded("fp32")
    assert probability == pytest.approx(exact_probabilities[0], abs=1e-4)
    assert pooled == pytest.approx(exact_pooled[0], abs=1e-3)


def distances(encoded, precision, columns=None):
    """(windows, windows): from each vector to each of fp32's, in units of how far fp32's are apart."""
    pooled, exact = encoded(precision, columns)[1], encoded("fp32", columns)[1]
    apart = np.linalg.norm(exact[:, None] - exact, axis=-1)
    return np.linalg.norm(pooled[:, None] - exact, axis=-1) / apart[apart > 0].mean()


@pytest.mark.parametrize("columns", [None, 300])
def test_the_int8_rewrite_gives_each_window_its_own_fp32_vector(encoded, columns):
    found = distances(encoded, "int8", columns)
    assert found.argmin(axis=1).tolist() == list(range(len(found)))
    assert 0 < found.diagonal().mean() < 0.3


def test_the_fp32_rewrite_has_the_weights_that_onnxruntime_makes_of_pipecats():
    model = onnx.load(pipecat_model_path())
    stored = {tensor.name for tensor in model.graph.initializer}
    nodes = [
        node for node in model.graph.node if node.op_type == "DequantizeLinear" and node.input[0] in stored
    ]
    outputs = [helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None) for node in nodes]
    graph = helper.make_graph(nodes, "weights", [], outputs, model.graph.initializer)
    weights = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    expected = onnxruntime.InferenceSession(weights.SerializeToString()).run(None, {})
    rewritten = dequantise(model).graph
    ours = {tensor.name: numpy_helper.to_array(tensor) for tensor in rewritten.initializer}
    assert len(nodes) > 20
    assert not any("Linear" in node.op_type for node in rewritten.node)
    for node, values in zip(nodes, expected, strict=True):
        np.testing.assert_allclose(ours[node.output[0]], values, rtol=1e-6)


def test_a_short_window_is_deaf_to_what_came_before_it_and_to_nothing_else(windows):
    network = Network(replace(load_model("frozen", "int8").encoder, columns=300).build(), None)
    before, inside = windows[0].copy(), windows[0].copy()
    before[:, :500] += 1
    inside[:, 500] += 1
    same, other, expected = (network.encode(window)[1].tolist() for window in (before, inside, windows[0]))
    assert same == expected != other


def test_a_short_window_keeps_the_positions_that_it_had_at_the_end_of_the_whole():
    whole = dequantise(onnx.load(pipecat_model_path()))
    [table] = (tensor for tensor in whole.graph.initializer if "embed_positions" in tensor.name)
    expected = numpy_helper.to_array(table)[250:]
    short = keep_last_columns(whole, 300).graph.initializer
    assert np.array_equal(
        *(numpy_helper.to_array(each) for each in short if each.name == table.name), expected
    )


def test_int8_products_are_exact_on_this_cpu_as_we_open_them(tmp_path):
    weights = numpy_helper.from_array(np.ones((384, 384), np.float32), "weights")
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [8, 384]) for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "weights"], ["y"])], "g", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    onnx.save(quantise_dynamically(model), tmp_path / "largest.onnx")
    session = open_session(tmp_path / "largest.onnx", 1, ["x"], outputs=1, kind="product")
    assert session.run(None, {"x": np.ones((8, 384), np.float32)})[0] == pytest.approx(384, rel=1e-5)
