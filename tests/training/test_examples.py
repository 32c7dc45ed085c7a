from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzers.features import mel20
from analyzers.models import load_model
from analyzers.network import shared_network
from harness.evaluating.cache import Workers
from harness.evaluating.scores import moment_in_silence, snapshots
from harness.training.augment import augment, loud_frames
from harness.training.examples import AS_RECORDED, cut_alike, draw_targets, encode_set
from scenarios.sets import ScenarioSet, load_bundled_set
from scenarios.window import Window, read_window
from tests.standins import model_folder

RATE = 16000
DEV = load_bundled_set("bundled-dev")


def spoken_for(seconds):
    """Quiet, then a tone that stops at 4 s, then 3.6 s of quiet."""
    samples = np.zeros(round(7.6 * RATE), np.int16)
    length = round(seconds * RATE)
    samples[4 * RATE - length : 4 * RATE] = 3000 * np.sin(np.arange(length) * 0.3)
    return Window(samples, RATE, 4 * RATE)


@given(st.integers(0, 200), st.booleans(), st.floats(0.05, 4), st.integers(0, 1000))
def test_windows_and_targets_follow_the_published_recipe(frames, is_end, gap_s, seed):
    window, lasts_s = spoken_for(frames / 50), np.inf if is_end else gap_s
    targets = draw_targets(window, is_end, lasts_s, np.random.default_rng(seed))

    assert [each.moment for each in targets] == sorted(each.moment for each in targets)
    silent = [each for each in targets if not each.moment[2]]
    assert len(silent) == min(4, sum(tau < lasts_s for tau in (0, 0.1, 0.2, 0.3, 0.5)))
    for each in silent:
        position, tau, _ = each.moment
        assert position == window.offset + round(tau * RATE) and tau < lasts_s
        assert each.end == is_end and np.isnan(each.eager)

    spoken = {(window.offset - each.moment[0]) / RATE: each for each in targets if each.moment[2]}
    for lead_s, each in spoken.items():
        assert frames / 50 - lead_s >= (1 if lead_s >= 1 else 0.5) - 1e-3
        assert (each.moment[1], each.end, each.eager) == (0, False, is_end and lead_s <= 0.4)
    if frames > 100:
        assert [lead_s >= 1 for lead_s in spoken] == [True, False, False, False]


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_augmenting_keeps_the_offset_at_the_end_of_speech(seed):
    window, speed = augment(spoken_for(2), np.random.default_rng(seed))
    assert window.offset == round(4 * RATE / speed)
    assert len(window.samples) >= window.offset + 2.5 * RATE

    def level(start_s, end_s):
        return window.samples[
            window.offset + round(start_s * RATE) : window.offset + round(end_s * RATE)
        ].std()

    assert level(-0.05, 0) > 1.5 * level(0.3, 0.5)


def test_some_copies_have_digital_silence_and_some_lack_the_high_band():
    original = read_window(DEV.silences[0])
    copies = [augment(original, np.random.default_rng(seed))[0] for seed in range(12)]

    def high_share(window):
        power = np.abs(np.fft.rfft(window.samples[window.offset - 2**14 : window.offset])) ** 2
        return power[len(power) * 9 // 16 :].sum() / power.sum()

    assert {bool(copy.samples[copy.offset + RATE :].any()) for copy in copies} == {True, False}
    assert {bool(high_share(copy) < high_share(original) / 30) for copy in copies} == {True, False}


def test_a_silent_recording_can_be_augmented():
    assert not len(loud_frames(spoken_for(0).samples))
    for seed in range(6):
        assert np.abs(augment(spoken_for(0), np.random.default_rng(seed))[0].samples).max() <= 8


def test_pauses_get_made_up_room_tone_as_early_as_turn_ends_do():
    replied = [
        replace(each, b_onset_s=(0.3, 0.9)[index // 2 % 2] if each.is_turn_end else 40.0)
        for index, each in enumerate(DEV.silences)
    ]
    cut = cut_alike(replied)
    assert [each for each in cut if each.is_turn_end] == [each for each in replied if each.is_turn_end]
    pauses = [each.b_onset_s for each in cut if not each.is_turn_end]
    assert set(pauses) == {0.3, 0.9}
    assert np.mean(pauses) == pytest.approx(0.6, abs=0.1)


def test_examples_are_the_live_features_and_never_tell_the_label(tmp_path):
    model = load_model(model_folder(tmp_path))
    end = next(each for each in DEV.silences if each.is_turn_end)
    both = ScenarioSet("twins", (end, replace(end, label="incomplete", gap_s=9.0)))
    examples = encode_set(model.encoder, both, [AS_RECORDED, 1], (0.2, 1.2), Workers(1))

    by_copy_and_label = examples.reshape(2, 2, 2)
    assert by_copy_and_label["targets"][0, :, 0, 0].tolist() == [1, 0]
    for field in ("pooled", "mel20", "tau_feat"):
        np.testing.assert_array_equal(by_copy_and_label[field][:, 0], by_copy_and_label[field][:, 1])
    assert not np.array_equal(*by_copy_and_label["mel20"])

    window = read_window(end)
    (live,) = snapshots(window, [moment_in_silence(window, 0.2)])
    np.testing.assert_allclose(examples["mel20"][0], mel20(live.log_mel()), atol=1e-3)
    np.testing.assert_allclose(
        examples["pooled"][0], shared_network(*model.paths).read(live).pooled, atol=1e-3
    )
