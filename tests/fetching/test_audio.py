import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.base.cache import recording_hash
from harness.base.progress import notify
from harness.errors import BadInput
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_set
from scenarios.ami.excerpts import Excerpt, ExcerptStore, merge, read_layout
from scenarios.ami.mirror import Mirror
from scenarios.audio import read_audio
from scenarios.manifest import parse_manifest, read_manifest, write_manifest
from scenarios.window import read_window
from tests.fetching.release import HEADER, HEADSETS, ROWS, headset_path, noise, wav

FIRST = headset_path(*HEADSETS[0])
# The windows cover 0-13.9 and 19.9-30 s, 3.7-17.6 s, and 8.9-21.5 s.
NEEDED_BYTES = (13.9 + 10.1 + 13.9 + 12.6) * 32000
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def corpus(mirror, tmp_path):
    """Copies the mirror's whole files to disk, and gives the manifest beside them."""

    def copy():
        for path, data in mirror.files.items():
            (tmp_path / f"corpus{path}").parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / f"corpus{path}").write_bytes(data)
        (tmp_path / "corpus/all.csv").write_text(HEADER + ROWS)
        return tmp_path / "corpus/all.csv"

    return copy


def assert_same_windows(fetched, manifest):
    whole = read_manifest(manifest)
    assert [(s.id, s.t, s.group) for s in fetched] == [(s.id, s.t, s.group) for s in whole]
    for ours, theirs in zip(map(read_window, fetched), map(read_window, whole), strict=True):
        assert ours.offset == theirs.offset
        np.testing.assert_array_equal(ours.samples, theirs.samples)


def test_overlapping_windows_are_fetched_once_and_equal_those_of_whole_files(mirror, corpus):
    assert_same_windows(fetch_set("ami-test").silences, corpus())
    assert mirror.served == pytest.approx(NEEDED_BYTES, abs=1000)
    assert len(mirror.requests) == 3 + 4  # headers and stretches


@pytest.mark.parametrize(
    "faults",
    [(403, 403, None, 403), ("cut", None, "cut", "cut", 503), (None, "shifted")],
    ids=["refused", "cut", "wrong range"],
)
def test_passing_faults_change_nothing_and_cost_little(mirror, corpus, faults):
    mirror.fail(FIRST, *faults)
    assert_same_windows(fetch_set("ami-test").silences, corpus())
    assert mirror.next_fault(FIRST) is None
    assert mirror.served <= NEEDED_BYTES * (1.3 if "shifted" in faults else 1.01)


@pytest.mark.parametrize("faults", [(), ("cut",)])
def test_a_server_that_ignores_ranges_is_asked_for_each_file_once(mirror, corpus, faults, caplog):
    mirror.honours_ranges = False
    mirror.fail(FIRST, *faults)
    assert_same_windows(fetch_set("ami-test").silences, corpus())
    assert len(mirror.requests) == 3 + len(faults)
    assert caplog.text.count("ignores byte ranges") == 1


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_extra_chunks_and_a_second_channel_are_left_out(mirror, corpus, honours_ranges):
    mirror.honours_ranges = honours_ranges
    mirror.files[FIRST] = wav(noise(30, channels=2), before=b"data" * 1000 + b"x", after=b"\x7f" * 200_000)
    assert_same_windows(fetch_set("ami-test").silences, corpus())


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"<html>Sign in</html>", "not a WAV file"),
        (wav(noise(30), rate=8000), "16 kHz"),
        (wav(noise(20)), "ends before the silence at 28.9 s"),
        (wav(noise(30))[:-9000], "ends before its header says"),
    ],
    ids=["page", "rate", "short", "truncated"],
)
def test_a_wrong_recording_is_refused(mirror, content, problem):
    mirror.files[FIRST] = content
    with pytest.raises(BadInput, match=problem):
        fetch_set("ami-test")


def test_a_failed_fetch_keeps_whole_windows_only_and_resumes(mirror, corpus, cache, impatient):
    mirror.fail(FIRST, None, None, "cut")
    with pytest.raises(BadInput, match=r"EN2002a\.Headset-2\.wav"):
        fetch_set("ami-test")
    assert len(list(cache.glob("ami/EN2002a*/*.flac"))) == 2
    mirror.requests.clear()
    assert_same_windows(fetch_set("ami-test").silences, corpus())
    assert len([path for _, path, _ in mirror.requests if path == FIRST]) == 2


def test_two_fetches_at_once_share_the_work(mirror, corpus, cache):
    store, silences = ExcerptStore(cache), parse_manifest(corpus())
    excerpts = [Excerpt.around(silence) for silence in silences]
    with ThreadPoolExecutor() as pool, closing(Mirror(notify)) as headsets:
        list(pool.map(lambda _: store.fill(excerpts, headsets, lambda: None), range(2)))
    assert_same_windows([store.with_audio(silence) for silence in silences], corpus())
    assert mirror.served == pytest.approx(NEEDED_BYTES, abs=1000)


def test_a_limit_fetches_only_its_silences_and_leaves_no_trace_on_the_whole_set(
    mirror, monkeypatch, tmp_path
):
    assert len(fetch_set("ami-test", 2).silences) == 2
    assert mirror.served < 2 * 12.7 * 32000
    grown = fetch_set("ami-test").fingerprint(recording_hash)
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "other"))
    assert fetch_set("ami-test").fingerprint(recording_hash) == grown


def test_looking_a_set_up_downloads_nothing(hub, mirror):
    with pytest.raises(BadInput, match="replay fetch"):
        find_set("ami-test")
    assert not hub.requests + mirror.requests
    assert fetch_set("ami-test") == find_set("ami-test")


def test_a_longer_window_goes_on_with_room_tone():
    for silence in fetch_set("ami-test").silences:
        standard, longer = read_window(silence).samples, read_window(silence, after_s=8.6).samples
        assert len(longer) == pytest.approx(len(standard) + 5 * 16000, abs=1)
        np.testing.assert_array_equal(longer[: len(standard)], standard)
        assert longer[-16000:].any()


def test_an_excerpt_is_silent_before_its_start_and_works_in_a_manifest(tmp_path, corpus):
    silences = fetch_set("ami-test").silences
    around_start = read_audio(silences[-1].audio, 8 * 16000, 10 * 16000)
    assert len(around_start) == 32000
    assert np.flatnonzero(around_start)[0] == pytest.approx(0.9 * 16000, abs=2)
    write_manifest(tmp_path / "copy.csv", silences)
    assert_same_windows(read_manifest(tmp_path / "copy.csv"), corpus())


def test_a_copy_of_the_corpus_replaces_the_mirror(replay, mirror, corpus):
    assert replay("fetch", "--scenarios", "ami-test", "--ami-dir", corpus().parent).code == 0
    assert_same_windows(fetch_set("ami-test").silences, corpus())
    assert not mirror.requests


def test_a_copy_that_lacks_a_recording_is_refused_before_any_model_is_fetched(replay, corpus, cache):
    folder = corpus().parent
    (folder / FIRST[1:]).unlink()
    finished = replay("fetch", "--ami-dir", folder)
    assert finished.code == 2
    assert "has no EN2002a.Headset-2.wav" in finished.err
    assert not list(cache.rglob("*.onnx"))


@with_fixtures
@given(st.integers(0, 5000), st.integers(0, 50), st.integers(1, 3))
def test_the_samples_are_found_whatever_chunks_surround_them(before, after, channels):
    samples = noise(0.01, channels=channels)
    data = wav(samples, b"x" * before, b"y" * after)
    layout = read_layout("a.wav", lambda first, stop: io.BytesIO(data[first:stop]))
    found = layout.first_channel(data[layout.position(0) : layout.position(layout.frames)])
    np.testing.assert_array_equal(found, samples[:, 0])


@with_fixtures
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 60), st.integers(1, 12))))
def test_merged_spans_cover_each_wanted_sample_once_and_no_other(ranges):
    spans = merge(Excerpt(name, start, start + length, start) for name, start, length in ranges)
    covered = [(span.excerpts[0].recording, i) for span in spans for i in range(span.start, span.stop)]
    assert covered == sorted({(name, start + i) for name, start, length in ranges for i in range(length)})
