import shutil

import pytest
import soundfile

from analyzers.published import CLIP_END, HEADS, REPO
from harness.base.cache import recording_hash
from harness.options import DataOptions
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model, find_set
from tests.commands import silence_rows
from tests.fetching.release import HEADSETS, headset_path, wav
from tests.servers import closed_port, hub_at

QUICK = ("--paced", 0, "--jobs", 1, "--cpu-scale", 0)


def defaults():
    return find_set(None).name, find_model(DataOptions()).label


def error_of(finished):
    assert finished.code == 2
    assert finished.err.splitlines()[-1].startswith("replay: ")
    return finished.err.splitlines()[-1]


def test_a_cold_fetch_then_the_main_command_replays_the_fetched_set_and_model(
    replay, hub, mirror, real_data, cache, tmp_path, monkeypatch
):
    for headset, clip in zip(HEADSETS, ["EN2002a", "EN2001e", "EN2009b"], strict=True):
        samples, _ = soundfile.read(real_data / f"ami/clips/{clip}.first30s.flac", dtype="int16")
        mirror.files[headset_path(*headset)] = wav(samples)
    fetched = replay("fetch")
    assert fetched.code == 0
    assert fetched.err.index("1.7 MB of audio") < fetched.err.index("Fetching silences")
    assert mirror.served < 1.2 * 1.616e6
    assert sum(path.stat().st_size for path in cache.rglob("*.flac")) < mirror.served

    monkeypatch.setenv("REPLAY_CACHE", str(shutil.move(cache, tmp_path / "copied")))
    asked = len(hub.requests), len(mirror.requests)
    (run,) = replay("--analyzer", "far15", "--baseline", "none", *QUICK, "--json").runs
    assert (run["scenarios"], run["model"], run["n_complete"]) == ("ami160", "published", 3)
    # The stand-in heads pass far15's threshold at 0.5 s.
    assert run["model_commit_rate"] > 0
    assert "EN2002a.C@10.300" in [row["id"] for row in silence_rows(run["dir"])]
    assert replay("fetch").code == 0
    assert (len(hub.requests), len(mirror.requests)) == asked


def test_a_tag_that_the_set_lacks_is_refused_before_any_audio_is_downloaded(replay, mirror):
    assert "has the tag 'digits'" in error_of(replay("--scenarios", "ami-test", "--tag", "digits"))
    assert not mirror.requests


def test_only_a_whole_fetch_changes_the_default_set(replay, hub, mirror):
    assert defaults()[0] == "bundled"
    assert defaults()[1] != "published"
    assert not hub.requests + mirror.requests
    fetch_set("ami160")
    assert replay("fetch", "--limit", 2).code == replay("fetch", "--scenarios", "ami-dev").code == 0
    assert defaults() == ("bundled", "published")
    replay("fetch")
    assert defaults() == ("ami160", "published")


def test_a_manifest_that_is_not_the_published_one_is_said_to_be_so(replay):
    assert "not the published sample" in replay("fetch").err


def test_models_can_be_fetched_alone(replay, mirror):
    listed = replay("fetch", "--scenarios", "none", "--clip-end", "--stock-fp32").out.splitlines()
    assert [path.rpartition("/")[2] for path in listed[2:]] == ["smart-turn-v3.2-gpu.onnx", CLIP_END]
    assert not mirror.requests


@pytest.mark.parametrize("pattern", ["*.flac", HEADS, "ami_test.csv"])
@pytest.mark.parametrize(
    "harm", [lambda path: path.write_bytes(path.read_bytes()[:-9]), lambda p: p.unlink()]
)
def test_a_damaged_cache_is_an_error_until_fetch_repairs_it(replay, hub, mirror, cache, pattern, harm):
    replay("fetch")
    before = find_set(None).fingerprint(recording_hash), find_model(DataOptions()).fingerprint
    harm(next(cache.rglob(pattern)))
    asked = len(hub.requests), len(mirror.requests)
    assert "replay fetch" in error_of(replay("--analyzer", "far15", *QUICK))
    assert (len(hub.requests), len(mirror.requests)) == asked
    assert replay("fetch").code == 0
    assert (find_set(None).fingerprint(recording_hash), find_model(DataOptions()).fingerprint) == before


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_hub_that_refuses_gives_one_line(replay, hub, status):
    hub.refusal = status
    finished = replay("fetch")
    assert all(part in error_of(finished) for part in (REPO, f"HTTP {status}", "runs the bundled set"))
    assert ("Waiting for" in finished.err) == (status != 403)


@pytest.mark.parametrize("command", [["fetch"], ["--scenarios", "ami160"]])
def test_a_missing_hub_gives_one_line(replay, command):
    with closed_port() as address, hub_at(address):
        finished = replay(*command)
    assert finished.err.startswith("Waiting for")
    assert "bundled set" in error_of(finished)


@pytest.mark.parametrize("missing", [True, False])
def test_without_the_mirror_the_published_model_still_runs(replay, mirror, monkeypatch, impatient, missing):
    mirror.refusal = 403
    with closed_port() as address:
        monkeypatch.setenv("REPLAY_AMI_MIRROR", address if missing else mirror.url)
        line = error_of(replay("fetch"))
    assert ".Headset-" in line
    assert line.endswith("runs the bundled set with the published model")


@pytest.mark.parametrize(
    "flags", [("--scenarios", "amy"), ("--limit", 0), ("--ami-dir", "nowhere"), ("--pinned", "--unpinned")]
)
def test_bad_flags_are_refused_before_any_request(replay, hub, flags):
    error_of(replay("fetch", *flags))
    assert not hub.requests
