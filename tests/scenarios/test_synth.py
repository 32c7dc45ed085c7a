import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenarios.audio import SAMPLE_RATE, to_samples
from scenarios.errors import ScenarioError
from scenarios.manifest import read_manifest
from scenarios.synth.mix import Takes, cut, mix, speech_spans
from scenarios.synth.plan import gap_lengths, plan_split
from scenarios.synth.scripts import Script

SPLITS = ("test", "dev", "train")


def sentences(scenes):
    """Every sentence spoken, as bare words."""
    texts = [text for s in scenes for text in (s.lead_in, f"{s.script.before} {s.script.after}")]
    parts = [Script(part).words for text in texts for part in re.split(r"[.?]", text)]
    return [" ".join(words) for words in parts if words]


def tone(seconds, db=0):
    return np.sin(np.arange(to_samples(seconds)) * np.pi / 20) * 2**0.5 * 10 ** (db / 20)


def quiet(seconds):
    return np.zeros(to_samples(seconds))


class ToneCast:
    def speak(self, scene):
        return Takes(tone(1 if scene.lead_in else 0), tone(1.5), tone(1 if scene.script.after else 0))


@pytest.fixture
def render():
    return pytest.importorskip("scenarios.synth.render", reason="needs the synth extra")


def test_no_sentence_of_test_or_dev_is_used_twice_or_in_train():
    held_out = Counter(sentences(plan_split("test", 0) + plan_split("dev", 0)))
    assert [sentence for sentence, uses in held_out.items() if uses > 1] == []
    for seed in range(3):
        assert held_out.keys() & sentences(plan_split("train", seed)) == set()


@pytest.mark.parametrize("split", SPLITS)
def test_the_seed_decides_the_plan(split):
    assert plan_split(split, 1) == plan_split(split, 1) != plan_split(split, 2)


@pytest.mark.parametrize("split", SPLITS)
def test_each_turn_end_is_followed_by_a_pause_in_the_same_setting(split):
    scenes = plan_split(split, 0)
    assert len(scenes) == (2400 if split == "train" else 160)
    for end, pause in zip(scenes[::2], scenes[1::2], strict=True):
        assert end.script.ends_sentence and end.gap_s is None
        assert pause.script.after and pause.gap_s > 0
        assert (end.setting, end.topic, bool(end.lead_in)) == (
            pause.setting,
            pause.topic,
            bool(pause.lead_in),
        )


@pytest.mark.parametrize("split", SPLITS)
def test_no_markup_is_left_to_be_spoken(split):
    for scene in plan_split(split, 0):
        assert re.fullmatch(r"[A-Za-z',.? ]+", scene.lead_in + scene.script.before + scene.script.after)


@given(st.integers(1, 2000))
def test_gaps_have_the_shares_of_ami_to_within_one_pause(count):
    counts, _ = np.histogram(gap_lengths(count), [0.25, 0.5, 1.5, 3])
    assert counts == pytest.approx(count * np.array([0.39, 0.48, 0.13]), abs=1.01)


def test_a_stop_closure_does_not_end_speech_but_a_pause_does():
    take = np.concatenate([quiet(0.1), tone(0.5), quiet(0.1), tone(0.3), quiet(0.3), tone(0.5), quiet(0.1)])
    assert np.array(speech_spans(take)) / SAMPLE_RATE == pytest.approx(np.array([[0.1, 1], [1.3, 1.8]]))


def test_a_breath_is_not_speech():
    take = np.concatenate([tone(1), quiet(0.2), tone(0.2, -22), quiet(0.2), tone(0.4, -22), tone(1)])
    assert np.array(speech_spans(take)) / SAMPLE_RATE == pytest.approx(np.array([[0, 1], [1.9, 3]]))


def test_a_cut_fades_only_its_edges():
    piece = cut(np.ones(4000), 1000, 3000)
    assert piece[0] == piece[-1] == 0
    assert (piece[160:-160] == 1).all()


@settings(max_examples=15)
@given(st.sampled_from(plan_split("dev", 0)), st.floats(0.3, 6))
def test_speech_stops_at_t_and_resumes_after_the_gap(scene, speech_s):
    scene = replace(scene, setting=replace(scene.setting, snr_db=80))
    audio, turn_s, words = mix(scene, replace(ToneCast().speak(scene), before=tone(speech_s)))
    assert [word.end for word in words if word.start < scene.setting.t][-1] == scene.setting.t
    t = scene.setting.t
    sound = np.flatnonzero(abs(audio) > 1e-3) / SAMPLE_RATE
    assert sound[sound < t + 0.1][-1] == pytest.approx(t, abs=1e-3)
    resumes = [t + scene.gap_s] if scene.gap_s else []
    assert list(sound[sound > t + 0.1][:1]) == pytest.approx(resumes, abs=1e-3)
    lead_in_s = 1 + scene.setting.lead_in_gap_s if scene.setting.lead_in_is_same_turn else 0
    assert turn_s == pytest.approx(speech_s + lead_in_s, abs=1e-3)
    assert len(audio) / SAMPLE_RATE > t + 3.6


def test_a_rendered_split_is_a_manifest_and_is_never_overwritten(render, tmp_path):
    scenes = plan_split("train", 0)[:2]
    manifest = render.render_split("train", scenes, ToneCast(), tmp_path)
    with pytest.raises(ScenarioError, match="already exists"):
        render.render_split("train", scenes[:1], ToneCast(), tmp_path)
    assert [(s.label, s.gap_s) for s in read_manifest(manifest)] == [
        ("complete", None),
        ("incomplete", scenes[1].gap_s),
    ]


def test_an_interrupted_split_leaves_nothing(render, tmp_path):
    def scenes():
        yield plan_split("dev", 0)[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        render.render_split("train", scenes(), ToneCast(), tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_command_refuses_an_existing_split_in_one_line(render, tmp_path):
    (tmp_path / "dev.csv").write_text("mine")
    command = [sys.executable, "-m", "scenarios.synth", "--split", "dev", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert (tmp_path / "dev.csv").read_text() == "mine"


def test_piper_repeats_its_takes_for_a_seed(render, monkeypatch):
    from huggingface_hub import constants, errors

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    try:
        first, again, other = (
            render.Voice("john", seed).say_with_pause("It's in the", "top drawer.", 1) for seed in (1, 1, 2)
        )
    except errors.LocalEntryNotFoundError:
        pytest.skip("the john voice has not been downloaded")
    assert all(0.3 < len(part) / SAMPLE_RATE < 1.5 for part in first)
    assert np.array_equal(np.concatenate(first), np.concatenate(again))
    assert not np.array_equal(first[0], other[0])
