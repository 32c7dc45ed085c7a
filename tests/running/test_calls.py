"""A recording's silences, played as one call."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from harness.options import ReplayOptions
from harness.pipeline import source
from harness.pipeline.clip import Clip, Cue, cut_log
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration, VadSettings
from harness.running.replay import _paced_silences, run_replay
from harness.running.worker import hear, replay_fast
from harness.store.read import load_run
from harness.store.summary import summarise
from scenarios.manifest import write_manifest
from scenarios.passes import Pass, plan_passes
from scenarios.sets import load_bundled_set, load_manifest_set
from scenarios.silence import Silence
from scenarios.window import read_window
from tests.commands import silence_rows

TIMER = ("--analyzer", "timer:1", "--baseline", "none", "--paced", 0, "--cpu-scale", 0, "--jobs", 1, "--json")
# Seconds of silence after each utterance. The caller starts again soon after the first turn end.
SCRIPT = [("incomplete", 0.6)] * 6 + [
    ("complete", 1.2),
    ("incomplete", 1.6),
    ("complete", 6.0),
    ("complete", None),
]


def write_call(folder, rate=16000, gain=1.0):
    """Two seconds of speech before each silence of the script."""
    window = read_window(
        next(s for s in load_bundled_set("bundled").silences if s.is_turn_end and s.turn_s > 2)
    )
    speech = window.samples[window.offset - 32000 : window.offset] / 32768 * gain
    path, parts, silences = folder / "call.wav", [np.zeros(8000)], []
    for label, gap_s in SCRIPT:
        t = (sum(map(len, parts)) + len(speech)) / 16000
        silences.append(Silence(f"s{len(silences)}", path, t, label, gap_s))
        parts += [speech, np.zeros(round((gap_s or 1) * 16000))]
    soundfile.write(path, soxr.resample(np.concatenate(parts), 16000, rate), rate)
    write_manifest(folder / "call.csv", silences)
    return folder / "call.csv"


@pytest.mark.parametrize(
    "pipeline", [(), ("--stt-latency", "0.1-0.4", "--llm-latency", "2.5-3")], ids=["turns", "agent"]
)
def test_a_call_ends_its_silences_as_they_end_alone(replay, tmp_path, pipeline):
    arguments = (*TIMER, *pipeline, "--scenarios", write_call(tmp_path))
    [call], [alone] = replay(*arguments).runs, replay(*arguments, "--isolated").runs
    assert (call["settings"]["isolated"], alone["settings"]["isolated"]) == (False, True)
    assert call["counts"]["split_rate"] == [1, 7]
    assert (call["counts"], call["ended_by"]) == (alone["counts"], alone["ended_by"])
    for ours, theirs in zip(*(load_run(run["dir"]).outcomes for run in (call, alone)), strict=True):
        if ours.is_turn_end:
            assert (ours.commit_s, ours.response_s) == pytest.approx(
                (theirs.commit_s, theirs.response_s), abs=0.07
            )


def test_a_turn_longer_than_a_window_stays_open_and_the_next_is_not_in_its_block(replay, tmp_path):
    [run] = replay(*TIMER, "--scenarios", write_call(tmp_path)).runs
    events = list(load_run(run["dir"]).blocks())[6].events
    assert [event for event in events if event["event"] == "turn_start"] == [
        {"event": "turn_start", "at": -9, "carried": True}
    ]
    after = [event["event"] for event in events if event["at"] > 0]
    assert after == ["vad_stop", "commit", "reply_ready", "reply_heard", "audio_end", "end"]


def test_a_block_has_the_replies_that_cross_its_edges_and_its_own_lateness():
    #  first: |-----0-----|            second: |-----20-----|
    #           call 1 ...... heard ......................... interrupted
    cues = [Cue("first", 9, 0, 0, 12.6), Cue("second", 29, 12.6, 20, 32.6)]
    clip = Clip([(at, b"") for at in range(1, 33)], 16000, cues)
    log = [
        {"event": "llm_call", "at": 3.0, "call": 1, "speculative": False},
        {"event": "reply_heard", "at": 4.0, "call": 1},
        {"event": "turn_start", "at": 18.0},
        {"event": "reply_interrupted", "at": 18.0, "call": 1},
        {"event": "audio_end", "at": 23.0},
        {"event": "end", "at": 23.0},
    ]
    openings = {cue.silence_id: {"event": "audio_start", "at": 0} for cue in cues}
    first, second = cut_log(log, clip, openings, [0.001] * 19 + [0.05] * 13)
    assert [(event["event"], event["at"]) for event in first] == [
        *[("audio_start", -9), ("llm_call", 3), ("audio_end", 3.6), ("reply_heard", 4), ("end", 4)]
    ]
    assert [(event["event"], event["at"]) for event in second[:4]] == [
        *[("audio_start", -9), ("llm_call", -9), ("turn_start", -2), ("reply_interrupted", -2)]
    ]
    assert (first[-1]["late_ms_max"], second[-1]["late_ms_max"]) == (1, 50)


def test_a_call_that_was_cut_short_resumes_in_mid_pass(replay, tmp_path):
    arguments = (*TIMER, "--scenarios", write_call(tmp_path))
    [run] = replay(*arguments).runs
    log = Path(run["dir"]) / "events.jsonl"
    whole = log.read_bytes()
    log.write_bytes(whole[: len(whole) // 2])
    assert "resumed after" in replay(*arguments).err
    assert log.read_bytes() == whole


def test_a_quiet_caller_opens_no_turn_unless_clean_levels_them(replay, tmp_path):
    arguments = (*TIMER, "--scenarios", write_call(tmp_path, gain=0.003), "--limit", 2)

    def heard(*conditions):
        runs = replay(*arguments, *(f"--condition={each}" for each in conditions)).runs
        opened = [{row["ended_by"] for row in silence_rows(run["dir"])} != {"never_opened"} for run in runs]
        return dict(zip((run["settings"]["condition"] for run in runs), opened, strict=True))

    assert heard() == {"as-recorded": False}
    assert heard("drop:1") == {"as-recorded+drop:1": False}
    assert heard("clean", "drop:1") == {"clean": True, "drop:1": True}


def test_a_telephone_recording_reaches_the_analyzer_at_8_khz_untouched(replay, tmp_path):
    (tmp_path / "spy.py").write_text(
        "from analyzers.timer import TimerAnalyzer\n"
        "class Spy(TimerAnalyzer):\n"
        "    def append_audio(self, buffer, is_speech):\n"
        f"        open({str(tmp_path)!r} + f'/{{self.sample_rate}}.pcm', 'ab').write(buffer)\n"
        "        return super().append_audio(buffer, is_speech)\n"
    )
    manifest = write_call(tmp_path, rate=8000, gain=0.3)
    assert replay(*TIMER[2:], "--analyzer", "spy.py", "--clock", "fast", "--scenarios", manifest).runs
    recorded, _ = soundfile.read(tmp_path / "call.wav", dtype="int16", frames=15 * 8000)
    assert np.array_equal(np.fromfile(tmp_path / "8000.pcm", np.int16)[: len(recorded)], recorded)


def test_outcomes_come_before_cost_which_is_measured_on_the_start_of_the_call(tmp_path):
    options = ReplayOptions(
        analyzer=["timer:1"], baseline="none", scenarios=write_call(tmp_path), paced=1, jobs=1
    )
    early = []
    [run] = run_replay(
        replace(options, out=tmp_path), on_outcomes=lambda runs: early.extend(map(summarise, runs))
    )
    [before], after = early, summarise(run)
    assert (before["core_share"], before["counts"]) == (None, after["counts"])
    assert after["core_share"] > 0
    assert [outcome.id for outcome in run.paced_outcomes] == ["s0"]


def test_the_paced_silences_are_those_that_need_least_of_their_pass(tmp_path):
    found = load_manifest_set(write_call(tmp_path))
    later = replace(found.silences[6], id="later", t=100.0)
    found = replace(found, silences=(*found.silences, later))
    for count, ids in ((0, []), (2, ["s0", "later"]), (3, ["s0", "s1", "later"])):
        chosen = _paced_silences(found, plan_passes(found.silences), count)
        assert [one_pass.silences[position].id for one_pass, position in chosen] == ids


def test_the_vads_pass_is_reused_only_for_the_same_frames_and_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path))
    recorded, record = [], source._record_vad
    monkeypatch.setattr(source, "_record_vad", lambda *given: recorded.append(1) or record(*given))
    timer = Configuration(Timer("timer", 1), cpu_scale=0)
    one_pass = Pass.of(load_bundled_set("bundled").silences[0])
    assert hear(timer, one_pass)[1] == hear(timer, one_pass)[1]
    hear(replace(timer, analyzer=Timer("timer", 2)), one_pass)
    assert len(recorded) == 1
    hear(replace(timer, vad=VadSettings(confidence=0.5)), one_pass)
    hear(replace(timer, frame_ms=10), one_pass)
    assert len(recorded) == 3


@pytest.mark.parametrize(("isolated", "vad_passes"), [(True, 1), (False, 2)])
def test_windows_of_two_lengths_share_a_vad_pass_if_one_begins_the_other(
    tmp_path, monkeypatch, isolated, vad_passes
):
    one_pass = plan_passes(load_manifest_set(write_call(tmp_path)).silences, isolated)[0]
    short, long = (Configuration(Timer("timer", seconds), cpu_scale=0) for seconds in (1, 4))
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "alone"))
    alone = [hear(each, one_pass)[1] for each in (short, long)]
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "together"))
    recorded, record = [], source._record_vad
    monkeypatch.setattr(source, "_record_vad", lambda *given: recorded.append(1) or record(*given))
    assert replay_fast([short, long], one_pass) == alone
    assert len(recorded) == vad_passes
