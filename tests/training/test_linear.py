import json
import sys

import numpy as np
import pytest

from analyzers.features import LogMelStream
from analyzers.models import load_model
from analyzers.network import Network
from analyzers.scorer import Linear, Scorer, packed
from harness.training.linear import save_linear
from tests.offline.conftest import threads_for_workers
from tests.standins import model_folder


def test_the_saved_head_scores_as_its_scorer_does(tmp_path):
    rng, encoder = np.random.default_rng(0), load_model("conversation").paths[0]
    audio = Linear(weights=packed(rng.normal(size=384) / 20), bias=-0.3)
    scorer = Scorer(start="classifier", slope=0.4, audio=audio)
    save_linear(scorer, encoder, tmp_path / "heads.onnx")
    stream = LogMelStream()
    stream.append(rng.normal(size=16000).astype(np.float32))
    reading = Network(encoder, tmp_path / "heads.onnx").read(stream.snapshot(0.2, False))
    assert 0.01 < reading.p_end == pytest.approx(scorer.score(reading), abs=1e-4)


def test_a_linear_model_needs_no_torch_and_fit_knows_what_it_was_trained_on(replay, tmp_path, monkeypatch):
    threads_for_workers(monkeypatch)
    monkeypatch.setitem(sys.modules, "torch", None)
    model_folder(tmp_path / "base")
    done = replay("train", "--model", "base", "--head", "linear", "--limit", 8, "--out", "mine")
    assert done.code == 0, done.err
    model = load_model(tmp_path / "mine")
    assert sorted(mark for fold in model.card.folds for mark in fold.conversations) == list(
        model.card.conversations
    )
    assert (model.rule("far15", "gen30").ask_once, model.rule("far5").hold_s) == (True, 0.8)
    flags = "--model", "mine", "--scenarios", "bundled-dev", "--limit", 8, "--baseline", "none", "--json"
    assert json.loads(replay("fit", *flags).out)["known_to_model"] == 8
