import asyncio
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import soxr

from analyzers import StreamingEOT, load_model
from analyzers.encoders import pipecat_model_path
from analyzers.features import LogMelStream
from analyzers.network import Network, shared_network
from analyzers.stream import SILENCE_GRID
from harness.pipeline.fast_clock import run_fast
from tests.analyzers.calls import CPU_SCALE, FRAME_S, noise
from tests.standins import write_heads

SPEECH, QUIET = noise(1), noise(2.6, 0.002, seed=1)


def push(detector, audio, is_speech, frame=320):
    pushed = (detector.push(audio[start : start + frame], is_speech) for start in range(0, len(audio), frame))
    return [score for score in pushed if score]


def silence_scores(detector, frame=320, speech=SPEECH, quiet=QUIET):
    push(detector, speech, True, frame)
    return push(detector, quiet, False, frame)


def on_grid(scores):
    return {score.point: score for score in scores if score.grid}


def with_slow_worker(files, encoder, takes_s, **settings):
    """The scores of a silence, with frames in step with the clock."""

    async def play():
        detector = StreamingEOT(*files, worker=True, wait_s=0, vad_stop_secs=0.2, **settings)
        encoder.takes_s, scores = takes_s, []
        for audio, is_speech in ((SPEECH, True), (QUIET, False)):
            for frame in audio.reshape(-1, 320):
                await asyncio.sleep(FRAME_S)
                scores += push(detector, frame, is_speech)
        encoder.takes_s = 0
        return scores

    return run_fast(play(), CPU_SCALE)


def test_heads_score_every_100_ms_and_the_encoder_runs_every_320(files, encoder):
    scores = push(StreamingEOT(*files), SPEECH, True)
    assert [score.t for score in scores] == pytest.approx(np.arange(1, 11) / 10)
    encoded_at = sorted({round(score.t - score.stale_s, 2) for score in scores})
    assert encoded_at == [0.02, 0.34, 0.66, 0.98]
    assert len(encoder.taus) == 4
    assert {(score.speaking, score.tau, score.grid) for score in scores} == {(True, 0, False)}
    assert len({score.p_end for score in scores}) == 10


def test_in_silence_the_encoder_runs_at_each_grid_point_and_between_them(files, encoder):
    scores = on_grid(silence_scores(StreamingEOT(*files)))
    assert [score.tau_vec for score in scores.values()] == list(scores) == list(SILENCE_GRID)
    assert encoder.taus[4:] == [0, 0.2, 0.5, 0.8, 1.12, 1.2, 1.52, 1.8, 2.12, 2.44, 2.5]


def test_without_the_grid_only_the_timer_runs_the_encoder(files, encoder):
    scores = silence_scores(StreamingEOT(*files, silence_grid=False, hop_s=0.2, refresh_s=1.0))
    assert len(scores) == 13
    assert not on_grid(scores)
    assert encoder.taus == [0, 0.02, 1.02, 2.02]


def test_grid_points_that_the_vad_has_passed_collapse_into_one(files):
    scores = on_grid(silence_scores(StreamingEOT(*files, vad_stop_secs=0.6)))
    assert {point: score.tau_vec for point, score in scores.items()} == {
        0.5: 0.6, 0.8: 0.8, 1.2: 1.2, 1.8: 1.8, 2.5: 2.5
    }  # fmt: skip


@pytest.mark.parametrize("frame", [37, 320, 512, 1600])
def test_a_grid_score_reads_one_window_that_ends_at_its_point_whatever_the_frame_size(files, frame):
    scores = on_grid(silence_scores(StreamingEOT(*files), frame))
    for point in SILENCE_GRID:
        mel = LogMelStream()
        mel.append(np.concatenate([SPEECH, QUIET[: round(point * 16000)]]))
        expected, score = shared_network(*files).read(mel.snapshot(point, False)), scores[point]
        assert (score.p_end, score.p_eager, score.p_base) == pytest.approx(
            (expected.p_end, expected.p_eager, expected.p_base), abs=1e-6
        )


@pytest.mark.parametrize("rate", [8000, 22050, 24000, 44100, 48000])
def test_other_rates_score_like_the_same_sound_at_16_khz(files, rate):
    def scores_at(sr):
        speech, quiet = (
            soxr.resample(noise(s, level, 8000), 8000, sr) for s, level in ((1, 0.1), (2.6, 0.002))
        )
        scores = silence_scores(StreamingEOT(*files, sr=sr), sr // 50, speech, quiet)
        return {point: score.p_end for point, score in on_grid(scores).items()}

    assert scores_at(rate) == pytest.approx(scores_at(16000), abs=0.006)


def test_a_grid_score_is_put_off_until_the_worker_has_its_window(files, encoder):
    inline = on_grid(silence_scores(StreamingEOT(*files, vad_stop_secs=0.2)))
    scores = with_slow_worker(files, encoder, 0.05)
    late = on_grid(scores)[0.5]
    assert (late.tau, late.tau_vec, late.stale_s, late.stale) == (0.56, 0.5, 0.06, False)
    assert late.p_end == pytest.approx(inline[0.5].p_end, abs=1e-6)
    assert not [score for score in scores if 0.5 <= score.tau < 0.56]


def test_past_max_defer_a_grid_score_uses_the_earlier_window_and_says_so(files, encoder):
    inline = on_grid(silence_scores(StreamingEOT(*files, vad_stop_secs=0.2)))
    stale = on_grid(with_slow_worker(files, encoder, 0.15))[0.8]
    assert (stale.tau, stale.tau_vec, stale.stale_s, stale.stale, stale.pending) == (
        0.88,
        0.5,
        0.38,
        True,
        True,
    )
    assert stale.p_end == pytest.approx(inline[0.5].p_end, abs=1e-6)


def test_a_lead_takes_the_window_early_so_that_the_score_is_on_time(files, encoder):
    score = on_grid(with_slow_worker(files, encoder, 0.05, lead_s=0.06))[0.5]
    assert (score.tau, score.tau_vec, score.stale) == (0.5, 0.44, False)


def test_a_worker_that_cannot_keep_up_skips_to_the_newest_request(files, encoder):
    scores = with_slow_worker(files, encoder, 0.7, silence_grid=False)
    # Two runs, and the age of the newest request when the first began.
    assert max(score.stale_s for score in scores) <= 2 * 0.7 + 0.32


def test_the_worker_is_another_thread_and_the_end_of_speech_waits_for_it(files, monkeypatch):
    detector = StreamingEOT(*files, worker=True, wait_s=30)
    threads, read = set(), Network.read
    monkeypatch.setattr(Network, "read", lambda *args: threads.add(threading.get_ident()) or read(*args))
    push(detector, SPEECH, True)
    score = detector.push(QUIET[:320], False)
    assert (score.point, score.stale) == (0.0, False)
    assert len(threads - {threading.get_ident()}) == len(threads) == 1


def test_resumed_speech_starts_the_grid_again(files):
    detector = StreamingEOT(*files)
    assert list(on_grid(silence_scores(detector, quiet=QUIET[:4800]))) == [0, 0.2]
    assert list(on_grid(silence_scores(detector))) == list(SILENCE_GRID)


def test_reset_turn_forgets_the_silence_and_keeps_the_audio(files):
    reset, untouched = StreamingEOT(*files), StreamingEOT(*files)
    for detector in (reset, untouched):
        silence_scores(detector, quiet=QUIET[:4800])
    reset.reset_turn()
    assert reset.tau == 0
    assert not on_grid(push(reset, QUIET[:8000], False))
    assert on_grid(push(untouched, QUIET[:8000], False))
    after = [on_grid(silence_scores(detector))[0.2].p_end for detector in (reset, untouched)]
    assert after[0] == pytest.approx(after[1], abs=1e-6)


def test_the_caller_may_reuse_its_buffer(files):
    detector, buffer = StreamingEOT(*files), np.zeros(320, np.float32)
    for frame in SPEECH.reshape(-1, 320):
        buffer[:] = frame
        score = detector.push(buffer, True)
    assert score == push(StreamingEOT(*files), SPEECH, True)[-1]


def test_a_score_reads_as_the_published_dictionary(files):
    score = StreamingEOT(*files).push(SPEECH, True)
    published = {
        "t",
        "tau",
        "tau_vec",
        "speaking",
        "p_end",
        "p_eager",
        "p_base",
        "stale_s",
        "pending",
        "grid",
    }
    assert published <= json.loads(json.dumps(dict(score))).keys()
    assert score["p_end"] == score.p_end
    assert "p_start" not in score


def test_without_heads_the_encoders_own_classifier_scores(files):
    score = StreamingEOT(files[0]).push(SPEECH, True)
    assert score.p_end == score.p_eager == StreamingEOT(*files).push(SPEECH, True).p_base


@pytest.mark.parametrize(("frame", "cause"), [(np.zeros((320, 2)), "one channel"), ([0, np.nan], "finite")])
def test_a_bad_frame_is_refused_and_leaves_no_trace(files, frame, cause):
    detector = StreamingEOT(*files)
    with pytest.raises(ValueError, match=cause):
        detector.push(frame, True)
    assert detector.push(SPEECH, True) == StreamingEOT(*files).push(SPEECH, True)


def test_wrong_files_are_named(files, tmp_path):
    (tmp_path / "page.onnx").write_text("<html>")
    for pair, cause in [
        ((tmp_path / "page.onnx", files[1]), "page.onnx is not a readable ONNX model"),
        (files[::-1], "heads.onnx is not a pooled encoder"),
        ((files[0], files[0]), "encoder.onnx is not a heads model"),
        ((pipecat_model_path(), files[1]), "cpu.onnx is not a pooled encoder"),
    ]:
        with pytest.raises(ValueError, match=cause):
            StreamingEOT(*pair)


def test_a_model_that_scores_nan_is_refused(scripted):
    with pytest.raises(FloatingPointError, match="NaN"):
        StreamingEOT(*load_model(scripted(float("nan"))).paths)


def test_a_replaced_file_is_loaded_again(scripted):
    encoder, heads = load_model(scripted(0.25)).paths
    assert StreamingEOT(encoder, heads).push(SPEECH, True).p_end == 0.25
    os.utime(write_heads(heads, 0.75), (1, 1))
    assert StreamingEOT(encoder, heads).push(SPEECH, True).p_end == 0.75


def test_standing_alone_it_loads_only_numpy_and_onnxruntime(files):
    program = """
import sys
import numpy, onnxruntime
before = set(sys.modules)
from analyzers import StreamingEOT
assert StreamingEOT(*sys.argv[1:]).push(numpy.ones(3200), True)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program, *files], text=True).split()
    assert {"analyzers"} <= set(loaded) <= {"analyzers", "numpy", "onnxruntime"}
