import io
import json
import sys

import numpy as np
import pytest
import soundfile
from pipecat.audio.turn.smart_turn._whisper_features import compute_whisper_log_mel_features

from harness.evaluating.clips import Clip, clip_features
from tests.commands import run_command
from tests.scenarios.recordings import talk
from tests.servers import closed_port, hub_at, serve_hub
from tests.standins import model_folder, write_encoder

pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

# The stand-in encoder scores how much of the last 4 s is loud, so noise is complete and silence is not.
NOISE = np.random.default_rng(0).normal(0, 0.1, 5 * 16000)
QUIET = np.zeros(16000)


def encoded(samples, rate=16000, form="FLAC"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=form)
    return file.getvalue()


def row(samples, is_complete, language="eng", **changed):
    audio = {"bytes": encoded(samples), "path": "clip.flac"}
    return {"audio": audio, "endpoint_bool": is_complete, "language": language, "dataset": "a"} | changed


ROWS = [
    row(NOISE, True),
    row(NOISE, True),
    row(NOISE, False),
    row(QUIET, True, "[red]deu\x1b"),
    row(QUIET, True, "[red]deu\x1b"),
    row(QUIET, False, None),
]


def write_clips(path, rows):
    path.parent.mkdir(exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


@pytest.fixture
def clips(capsys, tmp_path):
    def run(*flags, model=model_folder(tmp_path / "model", 0.9)):
        return run_command(capsys, "eval", "--clips", *flags, "--model", model, "--jobs", 1)

    return run


def test_clips_in_a_folder_are_scored_overall_and_by_language_and_source(clips, tmp_path):
    write_clips(tmp_path / "data/0.parquet", ROWS[:2])
    write_clips(tmp_path / "data/1.parquet", ROWS[2:])
    (tmp_path / "data/._0.parquet").write_text("left by macOS")
    found = json.loads(clips(tmp_path, "--json").out)["classifiers"]
    expected = {
        "n": 6,
        "accuracy": 3 / 6,
        "precision": 2 / 3,
        "recall": 2 / 4,
        "f1": 4 / 7,
        "fpr": 1 / 6,
        "fnr": 2 / 6,
    }
    assert found["frozen"]["by_source"] == {"a": expected}
    assert found["frozen"].items() > expected.items()
    assert found["frozen"]["by_language"]["unknown"]["precision"] is None
    assert (found["model"]["recall"], found["model"]["fpr"]) == (1, 2 / 6)
    assert found["model"]["inference_ms"]["mean"] > found["frozen"]["inference_ms"]["mean"] > 0


def test_an_onnx_file_is_run_as_it_is_and_names_stay_text(clips, tmp_path, inline_workers):
    printed = clips(write_clips(tmp_path / "a.parquet", ROWS), model=write_encoder(tmp_path / "one.onnx")).out
    assert "all 6 50.0% 0.667 0.500 0.571 16.7% 33.3%" in " ".join(printed.split())
    assert r"[red]deu\x1b" in printed


@pytest.mark.parametrize("seconds", [2, 11])
def test_features_are_pipecats_on_the_last_8_s_padded_in_front(seconds):
    audio = encoded(talk(seconds, (0.5, seconds - 0.3)))
    samples = soundfile.read(io.BytesIO(audio), dtype="float32")[0]
    expected = compute_whisper_log_mel_features(np.pad(samples, (128000, 0))[-128000:])
    # Whisper mirrors the audio before the first two columns.
    np.testing.assert_allclose(
        clip_features(Clip("", audio, True, "", ""))[:, 2:], expected[:, 2:], atol=3e-3
    )


def test_a_stereo_clip_at_another_rate_is_heard_as_the_same_sound():
    mono, stereo = talk(2, (1, 2), floor=0), np.tile(talk(2, (1, 2), rate=48000, floor=0)[:, None], 2)
    features = [
        clip_features(Clip("", audio, True, "", "")) for audio in (encoded(mono), encoded(stereo, 48000))
    ]
    assert np.abs(features[0] - features[1]).mean() < 0.01


def test_pipecats_set_is_the_default_and_is_downloaded_only_as_needed(clips, tmp_path, inline_workers):
    repo, names = "pipecat-ai/smart-turn-data-v3.2-test", ["README.md", "data/0.parquet", "data/1.parquet"]
    listing = {"id": repo, "siblings": [{"rfilename": name} for name in names]}
    with serve_hub() as hub:
        hub.files[f"/api/datasets/{repo}"] = json.dumps(listing).encode()
        hub.add(repo, names[1], write_clips(tmp_path / "a.parquet", ROWS).read_bytes(), repo_type="dataset")
        found = json.loads(clips("--limit", 2, "--json").out)
    assert (found["n_clips"], found["classifiers"]["model"]["accuracy"]) == (2, 0.5)
    assert not any(path.endswith(names[2]) for _, path, _ in hub.requests)


def test_a_hub_that_is_not_there_gets_one_line(clips):
    with closed_port() as url, hub_at(url):
        refused = clips("hf:some/clips")
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert "can't get the data set" in refused.err


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (None, "no parquet file"),
        (b"not parquet", "not a readable parquet file"),
        ([{"audio": b"x"}], "no endpoint_bool column"),
        ([row(QUIET, None)], "row 1 of a.parquet has endpoint_bool None"),
        ([row(QUIET, "false")], "must be true or false"),
        ([row(QUIET, True, audio={"bytes": None, "path": "a.wav"})], "holds no audio"),
        ([ROWS[0], row(QUIET, True, audio={"bytes": b"junk", "path": ""})], "can't decode row 2"),
    ],
)
def test_bad_clips_are_named_in_one_line(clips, tmp_path, inline_workers, rows, said):
    path = tmp_path / "a.parquet"
    if isinstance(rows, bytes):
        path.write_bytes(rows)
    elif rows:
        write_clips(path, rows)
    refused = clips(path)
    assert (refused.code, refused.out) == (2, "")
    assert said in refused.err.splitlines()[-1]


def test_without_pyarrow_the_extra_is_named(clips, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    refused = clips("a.parquet")
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert "[parquet]" in refused.err
