from collections import Counter

import numpy as np
import pytest

from scenarios.audio import probe, read_audio, to_samples
from scenarios.sets import BUNDLED_SETS, load_bundled_set
from scenarios.synth.plan import plan_split


@pytest.fixture(scope="module", params=BUNDLED_SETS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def silences(name):
    return load_bundled_set(name).silences


@pytest.fixture(scope="module")
def levels(silences):
    """Per silence, a function from a span of seconds after `t` to its level in dBFS."""

    def meter(silence):
        audio = read_audio(silence.audio, to_samples(silence.t - 1), to_samples(silence.t + 3.6))
        return lambda start, stop: 10 * np.log10(audio[to_samples(1 + start) : to_samples(1 + stop)].var())

    return [meter(silence) for silence in silences]


def label_auc(values):
    ends, pauses = np.array(values[::2]), np.array(values[1::2])
    return (np.sign(ends[:, None] - pauses).mean() + 1) / 2


def test_80_turn_ends_alternate_with_80_pauses(silences):
    assert [s.label for s in silences] == ["complete", "incomplete"] * 80


def test_both_splits_fit_in_8_mb():
    folder = BUNDLED_SETS["bundled"].parent
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) <= 8_000_000


def test_the_manifest_is_what_the_generator_plans(name, silences):
    for silence, scene in zip(silences, plan_split(BUNDLED_SETS[name].stem, 0), strict=True):
        assert (silence.id, silence.t, silence.gap_s) == (scene.id, scene.setting.t, scene.gap_s)
        assert silence.text.endswith(scene.script.before)
        assert silence.tags == ("synthetic", scene.topic, scene.setting.voice, scene.script.kind)


def test_every_kind_of_silence_is_there(silences):
    kinds = Counter(s.tags[-1] for s in silences)
    assert kinds == {
        "full-turn": 70,
        "short-turn": 10,
        "mid-sentence": 48,
        "filler": 18,
        "after-sentence": 14,
    }


def test_every_recording_holds_the_whole_window(silences):
    for silence in silences:
        info = probe(silence.audio)
        assert (info.sample_rate, info.channels) == (16_000, 1)
        assert 9 <= silence.t <= info.duration_s - 3.6


def test_speech_stops_at_t_and_resumes_only_after_the_gap(silences, levels):
    for silence, level in zip(silences, levels, strict=True):
        gap_s = silence.gap_s or 3.6
        room = level(0.1, gap_s - 0.03)
        assert level(-0.5, 0) > room + 10, silence.id
        assert max(level(at, at + 0.05) for at in np.arange(0.03, gap_s - 0.08, 0.05)) < room + 8, silence.id
        if silence.gap_s:
            # A soft first word can lie close to the room noise.
            assert level(gap_s, gap_s + 0.25) > room + 10, silence.id


def test_speech_is_still_audible_in_the_last_30_ms(levels):
    # A few words fade into the noise of the loudest rooms.
    assert np.mean([level(-0.03, 0) > level(0.05, 0.2) + 3 for level in levels]) > 0.95


@pytest.mark.parametrize("span", [(-1, 0), (-0.1, 0), (-0.02, 0), (0, 0.05), (0.05, 0.2)])
def test_the_level_around_t_does_not_give_the_label_away(levels, span):
    assert 0.35 < label_auc([level(*span) for level in levels]) < 0.65


def test_the_length_of_the_turn_does_not_give_the_label_away(silences):
    assert 0.4 < label_auc([s.turn_s for s in silences]) < 0.6


@pytest.mark.parametrize("name", ["bundled", "bundled-dev"])
def test_every_silence_has_the_words_of_its_text_and_a_pause_has_those_that_follow(name):
    for silence in load_bundled_set(name).silences:
        before = [word for word in silence.words if word.middle < silence.t]
        after = [word.start - silence.t for word in silence.words[len(before) :]]
        assert (silence.words_from, before[-1].end) == ("file", silence.t)
        assert [word.word for word in before][-1:] == silence.text.split()[-1:]
        assert after[:1] == ([] if silence.is_turn_end else [pytest.approx(silence.gap_s, abs=0.001)])
