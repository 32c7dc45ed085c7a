import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.base.cache import recording_hash
from scenarios.errors import ScenarioError
from scenarios.sets import ScenarioSet, load_bundled_set, load_manifest_set
from scenarios.silence import Silence
from tests.scenarios.recordings import record, talk


def labelled(labels):
    return ScenarioSet(
        "set", tuple(Silence(str(i), Path("a.wav"), i, label) for i, label in enumerate(labels))
    )


@pytest.fixture
def manifest(tmp_path):
    record(tmp_path / "calls/a.wav", talk(3))
    path = tmp_path / "calls/silences.csv"
    path.write_text("audio,t,label,tags\na.wav,1,end,synthetic\na.wav,2,end,digits|Synthetic\n")
    return path


@given(st.lists(st.sampled_from(["complete", "incomplete"]), max_size=30), st.integers(1, 35))
def test_a_limit_keeps_order_and_is_as_balanced_as_the_set_allows(labels, n):
    kept = labelled(labels).limited(n).silences
    positions = [silence.t for silence in kept]
    assert len(kept) == min(n, len(labels))
    assert positions == sorted(set(positions))
    for label in ("complete", "incomplete"):
        assert sum(silence.label == label for silence in kept) >= min(n // 2, labels.count(label))


def test_a_limit_is_spread_over_the_set():
    limited = labelled(["complete"] * 20 + ["incomplete"] * 80).limited(4)
    assert (limited.name, [silence.t for silence in limited.silences]) == ("set", [5, 15, 40, 80])


def test_a_limit_of_nothing_is_refused():
    with pytest.raises(ScenarioError, match="1 or more"):
        labelled(["complete"]).limited(0)


def test_the_fingerprint_survives_a_move(manifest, tmp_path):
    moved = shutil.copytree(manifest.parent, tmp_path / "elsewhere") / manifest.name
    assert load_manifest_set(moved).fingerprint(recording_hash) == load_manifest_set(manifest).fingerprint(
        recording_hash
    )


def test_the_fingerprint_changes_with_any_label_or_the_audio(manifest):
    original = load_manifest_set(manifest)
    first, second = original.silences
    changes = [{}, {"t": 1.001}, {"label": "incomplete"}, {"gap_s": 1.0}, {"b_onset_s": 1.0}, {"id": "x"}]
    prints = {
        replace(original, silences=(replace(first, **c), second)).fingerprint(recording_hash) for c in changes
    }
    record(first.audio, talk(3, (0, 1)))
    assert len(prints | {original.fingerprint(recording_hash)}) == len(changes) + 1


def test_a_set_is_named_after_its_folder_and_file(manifest, monkeypatch):
    monkeypatch.chdir(manifest.parent)
    assert load_manifest_set(Path("silences.csv")).name == "calls/silences.csv"


def test_a_set_is_synthetic_only_when_every_row_is(manifest):
    assert load_manifest_set(manifest).synthetic
    manifest.write_text(manifest.read_text() + "a.wav,3,end,\n")
    assert not load_manifest_set(manifest).synthetic


def test_an_unknown_bundled_set_names_the_known_ones():
    with pytest.raises(ScenarioError, match="bundled or bundled-dev"):
        load_bundled_set("bundled-test")
