import asyncio
import shutil
import time

import numpy as np
import onnxruntime
import pytest
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import VADUserStoppedSpeakingFrame

from analyzers.encoders import pipecat_model_path
from analyzers.network import OVERFLOW_PROBE
from harness.errors import RunFailed
from harness.pipeline.fast_clock import run_fast
from harness.pipeline.patches import (
    failing_on_errors,
    following,
    only_the_vad,
    remembering_encoders,
    reusing_sessions,
)


def test_measuring_cost_shares_the_vads_model_and_no_other_whatever_its_folder(tmp_path):
    (tmp_path / "silero-trials").mkdir()
    model = shutil.copy(OVERFLOW_PROBE, tmp_path / "silero-trials")
    with reusing_sessions(only_the_vad):
        assert SileroVADAnalyzer()._model.session._sess is SileroVADAnalyzer()._model.session._sess
        assert onnxruntime.InferenceSession(model)._sess is not onnxruntime.InferenceSession(model)._sess


def test_a_session_is_still_a_class_and_keeps_its_own_options():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    with reusing_sessions():

        class Mine(onnxruntime.InferenceSession):
            def __init__(self, name, options):
                self.name = name
                super().__init__(OVERFLOW_PROBE, options)

        sessions = [Mine("a", onnxruntime.SessionOptions()), Mine("b", options), Mine("c", options)]
        assert [each.name for each in sessions] == ["a", "b", "c"]
        assert all(isinstance(each, onnxruntime.InferenceSession | None) for each in sessions)
    assert [each.get_session_options().intra_op_num_threads for each in sessions] == [0, 3, 3]


def test_a_remembered_answer_takes_keywords_and_survives_its_caller_changing_it():
    async def ask_twice():
        session = onnxruntime.InferenceSession(path_or_bytes=pipecat_model_path())
        window = {"input_features": np.ones((1, 80, 800), np.float32)}
        [first] = session.run(None, input_feed=window)
        answer = first.copy()
        first += 1
        return answer, session.run(output_names=None, input_feed=window)[0]

    with reusing_sessions(), remembering_encoders():
        np.testing.assert_array_equal(*run_fast(ask_twice()))


@pytest.mark.parametrize("handler", [0, None])
def test_errors_are_heard_after_a_plugin_removes_log_handlers(handler):
    with pytest.raises(RunFailed, match="broken"), failing_on_errors():
        logger.remove(handler)
        logger.remove(handler)
        logger.error("broken")


@pytest.mark.parametrize(
    "name", ["time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns"]
)
def test_every_clock_follows_the_loop_even_under_a_name_taken_at_import(name):
    async def an_hour():
        began = read()
        await asyncio.sleep(1800)
        await asyncio.to_thread(time.sleep, 1800)
        return read() - began

    with following(None):
        read = getattr(time, name)
    assert run_fast(an_hour()) == pytest.approx(3600e9 if name.endswith("ns") else 3600)


def test_perf_counter_times_compute_within_one_step():
    async def timed():
        began = time.perf_counter()
        asyncio.get_running_loop().charge(2)
        return time.perf_counter() - began

    assert run_fast(timed(), cpu_scale=3) == pytest.approx(6, abs=0.1)


def test_the_vads_frames_are_stamped_by_the_fast_clock():
    async def age():
        return time.time() - VADUserStoppedSpeakingFrame(stop_secs=0.2).timestamp

    assert run_fast(age()) == 0
