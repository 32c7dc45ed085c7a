import random
import shutil

import pytest

from harness.base import cache, software


@pytest.fixture
def hash_after(tmp_path, monkeypatch):
    """The run hash of a copy of the source, once a line has been added to one of its files."""
    for package in ("analyzers", "harness", "scenarios"):
        ignored = shutil.ignore_patterns("bundled", "data", "assets", "__pycache__")
        shutil.copytree(software.ROOT / package, tmp_path / package, ignore=ignored)
    monkeypatch.setattr(software, "ROOT", tmp_path)

    def edit(file):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        with (tmp_path / file).open("a") as source:
            source.write("edited = True\n")
        return software.software.__wrapped__()["source_hash"]

    return edit


def test_the_run_hash_follows_what_decides_outcomes_even_in_a_new_folder_and_nothing_else(hash_after):
    bystanders = ("harness/reports/runs.py", "analyzers/server/app.py", "harness/scoring/outcomes.py")
    assert {hash_after(file) for file in bystanders} == {software.software()["source_hash"]}
    deciding = ("harness/pipeline/call.py", "analyzers/server/model.py", "harness/renamed/call.py")
    assert len({software.software()["source_hash"], *map(hash_after, deciding)}) == 4


def test_source_that_is_named_must_exist():
    assert software.source_hash(*software.BYSTANDERS, *software.AMONG_BYSTANDERS)
    with pytest.raises(FileNotFoundError, match="harness/gone"):
        software.source_hash("harness/gone")


def test_a_long_recording_is_read_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "cache"))
    read, hash_file = [], cache.sha256_of
    monkeypatch.setattr(cache, "sha256_of", lambda path: read.append(path) or hash_file(path))
    path = tmp_path / "call.wav"
    path.write_bytes(bytes(2 << 20))
    first = cache.recording_hash(path)
    assert (cache.recording_hash(path), len(read)) == (first, 1)
    path.write_bytes(bytes(3 << 20))
    assert cache.recording_hash(path) != first


def test_the_cache_drops_its_oldest_entries_at_its_size_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    with cache.open_cache() as kept:
        for number in range(100):
            kept[number] = random.Random(number).randbytes(10_000).hex()
        assert (0 in kept, 99 in kept, kept.volume() < 300_000) == (False, True, True)
