from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from analyzers import load_model
from analyzers.encoders import pipecat_model_path
from analyzers.features import LogMelStream
from analyzers.network import Network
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
    original = onnxruntime.InferenceSession(pipecat_model_path())
    expected = [original.run(None, {"input_features": window[None]})[0].item() for window in windows]
    probabilities, pooled = encoded(None)
    assert probabilities.tolist() == expected
    assert len(set(expected)) > 1
    assert pooled.shape == (len(windows), 384)


def test_but_for_rounding_its_activations_the_int8_rewrite_is_the_fp32_encoder(windows, encoded, tmp_path):
    model = onnx.load(load_model("frozen", "int8").paths[0])
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "DynamicQuantizeMatMul"]
    assert products
    for node in products:
        levels, scale = (tensors[name] for name in node.input[1:])
        weights = numpy_helper.to_array(levels) * numpy_helper.to_array(scale)
        levels.CopyFrom(numpy_helper.from_array(weights, levels.name))
        node.CopyFrom(helper.make_node("MatMul", node.input[:2], node.output))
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
