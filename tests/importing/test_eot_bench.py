import io
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile

from analyzers.files import sha256_of
from harness.sources import eot_bench
from harness.sources.fetch import fetch_set
from scenarios.manifest import read_manifest
from tests.importing.imports import imported, outcomes, refusal
from tests.scenarios.recordings import talk
from tests.servers import serve_hub

pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

SPANS = [(0.3, 0.4), (1.0, 1.2), (1.5, 7.0), (7.5, 8.0)]
EXPECTED = [(1.0, "incomplete", 0.2, None), (7.5, "complete", None, None)]


def encoded():
    file = io.BytesIO()
    soundfile.write(file, talk(8, (0, 7.5)), 16_000, format="WAV")
    return {"bytes": file.getvalue(), "path": "../turn.wav"}


def write_turns(path, audio, ids=("../one", "two"), labels=None):
    spans = [{"start": start, "end": end} for start, end in SPANS]
    for span, label in zip(spans, labels or (), strict=False):
        span["label"] = label
    rows = [{"id": name, "language": "en", "audio": audio, "silence_spans": spans} for name in ids]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


@pytest.mark.parametrize("as_array", [False, True])
def test_the_last_silence_ends_the_turn_and_pauses_out_of_range_are_dropped(replay, as_array):
    audio = {"array": talk(8, (0, 7.5), rate=8_000), "sampling_rate": 8_000} if as_array else encoded()
    summary, _ = imported(replay, write_turns("turns.parquet", audio), "--out", "set/bench.csv")
    silences = read_manifest(Path("set/bench.csv"))
    assert outcomes(silences) == EXPECTED * 2
    assert {silence.audio.parent for silence in silences} == {Path("set/bench-audio").resolve()}
    assert summary["left_out"] == {"short_pause": 2, "long_silence": 2}


def test_a_spans_own_label_wins_over_its_place(replay):
    imported(
        replay, write_turns("a.parquet", encoded(), ["one"], [None, None, "eot", "hold"]), "--out", "a.csv"
    )
    assert outcomes(read_manifest(Path("a.csv"))) == [
        (1.0, "incomplete", 0.2, None),
        (1.5, "complete", None, None),
        (7.5, "incomplete", 0.5, None),
    ]
    assert "'maybe'" in refusal(replay, write_turns("a.parquet", encoded(), labels=["maybe"] * 4))


def test_the_turns_of_a_session_are_one_conversation(replay):
    ids = ("en__7_62__user_turn_001", "en__7_62__user_turn_012", "en__7_63__user_turn_001", "other")
    imported(replay, write_turns("a.parquet", encoded(), ids), "--out", "a.csv")
    groups = [silence.group for silence in read_manifest(Path("a.csv")) if silence.is_turn_end]
    assert groups == ["en__7_62", "en__7_62", "en__7_63", "other"]


def test_a_file_that_is_not_eot_bench_data_is_refused(replay):
    assert "row 1" in refusal(replay, write_turns("a.parquet", {"bytes": b"not audio"}))
    assert "repeats" in refusal(replay, write_turns("a.parquet", encoded(), ids=("one", "one")))
    parquet.write_table(pyarrow.table({"id": [1]}), "a.parquet")
    assert "no audio or silence_spans column" in refusal(replay, "a.parquet")
    Path("a.parquet").write_bytes(b"PAR1")
    assert "not a whole parquet file" in refusal(replay, "a.parquet")


def test_the_named_set_is_downloaded_once_and_survives_an_interrupted_conversion(tmp_path, monkeypatch):
    file = write_turns(tmp_path / "turns.parquet", encoded())
    pinned = replace(eot_bench.ENGLISH, sha256=sha256_of(file))
    monkeypatch.setattr(eot_bench, "ENGLISH", pinned)
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "cache"))

    def interrupt(*_):
        raise KeyboardInterrupt

    with serve_hub() as hub:
        hub.add(pinned.repo, pinned.name, file.read_bytes(), repo_type="dataset", revision=pinned.revision)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(eot_bench, "write_output", interrupt)
            fetch_set("eot-bench")
        hub.requests.clear()
        found = fetch_set("eot-bench")
        pinned.path.unlink()
        assert fetch_set("eot-bench") == found
        assert hub.requests == []
    assert (found.name, outcomes(found.silences)) == ("eot-bench", EXPECTED * 2)
