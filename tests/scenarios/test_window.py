from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from scenarios.manifest import read_manifest
from scenarios.silence import Silence
from scenarios.window import read_window
from tests.scenarios.recordings import RATE, record, talk


def dbfs(samples):
    return 20 * np.log10(np.sqrt(np.mean((samples / 32768) ** 2)))


def after(window, start_s, end_s=99):
    return window.samples[window.offset + int(start_s * RATE) : window.offset + int(end_s * RATE)]


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Speech over 5-10 s and from 11 s to the end, at 20 s."""
    return record(tmp_path_factory.mktemp("audio") / "call.wav", talk(20, (5, 10), (11, 20)))


@pytest.fixture(scope="module")
def phone_call(tmp_path_factory):
    return record(tmp_path_factory.mktemp("audio") / "call.wav", talk(16, (0, 10), rate=8_000), 8_000)


def test_a_pause_is_replayed_as_recorded_from_9_s_before_to_3_6_s_after(call):
    window = read_window(Silence("a", call, 10, "incomplete", gap_s=1, b_onset_s=2), level=False)
    assert (window.sample_rate, window.offset, window.samples.dtype) == (RATE, 144_000, np.int16)
    np.testing.assert_array_equal(window.samples, soundfile.read(call, dtype="int16")[0][16_000:217_600])


@pytest.mark.parametrize("onsets", [{"b_onset_s": 1}, {"gap_s": 1}, {"gap_s": 1, "b_onset_s": 3}])
def test_room_tone_replaces_whoever_speaks_after_a_turn_end(call, onsets):
    window = read_window(Silence("a", call, 10, "complete", **onsets), level=False)
    np.testing.assert_array_equal(
        window.samples[:160_000], soundfile.read(call, dtype="int16")[0][16_000:176_000]
    )
    assert dbfs(after(window, 1)) == pytest.approx(-60, abs=1)


@pytest.mark.parametrize(("floor", "expected"), [(0, -70), (0.001, -60), (0.05, -45)])
@pytest.mark.parametrize("b_onset_s", [0.04, -0.3])
def test_an_instant_reply_is_replaced_by_noise_at_the_floor(tmp_path, floor, expected, b_onset_s):
    path = record(tmp_path / "a.wav", talk(6, (2, 6), floor=floor))
    window = read_window(Silence("a", path, 4, "complete", b_onset_s=b_onset_s), level=False)
    assert dbfs(after(window, 0.04)) == pytest.approx(expected, abs=1)


def test_a_recording_that_stops_early_is_padded_without_repeating_resumed_speech(tmp_path):
    path = record(tmp_path / "a.wav", talk(4, (0, 2), (2.4, 4)))
    window = read_window(Silence("a", path, 2, "incomplete", gap_s=0.4), level=False)
    assert len(after(window, 0)) == 57_600
    assert dbfs(after(window, 0.4, 2)) > -20
    assert dbfs(after(window, 2)) == pytest.approx(-60, abs=1)


def test_room_tone_depends_on_the_id_and_not_on_order(call):
    silence = Silence("a", call, 10, "complete", b_onset_s=1)
    first, other, again = (read_window(s).samples for s in (silence, replace(silence, id="b"), silence))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("speech", [0.01, 0.9])
def test_speech_is_brought_to_minus_23_dbfs(tmp_path, speech):
    path = record(tmp_path / "a.wav", talk(9, (2, 5), speech=speech))
    assert dbfs(after(read_window(Silence("a", path, 5, "complete")), -3, 0)) == pytest.approx(-23, abs=0.01)


def test_a_peak_limits_the_gain_only_from_inside_the_standard_window(tmp_path):
    samples = talk(9, (0, 4), speech=0.01)
    samples[int(7.8 * RATE)] = 0.5
    path = record(tmp_path / "a.wav", samples)
    inside = read_window(Silence("a", path, 4.5, "complete"))
    outside = read_window(Silence("a", path, 4, "complete"), after_s=5)
    assert inside.samples.max() / 32768 == pytest.approx(10 ** (-1 / 20), abs=1e-4)
    assert dbfs(after(outside, -3, 0)) == pytest.approx(-23, abs=0.01)
    assert outside.samples.max() == 32767


@given(
    t=st.floats(0, 16.05),
    label=st.sampled_from(["complete", "incomplete"]),
    gap_s=st.floats(0.01, 6),
    b_onset_s=st.none() | st.floats(-1, 6),
    after_s=st.floats(0, 10),
)
def test_after_s_moves_only_the_end_of_the_window(phone_call, t, label, gap_s, b_onset_s, after_s):
    silence = Silence("a", phone_call, t, label, gap_s, b_onset_s)
    standard, other = read_window(silence), read_window(silence, after_s=after_s)
    common = min(len(standard.samples), len(other.samples))
    assert other.offset == standard.offset == pytest.approx(min(t, 9) * RATE, abs=1.01)
    assert len(other.samples) - other.offset == pytest.approx(after_s * RATE, abs=1.01)
    np.testing.assert_array_equal(other.samples[:common], standard.samples[:common])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("t", [0, 0.01, 0.5, 2])
@pytest.mark.parametrize("pattern", [[0], [-1], [np.nan, np.inf, -np.inf, 3e38, 0.1]])
def test_degenerate_audio_gives_a_whole_window_within_the_peak_limit(tmp_path, pattern, t):
    path = record(tmp_path / "a.wav", np.resize(np.float32(pattern), 16_000), 8_000, subtype="FLOAT")
    window = read_window(Silence("a", path, t, "complete", b_onset_s=0))
    assert len(window.samples) == pytest.approx((t + 3.6) * RATE, abs=1)
    assert np.abs(window.samples.astype(int)).max() <= 32768 * 10 ** (-1 / 20) + 1


def test_every_real_silence_gets_a_whole_window(real_data):
    silences = read_manifest(real_data / "calls/silences.csv")
    assert (len(silences), sum(s.is_turn_end for s in silences)) == (108, 63)
    assert {len(after(read_window(silence), 0)) for silence in silences} <= {57_599, 57_600, 57_601}
