import shutil
from pathlib import Path

import numpy as np
import pytest
import soxr

from scenarios.audio import read_audio
from scenarios.labelling import silero
from scenarios.labelling.silero import speech_regions
from tests.importing.imports import imported, refusal
from tests.scenarios.recordings import record


def assert_the_calls_labels(silences):
    """Breaths inside the synthetic sentence are pauses too, but short ones."""
    long = [silence for silence in silences if silence.is_turn_end or silence.gap_s > 0.6]
    assert [silence.label for silence in long] == ["incomplete", "complete"]
    assert [silence.t for silence in long] == pytest.approx([2.5, 5.5], abs=0.2)
    assert long[1].b_onset_s == pytest.approx(4, abs=0.3)


def leaking(call, db, delay_s):
    return call + 10 ** (db / 20) * np.roll(call[:, ::-1], round(delay_s * 16_000), axis=0)


def test_a_bare_call_is_labelled_though_the_agent_takes_seconds(replay, call):
    summary, silences = imported(replay, record(Path("call.wav"), call), "--user-channel", "left")
    assert_the_calls_labels(silences)
    assert {(silence.audio.name, silence.channel) for silence in silences} == {("call.wav", 0)}
    assert "cut off counts as finished" in summary["notes"][-1]


@pytest.mark.parametrize(("db", "delay_s", "gains"), [(-15, 0, 1), (-20, 0.3, 1), (-20, 0, (0.1, 1))])
def test_crosstalk_and_echo_do_not_change_the_labels(replay, call, db, delay_s, gains):
    audio = record(Path("call.wav"), leaking(call, db, delay_s) * gains)
    assert_the_calls_labels(imported(replay, audio, "--user-channel", 0)[1])


def test_a_folder_of_calls_in_several_formats_keeps_each_apart(replay, call):
    swapped = call[:, ::-1]
    record(Path("calls/a/call.wav"), soxr.resample(swapped, 16_000, 8_000), 8_000, subtype="ULAW")
    record(Path("calls/b/call.MP3"), soxr.resample(swapped, 16_000, 44_100), 44_100)
    Path("calls/a/._call.wav").write_bytes(b"left by macOS")
    Path("calls/README.txt").write_text("Two calls")
    _, silences = imported(replay, "calls", "--user-channel", "right", "--jobs", 2)
    for name in ("a/call.wav", "b/call.MP3"):
        assert_the_calls_labels([silence for silence in silences if silence.group == name])


def test_block_size_does_not_change_what_is_heard(tmp_path, call, monkeypatch):
    tracks = [(record(tmp_path / "call.wav", call), channel) for channel in (0, 1)]
    whole = silero.listen(tracks, "pipecat", twice=True)
    monkeypatch.setattr(silero, "_BLOCK", 37 * silero.FRAME)
    np.testing.assert_array_equal(silero.listen(tracks, "pipecat", twice=True), whole)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_regions_match_those_of_sileros_own_package(replay, call):
    package = pytest.importorskip("silero_vad")
    audio = record(Path("call.wav"), call)
    theirs = package.get_speech_timestamps(
        read_audio(audio, channel=0), package.load_silero_vad(onnx=True), min_speech_duration_ms=100
    )
    ours = speech_regions(silero.listen([(audio, 0)], "package").probability[0], decimals=3)
    assert len(ours) >= 2
    assert [span[:2] for span in ours] == [(s["start"] / 16_000, s["end"] / 16_000) for s in theirs]
    assert_the_calls_labels(imported(replay, audio, "--user-channel", 0, "--silero", "package")[1])


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ([0, 1], (), "name the user's with --user-channel"),
        ([0, 1], ("--user-channel", 2), "has no channel 2"),
        ([0], ("--user-channel", 0), "has 1 channel,"),
        ([0, 0], ("--user-channel", 0), "someone else was speaking too"),
        ([0, 1], ("--user-channel", 0, "--user", "caller"), "--user means nothing"),
        ([0, 1], ("--user-channel", 0, "--max-pause", 5000), "--max-pause 5000 is out of range"),
        ([0, 1], ("--user-channel", 0, "--out", "call.wav"), "must name a .csv file"),
    ],
)
def test_a_call_that_cannot_be_labelled_is_refused_with_the_cause(replay, call, columns, flags, cause):
    assert cause in refusal(replay, record(Path("call.wav"), call[:, columns]), *flags)


@pytest.mark.parametrize("frames", [0, 100, 16_000])
def test_a_silent_call_is_refused(replay, frames):
    audio = record(Path("call.wav"), np.zeros((frames, 2)))
    assert "never speaks" in refusal(replay, audio, "--user-channel", 0)


def test_bad_recordings_in_a_folder_are_all_named_before_any_work(replay, call):
    record(Path("calls/a.wav"), call)
    Path("calls/b.wav").write_text("not audio")
    record(Path("calls/c.wav"), call[:, 0])
    (line,) = refusal(replay, "calls", "--user-channel", 0).splitlines()
    assert "b.wav" in line and "c.wav" in line and "a.wav" not in line


def test_a_real_calls_labels_agree_with_those_from_its_rttm(replay, real_data):
    folder = real_data / "two-channel-call"
    _, heard = imported(replay, folder / "call.wav", "--user-channel", 0)
    _, written = imported(replay, folder, "--user-channel", 0, "--user", "caller")
    pairs = [(a, b) for a in heard for b in written if abs(a.t - b.t) <= 0.2]
    assert all(a.label == b.label for a, b in pairs)
    assert len(pairs) >= max(len(heard), len(written)) - 1
    assert sum(a.is_turn_end for a, _ in pairs) == sum(silence.is_turn_end for silence in written) == 4


def test_a_real_call_goes_from_bare_audio_to_a_comparison_in_two_commands(replay, real_data):
    shutil.copy(real_data / "two-channel-call/call.wav", "call.wav")
    assert "Kept: turn ends" in replay("import", "call.wav", "--user-channel", 0, "--out", "calls.csv").out
    quick = ("--analyzer", "timer:1.2", "--limit", 2, "--paced", 0, "--jobs", 1, "--json")
    runs = replay("--scenarios", "calls.csv", *quick).runs
    assert [(run["n_complete"], run["n_incomplete"]) for run in runs] == [(1, 1), (1, 1)]
