import os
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
    assert "cut off and gave way counts as finished" in summary["notes"][-1]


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
    tracks = [silero.Track(record(tmp_path / "call.wav", call), channel) for channel in (0, 1)]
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
    ours = speech_regions(silero.listen([silero.Track(audio, 0)], "package").probability[0], pad_s=0.03)
    assert len(ours) >= 2
    assert [span[:2] for span in ours] == [(s["start"] / 16_000, s["end"] / 16_000) for s in theirs]
    assert_the_calls_labels(imported(replay, audio, "--user-channel", 0, "--silero", "package")[1])


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ([0, 1], (), "name the user's with --user-channel"),
        ([0, 1], ("--user-channel", 2), "has no channel 2"),
        ([0], ("--user-channel", 0), "has 1 channel,"),
        ([0, 0], ("--user-channel", 0), "copies of one mix"),
        ([0, 1], ("--user-channel", 0, "--user", "caller"), "no speaker 'caller'"),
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


def test_every_file_that_gives_nothing_is_named_and_the_rest_are_imported(replay, call):
    record(Path("elsewhere/good.wav"), call)
    record(Path("calls/mono.wav"), call[:, 0])
    record(Path("calls/mix.mp3"), call.sum(axis=1, keepdims=True) * (0.8, 0.5))
    record(Path("calls/silent.wav"), call * 0)
    record(Path("calls/voicemail.wav"), call * (1, 0))
    for name in ("text.wav", "empty.m4a", "notes.pdf", "mono.json"):
        Path("calls", name).write_text("" if "empty" in name else '{"cost": 3}')
    Path("calls/linked").symlink_to("../elsewhere")
    Path("calls/loop").symlink_to(".")
    summary, silences = imported(replay, "calls", "--user-channel", 0, "--jobs", 1)
    assert {silence.group for silence in silences} == {"linked/good.wav"}
    reasons = {Path(entry["file"]).name: entry["reason"] for entry in summary["skipped"]}
    causes = {
        "mono.wav": "1 channel",
        "mix.mp3": "copies of one mix",
        "silent.wav": "never speaks",
        "voicemail.wav": "only one channel",
        "text.wav": "can't read",
        "empty.m4a": "is empty",
        "notes.pdf": "not named like a recording",
        "mono.json": "no timed words",
    }
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[name] for name, cause in causes.items())
    printed = replay("import", "calls", "--user-channel", 0, "--jobs", 1).out
    assert all(name in printed for name in causes)


@pytest.mark.parametrize("gains", [(0.01, 0.01), (0.005, 1)])
def test_quiet_calls_are_labelled_as_loud_ones_are(replay, call, gains):
    audio = record(Path("call.wav"), call * gains)
    assert_the_calls_labels(imported(replay, audio, "--user-channel", 0)[1])


@pytest.mark.parametrize(
    ("user", "bot", "flags"),
    [
        ("call_user.wav", "call_bot.wav", ()),
        ("user_20250315_1234.wav", "bot_20250315_1234.flac", ("--user-channel", 0)),
        ("user_20250315_123459.wav", "bot_20250315_123500.wav", ()),
        ("room-7/ann.ogg", "room-7/agent-AJ_x9.ogg", ("--user", "Ann")),
    ],
)
def test_a_track_for_each_party_is_one_call(replay, call, user, bot, flags):
    record(Path("calls", user), call[: 8 * 16_000, 0])
    record(Path("calls", bot), call[:, 1])
    summary, silences = imported(replay, "calls", *flags)
    assert_the_calls_labels(silences)
    assert {(silence.audio.name, silence.channel) for silence in silences} == {(Path(user).name, None)}
    assert [speaker["is_user"] for speaker in summary["speakers"]].count(True) == 1
    assert summary["reply_s"]["p50"] == pytest.approx(4, abs=0.3)
    assert Path(bot).name in Path("silences.review/import.json").read_text()


@pytest.mark.parametrize(("stamp", "late_s"), [("101502", 3), ("101457", -2)])
def test_livekits_tracks_are_lined_up_by_the_times_in_their_names(replay, call, stamp, late_s):
    bot = np.pad(call[:, 1], (32_000, 0))[(2 + late_s) * 16_000 :]
    record(Path("calls/room-user-2025-03-01T101459-TR_a1.ogg"), call[:, 0])
    track = record(Path(f"calls/room-agent-2025-03-01T{stamp}-TR_b2.ogg"), bot)
    cue = f"00:{9.5 - late_s:06.3f} --> 00:{11.5 - late_s:06.3f}"
    track.with_suffix(".vtt").write_text(f"WEBVTT\n\n{cue}\nlet me look\n")
    summary, silences = imported(replay, "calls")
    assert_the_calls_labels(silences)
    assert {silence.audio.name for silence in silences} == {"room-user-2025-03-01T101459-TR_a1.ogg"}
    assert not summary["skipped"]
    assert "may be a second out" in summary["notes"][0]
    assert "silences-audio" in Path("silences.review/import.json").read_text()


def test_a_second_import_reads_the_transcript_again_and_not_the_words_file_made_from_it(replay, call):
    record(Path("calls/call_user.wav"), call[:, 0])
    record(Path("calls/call_bot.wav"), call[:, 1])
    cues = ("00:00.500 --> 00:05.500\n<v Ann>a table please", "00:09.500 --> 00:11.500\n<v Bo>of course")
    Path("calls/call.vtt").write_text("\n\n".join(["WEBVTT", *cues]) + "\n")
    first = imported(replay, "calls", "--user", "user")
    assert Path("calls/call_user.words.json").exists()
    assert imported(replay, "calls", "--user", "user") == first


def test_a_track_that_could_be_of_two_calls_is_in_neither(replay, call):
    for name in ("user 101500", "user 101504", "agent 101502", "user 111500", "agent 111501", "agent 121500"):
        record(Path("calls", name.replace(" ", "-2025-03-01T") + ".wav"), call[:, int("agent" in name)])
    summary, silences = imported(replay, "calls", "--jobs", 1)
    assert {silence.audio.name for silence in silences} == {"user-2025-03-01T111500.wav"}
    assert len(summary["skipped"]) == 4


def test_tracks_are_paired_within_their_own_call_and_its_mix_is_passed_over(replay, call):
    for name in ("call", "call_2"):
        record(Path(f"calls/{name}_user.wav"), call[:, 0])
        record(Path(f"calls/{name}_bot.wav"), call[:, 1])
    record(Path("calls/call_merged.wav"), call.sum(axis=1))
    record(Path("calls/call_3_user.wav"), call[:, 0])
    summary, silences = imported(replay, "calls", "--jobs", 1)
    assert {(s.group, s.audio.name) for s in silences} == {
        ("call", "call_user.wav"),
        ("call_2", "call_2_user.wav"),
    }
    assert [entry["file"] for entry in summary["skipped"]] == [
        "calls/call_merged.wav",
        "calls/call_3_user.wav",
    ]


def test_a_latin_1_file_name_is_imported_and_replayed(replay, call):
    Path("calls").mkdir()
    record(Path("call.wav"), call).rename(os.fsdecode(b"calls/caf\xe9.wav"))
    _, silences = imported(replay, "calls", "--user-channel", 0)
    assert {silence.group for silence in silences} == {"caf\xe9.wav"}
    quick = ("--analyzer", "timer:1.2", "--limit", 2, "--paced", 0, "--jobs", 1, "--json")
    assert replay("--scenarios", "silences.csv", *quick).runs[0]["n_complete"] == 1


def test_a_cut_off_is_kept_and_counted(replay, call):
    call = call.copy()
    call[int(2.9 * 16_000) :, 1][:24_000] += call[int(9.5 * 16_000) :, 1][:24_000]
    summary, silences = imported(replay, record(Path("call.wav"), call), "--user-channel", 0)
    (cut_off,) = [silence for silence in silences if "cut-off" in silence.tags]
    assert (cut_off.label, summary["n_cut_off"]) == ("incomplete", 1)
    assert (cut_off.t, cut_off.b_onset_s, cut_off.gap_s) == pytest.approx((2.5, 0.4, 1), abs=0.2)
    assert "It cut in on 1 of" in replay("import", "call.wav", "--user-channel", 0).out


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
