import shutil

import onnxruntime
from pipecat.audio.vad.silero import SileroVADAnalyzer

from analyzers.network import OVERFLOW_PROBE
from harness.pipeline.patches import only_the_vad, reusing_sessions


def test_measuring_cost_shares_the_vads_model_and_no_other_whatever_its_folder(tmp_path):
    (tmp_path / "silero-trials").mkdir()
    model = shutil.copy(OVERFLOW_PROBE, tmp_path / "silero-trials")
    with reusing_sessions(only_the_vad):
        assert SileroVADAnalyzer()._model.session is SileroVADAnalyzer()._model.session
        assert onnxruntime.InferenceSession(model) is not onnxruntime.InferenceSession(model)
