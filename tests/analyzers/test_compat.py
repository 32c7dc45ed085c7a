import shutil

import pytest

from analyzers import encoders, load_model
from analyzers.compat import pipecat_file
from analyzers.errors import AnalyzerError
from analyzers.files import sha256_of
from analyzers.models import CARD_NAME
from tests.standins import model_folder


def test_a_card_refuses_an_encoder_that_it_was_not_fitted_on(tmp_path):
    fitted_on = sha256_of(model_folder(tmp_path) / "encoder.onnx")
    model_folder(tmp_path, encoder_sha256=fitted_on)
    assert load_model(tmp_path).paths[0] == tmp_path / "encoder.onnx"
    shutil.copy(tmp_path / "heads.onnx", tmp_path / "encoder.onnx")
    with pytest.raises(AnalyzerError, match="fitted on another encoder"):
        _ = load_model(tmp_path).paths


def test_cards_with_and_without_a_hash_refuse_another_file_of_pipecats(tmp_path, monkeypatch):
    (tmp_path / CARD_NAME).write_text('{"encoder": "pipecat"}')
    assert load_model(tmp_path).fingerprint == load_model("frozen").fingerprint
    monkeypatch.setattr(encoders, "pipecat_model_path", lambda: pipecat_file("silero_vad.onnx"))
    for name in (tmp_path, "frozen", "bundled"):
        with pytest.raises(AnalyzerError, match="fitted on another encoder"):
            _ = load_model(name).paths


def test_a_file_that_pipecat_no_longer_ships_is_named():
    with pytest.raises(AnalyzerError, match=r"has no smart-turn-v1\.onnx"):
        pipecat_file("smart-turn-v1.onnx")
