from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analyzers.errors import AnalyzerError
from analyzers.models import load_model
from analyzers.network import shared_network
from analyzers.stream import ScoreStream, pcm_to_floats
from harness.base.cache import recording_hash
from harness.evaluating.cache import Workers
from harness.evaluating.scores import LIVE_POINTS, auc, score_set, snapshots
from scenarios.sets import load_bundled_set, load_manifest_set
from scenarios.window import Window, read_window
from tests.offline.sets import tone_set
from tests.scenarios.recordings import record, talk
from tests.standins import model_folder

pytestmark = pytest.mark.usefixtures("inline_workers")


@pytest.fixture
def model(tmp_path):
    return load_model(model_folder(tmp_path / "model"))


@pytest.fixture
def tones(tmp_path):
    return load_manifest_set(tone_set(tmp_path, [None, 0.5, 1.3]))


def scored(model, found):
    """The scores, and how many silences were not in the cache."""
    computed = []
    scores = score_set(model, found, workers=Workers(1, lambda stage, steps: lambda: computed.append(stage)))
    return scores.p_end, len(computed)


@pytest.mark.parametrize("name", ["frozen", "with heads"])
def test_offline_scores_equal_the_live_streams_on_the_same_window(name, model):
    model = load_model(name) if name == "frozen" else model
    found = load_bundled_set("bundled").limited(1)
    window = read_window(found.silences[0])
    audio = pcm_to_floats(window.samples.tobytes())
    stream, live = ScoreStream(shared_network(*model.paths), LIVE_POINTS), []
    for part, is_speech in ((audio[: window.offset], True), (audio[window.offset :], False)):
        for start in range(0, len(part), 320):
            live += stream.advance(part[start : start + 320], is_speech)

    offline = score_set(model, found, LIVE_POINTS)
    assert offline.p_end[0].tolist() == pytest.approx([score.p_end for score in live], abs=1e-6)
    assert offline.p_base[0].tolist() == pytest.approx([score.p_base for score in live], abs=1e-6)


def test_a_pause_is_scored_only_at_points_that_it_outlasts(model, tones):
    assert (~np.isnan(scored(model, tones)[0])).sum(axis=1).tolist() == [7, 2, 5]


def test_a_second_run_computes_nothing_even_on_moved_recordings(model, tones, tmp_path):
    first, computed = scored(model, tones)
    moved = [
        replace(each, audio=each.audio.rename(each.audio.with_suffix(".WAV"))) for each in tones.silences
    ]
    second, again = scored(model, replace(tones, silences=tuple(moved)))
    assert (computed, again) == (3, 0)
    np.testing.assert_array_equal(first, second)


def test_changed_audio_labels_or_heads_are_scored_again(model, tones, tmp_path):
    scored(model, tones)
    first, *rest = tones.silences
    record(first.audio, talk(5, (0.5, 1)))
    assert scored(model, tones)[1] == 1
    assert scored(model, replace(tones, silences=(replace(first, t=0.9), *rest)))[1] == 1
    assert scored(load_model(model_folder(tmp_path / "model", 0.3)), tones)[1] == 3


def test_work_that_is_interrupted_resumes_where_it_was(model, tones):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        score_set(model, tones, workers=Workers(1, lambda stage, steps: interrupt))
    assert scored(model, tones)[1] == 2


def test_two_runs_at_once_agree_and_leave_a_whole_cache(model, tones):
    with ThreadPoolExecutor(2) as threads:
        (one, _), (other, _) = threads.map(scored, [model] * 2, [tones] * 2)
    np.testing.assert_array_equal(one, other)
    assert scored(model, tones)[1] == 0


def test_a_cache_that_cannot_be_written_is_named(model, tones, empty_cache):
    empty_cache.write_text("a file")
    with pytest.raises(AnalyzerError, match="set REPLAY_CACHE"):
        scored(model, tones)


def test_a_long_recording_replaced_by_one_of_the_same_size_gets_a_new_hash(tmp_path):
    path, other = tmp_path / "long.wav", tmp_path / "other.wav"
    path.write_bytes(b"a" * 2_000_000)
    other.write_bytes(b"b" * 2_000_000)
    before, wanted = recording_hash(path), recording_hash(other)
    other.replace(path)
    assert before != recording_hash(path) == wanted


@pytest.mark.parametrize("positions", [[800, 400], [1601]])
def test_positions_out_of_order_or_past_the_window_are_refused(positions):
    window = Window(np.zeros(1600, np.int16), 16000, 0)
    with pytest.raises(ValueError, match="out of order or outside"):
        list(snapshots(window, [(position, 0.0, False) for position in positions]))


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.3, 0.7, 1.0, np.nan]), st.booleans()), min_size=1))
def test_auc_is_the_share_of_pairs_in_the_right_order(rows):
    ends, pauses = ([p for p, is_end in rows if is_end == wanted and p >= 0] for wanted in (True, False))
    pairs = [(end > pause) + (end == pause) / 2 for end in ends for pause in pauses]
    scores, labels = map(np.array, zip(*rows, strict=True))
    assert auc(scores, labels) == (pytest.approx(np.mean(pairs)) if pairs else None)
