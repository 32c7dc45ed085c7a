import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

from analyzers.features import mel20
from analyzers.models import load_model
from analyzers.network import shared_network
from harness.evaluating.scores import snapshots
from harness.training.export import LEAST_SLOPE, PUBLISHED, Platt, clip_end_graph, fit_platt
from scenarios.sets import load_bundled_set
from scenarios.window import read_window
from tests.standins import model_folder

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from harness.cli.main import main; sys.exit(main())"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The bundled model, exported where torch can't be imported."""
    out = tmp_path_factory.mktemp("export") / "mine.onnx"
    flags = ["export", "--model", "bundled", "--limit", "10", "--jobs", "1", "--json", "--out", out]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_pipecats_own_analyzer_runs_the_file_and_scores_as_the_heads_do(exported):
    analyzer = LocalSmartTurnAnalyzerV3(smart_turn_model_path=exported["file"])
    network = shared_network(*load_model("bundled").paths)
    found, expected = [], []
    for silence in load_bundled_set("bundled-dev").limited(6).silences:
        window = read_window(silence)
        end = window.offset + 3200
        found.append(analyzer._predict_endpoint(window.samples[:end] / np.float32(32768))["probability"])
        # A snapshot ends 10 ms before its audio does.
        expected.append(network.read(*snapshots(window, [(end + 160, 0.0, False)])).p_end)
    assert np.ptp(found) > 0.2
    platt = Platt(exported["slope"], exported["intercept"])
    np.testing.assert_allclose(found, platt(np.array(expected)), atol=0.06)


def test_the_file_can_be_replayed(replay, exported):
    flags = [
        "--scenarios",
        "bundled",
        "--baseline",
        "none",
        "--limit",
        2,
        "--paced",
        0,
        "--jobs",
        1,
        "--json",
    ]
    (run,) = replay("--analyzer", exported["file"], *flags).runs
    assert (run["name"], run["n_complete"], run["n_incomplete"]) == ("mine", 1, 1)
    assert run["commit_s"]["p50"] is not None


@pytest.mark.parametrize("p_end", [None, 0.0, 1.0, {0.0: 0.3, 0.2: 0.9}])
def test_the_graph_is_its_parts_with_zero_tau_feat_clipped_and_calibrated(tmp_path, p_end):
    files = load_model(model_folder(tmp_path, p_end)).paths
    graph = clip_end_graph(*map(onnx.load, files), PUBLISHED)
    onnx.checker.check_model(graph, full_check=True)
    features = np.random.default_rng(0).normal(size=(3, 80, 800)).cumsum(axis=2, dtype=np.float32) / 3
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(
        ["probability"], {"input_features": features}
    )

    network = shared_network(*files)
    p = [
        network.heads(network.encode(each)[1], mel20(each), np.zeros(3, np.float32))[:1] for each in features
    ]
    np.testing.assert_allclose(found, PUBLISHED(np.array(p)), rtol=1e-3)


@given(st.floats(0.3, 2), st.floats(-1.5, 1.5))
def test_calibration_recovers_the_line_that_made_the_labels(slope, intercept):
    rng = np.random.default_rng(0)
    p = rng.uniform(size=5000)
    fitted = fit_platt(p, rng.uniform(size=len(p)) < Platt(slope, intercept)(p))
    assert (fitted.slope, fitted.intercept) == pytest.approx((slope, intercept), abs=0.2)


def test_calibration_stays_finite_and_never_inverts_the_scores():
    p, is_end = np.array([0.0, 0.1, 0.9, 1.0]), np.array([False, False, True, True])
    assert 0.5 < fit_platt(p, is_end)(p)[-1] < 0.95
    assert fit_platt(p, ~is_end).slope == LEAST_SLOPE


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out taken.onnx", "already exists"),
        ("--out model.bin", ".onnx"),
        ("--model frozen", "no heads"),
        ("--limit 1", "both turn ends and pauses"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(replay, tmp_path, flags, message):
    (tmp_path / "taken.onnx").write_text("mine")
    done = replay("export", *flags.split())
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
