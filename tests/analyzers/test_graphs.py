from functools import cache

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from analyzers import load_model
from analyzers.encoders import pipecat_model_path
from analyzers.features import LogMelStream
from analyzers.graphs import quantise_dynamically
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
    def at(precision):
        network = Network(load_model("frozen", precision).paths[0], None)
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


@pytest.mark.parametrize("precision", ["int8", None], ids=["dynamic", "pipecat"])
def test_quantised_encoders_follow_fp32(encoded, precision):
    # Loose, as int8 arithmetic moves single scores by tenths and differs between CPUs.
    probabilities, exact = encoded(precision)[0], encoded("fp32")[0]
    assert 0 < np.abs(probabilities - exact).mean() < 0.25
    assert np.corrcoef(probabilities, exact)[0, 1] > 0.8


def test_int8_products_are_exact_on_this_cpu_as_we_open_them(tmp_path):
    weights = numpy_helper.from_array(np.ones((384, 384), np.float32), "weights")
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [8, 384]) for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "weights"], ["y"])], "g", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    onnx.save(quantise_dynamically(model), tmp_path / "largest.onnx")
    session = open_session(tmp_path / "largest.onnx", 1, ["x"], outputs=1, kind="product")
    assert session.run(None, {"x": np.ones((8, 384), np.float32)})[0] == pytest.approx(384, rel=1e-5)
