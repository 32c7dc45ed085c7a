import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from pipecat.audio.turn.smart_turn._whisper_features import compute_whisper_log_mel_features

from analyzers.features import COLUMNS, HOP, WINDOW_SAMPLES, LogMelStream, mel20
from analyzers.resampler import Resampler
from tests.analyzers.calls import noise

RATES = [8000, 22050, 24000, 44100, 48000]


def streamed(audio, frame=320):
    stream = LogMelStream()
    for start in range(0, len(audio), frame):
        stream.append(audio[start : start + frame])
    return stream.snapshot(0.0, False)


def error_against_pipecat(audio):
    window = np.pad(audio[:-HOP], (WINDOW_SAMPLES, 0))[-WINDOW_SAMPLES:]
    errors = np.abs(streamed(audio).log_mel() - compute_whisper_log_mel_features(window))
    # A stream under 8 s has one more edge: the column before its first overlaps 40 samples of it.
    before_stream = max(0, COLUMNS - len(audio) // HOP)
    return np.delete(errors, [0, 1, before_stream, -2, -1], axis=1).max()


def test_features_match_pipecats_on_real_meetings(real_data):
    clips = sorted((real_data / "ami/clips").iterdir())
    assert clips
    for clip in clips:
        audio, rate = soundfile.read(clip, dtype="float32")
        assert rate == 16000
        for seconds in (5, 13, 29):
            assert error_against_pipecat(audio[: seconds * rate]) <= 0.003, (clip.name, seconds)


@pytest.mark.parametrize("seconds", [0.1, 1, 8, 17])
@pytest.mark.parametrize("offset", [0.0, 0.3])
def test_features_match_pipecats_at_any_length_and_dc_offset(seconds, offset):
    assert error_against_pipecat(noise(seconds, 0.02) + np.float32(offset)) <= 0.003


@pytest.mark.parametrize("speech_s", [0, 1])
def test_digital_silence_matches_pipecats(speech_s):
    assert error_against_pipecat(np.pad(noise(speech_s), (0, 32000))) <= 0.003


@given(st.lists(st.integers(0, 150_000), max_size=30), st.booleans())
def test_the_snapshot_does_not_depend_on_frames_or_earlier_snapshots(cuts, peek):
    audio, stream = noise(150_000 / 16000), LogMelStream()
    for frame in np.split(audio, sorted(cuts)):
        stream.append(frame)
        if peek:
            stream.snapshot(0.0, True)
    whole = streamed(audio, len(audio)).log_mel()
    assert np.abs(stream.snapshot(0.0, False).log_mel() - whole).max() < 1e-5


def test_frames_of_one_sample_give_the_same_snapshot():
    audio = noise(0.3)
    assert np.abs(streamed(audio, 1).log_mel() - streamed(audio).log_mel()).max() < 1e-5


def test_a_snapshot_is_untouched_by_later_audio():
    stream = LogMelStream()
    stream.append(noise(1))
    snapshot = stream.snapshot(0.2, False)
    before = snapshot.log_mel()
    stream.append(noise(9, seed=1))
    assert np.array_equal(snapshot.log_mel(), before)


def test_the_heads_hear_the_last_second_as_twenty_means_time_first():
    snapshot = streamed(noise(3))
    full = snapshot.log_mel()
    recent = mel20(snapshot.log_mel(100))
    assert recent.shape == (20, 80)
    assert recent.dtype == full.dtype == np.float32
    assert recent[0] == pytest.approx(full[:, 700:705].mean(axis=1), abs=1e-6)
    assert recent[19] == pytest.approx(full[:, 795:].mean(axis=1), abs=1e-6)


@pytest.mark.parametrize(
    ("tau", "speaking", "expected"), [(0, True, [0, 0, 1]), (1.2, False, [0.48, 0.78846, 0])]
)
def test_the_silence_length_reaches_the_heads_scaled_and_as_a_log(tau, speaking, expected):
    assert LogMelStream().snapshot(tau, speaking).tau_feat() == pytest.approx(expected, abs=1e-5)


def resampled(audio, rate, cuts):
    resampler, pieces = Resampler(rate), []
    for frame in np.split(audio, sorted(cuts)):
        resampler.append(frame)
        pieces.append(resampler.take())
    return np.concatenate(pieces)


@pytest.mark.parametrize("rate", RATES)
@settings(max_examples=15)
@given(cuts=st.lists(st.floats(0, 1), max_size=20))
def test_resampling_in_any_pieces_stays_close_to_resampling_all_at_once(rate, cuts):
    audio = noise(1, rate=rate)
    pieces = resampled(audio, rate, [int(cut * rate) for cut in cuts])
    assert 16000 - len(pieces) <= 0.02 * 16000
    whole = soxr.resample(audio, rate, 16000)[: len(pieces)]
    assert np.std(pieces - whole) < 0.001 * np.std(whole)
