import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from scenarios.conditions import Condition, parse_condition
from scenarios.errors import ScenarioError
from scenarios.silence import Silence
from scenarios.window import read_window

TONES_HZ = (100, 1000, 3900)


@pytest.fixture(scope="module")
def silence(tmp_path_factory):
    """Three tones for 4 s, then digital silence."""
    path = tmp_path_factory.mktemp("conditions") / "tones.wav"
    tones = sum(np.sin(2 * np.pi * hz * np.arange(64000) / 16000) for hz in TONES_HZ)
    soundfile.write(path, np.concatenate([tones * 0.2, np.zeros(64000)]), 16000)
    return Silence("tones", path, 4.0, "complete")


def decibels(samples):
    return 10 * np.log10(np.square(samples, dtype=float).mean())


def heard(text, silence):
    return parse_condition(text).audio([silence], 3.6)


def test_clean_is_the_plain_window(silence):
    assert np.array_equal(heard("clean", silence).samples, read_window(silence).samples)


@pytest.mark.parametrize("kind", ["noise", "babble"])
def test_noise_has_the_asked_snr_and_is_the_same_every_time(silence, kind):
    clean, noisy = heard("clean", silence), heard(f"{kind}:15", silence)
    assert decibels(clean.samples[:64000]) - decibels(noisy.samples - clean.samples) == pytest.approx(
        15, abs=1
    )
    assert np.array_equal(
        parse_condition(f"{kind}:15").audio([silence], 6).samples[: len(noisy.samples)], noisy.samples
    )


def test_gain_and_recorded_level(silence):
    levels = {
        text: decibels(heard(text, silence).samples[:64000] / 32768) for text in ("gain:-12", "as-recorded")
    }
    assert levels == pytest.approx({"gain:-12": -35, "as-recorded": -12.2}, abs=0.1)


def test_the_phone_keeps_only_its_band_at_8_khz_in_mu_law_steps(silence):
    window = heard("phone", silence)
    assert (window.sample_rate, window.offsets) == (8000, [32000])
    low, middle, high = np.abs(np.fft.rfft(window.samples[8000:16000]))[list(TONES_HZ)]
    assert max(low, high) < middle / 50
    assert len(np.unique(heard("phone+noise:0", silence).samples)) <= 256


def test_frames_are_dropped_stalled_or_lost_around_the_end_of_speech(silence):
    def due(text):
        return np.array([at for at, _ in parse_condition(text).deliveries(heard(text, silence), 20)])

    assert due("clean") == pytest.approx(np.arange(1, 381) * 0.02)
    assert len(due("drop:25")) == pytest.approx(285, abs=25)
    for text, frames in (("stall:1", 380), ("dropout:1", 330)):
        gaps = np.diff(due(text))
        assert (len(gaps) + 1, gaps.min() >= 0) == (frames, True)
        assert gaps.max() == pytest.approx(1, abs=0.021)
        assert 3.68 <= due(text)[gaps.argmax()] <= 4.7


@given(
    st.builds(
        Condition,
        st.booleans(),
        st.none() | st.integers(-20, 20),
        st.none() | st.integers(0, 40),
        phone=st.booleans(),
    )
)
def test_a_condition_reads_back_from_its_name(condition):
    assert parse_condition(str(condition)) == condition


def test_conditions_as_people_type_them():
    assert parse_condition(" Gain:+6dB+PHONE,drop:5% ") == Condition(gain=6, phone=True, drop=5)
    assert parse_condition("clean + phone") == Condition(phone=True)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("fone", "phone"),
        ("noise", "SNR"),
        ("drop:90", "0 to 50"),
        ("noise:5,noise:20", "--condition for each"),
    ],
)
def test_a_bad_condition_names_the_fix(text, fix):
    with pytest.raises(ScenarioError, match=fix):
        parse_condition(text)
