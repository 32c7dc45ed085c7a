import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile

from scenarios.manifest import write_manifest
from scenarios.sets import load_bundled_set
from tests.commands import silence_rows

QUICK = ("--paced", 0, "--cpu-scale", 0, "--jobs", 1)
TIMER = ("--analyzer", "timer:1", "--baseline", "none", *QUICK)


def short_set(folder, count=2, **changes):
    """Bundled silences cut to start 1 s before `t`, so that pacing them is quick."""
    silences = []
    for silence in load_bundled_set("bundled").limited(count).silences:
        audio, rate = soundfile.read(silence.audio)
        soundfile.write(folder / f"{silence.id}.wav", audio[int((silence.t - 1) * rate) :], rate)
        silences.append(replace(silence, audio=folder / f"{silence.id}.wav", t=1.0, **changes))
    write_manifest(folder / "short.csv", silences)
    return folder / "short.csv"


def test_the_main_job_fills_every_column(replay, tmp_path):
    arguments = (
        "--analyzer",
        "far15",
        "--eager",
        "far15_gen30",
        "--scenarios",
        short_set(tmp_path),
        "--paced",
        1,
    )
    stock, streaming = runs = replay(*arguments, "--json").runs
    assert (stock["name"], streaming["name"]) == ("stock", "far15+far15_gen30")
    for run in runs:
        assert (run["n_complete"], run["n_incomplete"], run["clock"]) == (1, 1, "fast")
        assert 0 < run["core_share"] < 1
        assert 5 < run["rss_added_mb"] < run["rss_mb"]
        assert run["frame_ms_p99"] > 0
        assert run["clock_check"]["silences"] == 1
        assert str(tmp_path) not in (Path(run["dir"]) / "run.json").read_text()
    table = replay(*arguments).out
    assert "synthetic speech" in table
    assert " - " not in table


def test_the_real_clock_agrees_with_the_fast_one_and_reports_lateness(replay, tmp_path):
    arguments = (*TIMER, "--scenarios", short_set(tmp_path), "--json")
    [fast], [real] = replay(*arguments).runs, replay(*arguments, "--clock", "real").runs
    assert fast["late_ms_p99"] is None
    assert real["late_ms_p99"] > 0
    assert real["ended_by"] == fast["ended_by"]
    assert real["commit_s"]["p50"] == pytest.approx(fast["commit_s"]["p50"], abs=0.15)


@pytest.mark.parametrize("columns", [80, 120])
def test_bare_replay_compares_five_configurations_in_one_table(replay, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    finished = replay("--limit", 2, *QUICK)
    lines = finished.out.splitlines()
    assert ["stock", "timer:1.2", "far10", "far15", "far15_gen30"] in [line.split() for line in lines]
    assert max(map(len, lines)) <= columns
    assert "…" not in finished.out
    assert "pipecat" not in finished.err.lower()


def test_free_compute_repeats_exactly_whatever_the_jobs(replay):
    arguments = ("--eager", "far15_gen30", "--limit", 4, "--paced", 0, "--cpu-scale", 0, "--json")
    one, two = (replay(*arguments, "--jobs", jobs, "--out", f"jobs{jobs}").runs for jobs in (1, 2))
    for first, second in zip(one, two, strict=True):
        for name in ("events.jsonl", "silences.csv"):
            assert (Path(first["dir"]) / name).read_bytes() == (Path(second["dir"]) / name).read_bytes()


def test_a_run_cut_short_resumes_and_keeps_what_was_whole(replay):
    [run] = replay(*TIMER, "--limit", 4, "--json").runs
    log = Path(run["dir"]) / "events.jsonl"
    # A mark in the first silence survives only if that silence is not replayed.
    whole = log.read_bytes().replace(b'"peaks": [', b'"peaks": [99, ', 1)
    log.write_bytes(whole[: len(whole) * 6 // 10])
    (Path(run["dir"]) / "run.json").write_text("{")
    assert replay(*TIMER, "--limit", 4, "--json").runs == [run]
    assert log.read_bytes() == whole


def test_changed_settings_or_audio_make_a_new_run(replay, tmp_path):
    arguments = (*TIMER, "--scenarios", short_set(tmp_path), "--json")
    folders = [replay(*arguments).runs[0]["dir"], replay(*arguments, "--vad-stop-secs", 0.3).runs[0]["dir"]]
    first, second = tmp_path.glob("*.wav")
    shutil.copy(first, second)
    folders.append(replay(*arguments).runs[0]["dir"])
    assert len(set(folders)) == 3
    assert all(json.loads((Path(each) / "run.json").read_text())["status"] == "complete" for each in folders)


def test_a_formula_in_a_manifest_stays_text(replay, tmp_path):
    [run] = replay(*TIMER, "--scenarios", short_set(tmp_path, 1, text="=1+1"), "--json").runs
    assert silence_rows(run["dir"])[0]["text"] == "'=1+1"
    assert run["split_rate"] is None


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ("--analyzer far15 --eager far15_gen3", "far15_gen30"),
        ("--analyzer far10 --eager far15_gen30", "--analyzer far15"),
        ("--analyzer far16", "far15"),
        ("--analyzer timer:soon", "number"),
        ("--analyzer timer:1200", "to 20"),
        ("--analyzer missing.json", "missing.json"),
        ("--model mine", "frozen"),
        ("--scenarios mine.csv", "mine.csv"),
        ("--limit 0", "--limit"),
        ("--cpu-scale nan", "--cpu-scale"),
        ("--vad-stop-secs 200", "--vad-stop-secs"),
        ("--clock slow", "real"),
        ("--anlyzer stock", "--analyzer"),
        ("--out /dev/null/runs", "--out"),
    ],
)
def test_bad_input_is_one_line_before_any_work(replay, arguments, mentions):
    finished = replay(*arguments.split())
    assert (finished.code, finished.out) == (2, "")
    [line] = finished.err.splitlines()
    assert mentions in line
    assert not Path("results").exists()


def test_stock_agrees_with_the_reference_figures_on_real_calls(replay, real_data):
    calls = real_data / "calls" / "silences.csv"
    alone = ("--isolated", "--condition", "clean", "--paced", 0, "--cpu-scale", 0, "--json")
    [run] = replay("--analyzer", "stock", "--scenarios", calls, *alone).runs
    assert run["counts"]["published"]["split_rate"] == pytest.approx([22, 45], abs=3)
    assert run["counts"]["published"]["talk_over_rate"] == pytest.approx([14, 45], abs=3)
    assert run["counts"]["model_commit_rate"] == pytest.approx([45, 63], abs=3)
    assert (run["commit_s"]["p50"], run["commit_s"]["p90"]) == pytest.approx((0.28, 3.28), abs=0.03)
