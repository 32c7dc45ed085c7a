import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest

from scenarios.audio import read_audio, to_samples
from scenarios.manifest import read_manifest
from scenarios.words import read_words, words_path
from tests.importing.imports import imported, refusal
from tests.scenarios.recordings import encode, record

# For the `call` fixture, with times as loose as a transcriber's.
SAID = [(0, 0.4, 2.9, "I would like"), (0, 3.3, 5.9, "a table, please."), (1, 9.3, 11.8, "For how many?")]
WORDS = [
    (who, round(start + i * (end - start) / 3, 2), round(start + (i + 1) * (end - start) / 3, 2), word)
    for who, start, end, text in SAID
    for i, word in enumerate(text.split())
]


def timed(rows, key, speaker=None, scale=1):
    return [
        {key: text, "start": start * scale, "end": end * scale} | (speaker(who) if speaker else {})
        for who, start, end, text in rows
    ]


def deepgram(*channels):
    return {"metadata": {}, "results": {"channels": [{"alternatives": [{"words": w}]} for w in channels]}}


def captions(mark, cue, header=""):
    times = [[f"00:00:{time:06.3f}".replace(".", mark) for time in row[1:3]] for row in SAID]
    cues = (f"{n + 1}\n{a} --> {b}\n{cue(n, SAID[n][0], SAID[n][3])}\n" for n, (a, b) in enumerate(times))
    return header + "\n".join(cues)


def letters(who):
    return {"speaker": "AB"[who]}


def pyannote(who):
    return {"speaker": f"SPEAKER_0{who}"}


SRT = captions(",", lambda n, who, text: f"{('Caller', 'Agent')[who]}: {text}")
DIARISED = {
    "deepgram.json": (
        "0",
        deepgram(timed(WORDS, "punctuated_word", lambda who: {"word": "x", "speaker": who})),
    ),
    "assemblyai.json": (
        "a",
        {"words": timed(WORDS, "text", letters, 1000), "utterances": None, "error": None},
    ),
    "openai.json": ("A", {"segments": timed(SAID, "text", letters)}),
    "whisperx.json": (
        "0",
        {
            "segments": [
                segment | {"words": [*timed(WORDS[3 * n : 3 * n + 2], "word"), {"word": WORDS[3 * n + 2][3]}]}
                for n, segment in enumerate(timed(SAID, "text", pyannote))
            ]
        },
    ),
    "words.json": ("A", timed(WORDS, "word", lambda who: letters(who) | {"channel": 1 - who})),
    "en.vtt": (
        "Ann Lee",
        captions(
            ".",
            lambda n, who, text: f"<v.loud {('Ann Lee', 'Bot')[who]}><i>{text}</i></v>",
            "WEBVTT\n\nNOTE a\n\n",
        ),
    ),
    "srt": ("caller", SRT),
    "deepgram.srt": ("0", captions(",", lambda n, who, text: f"[speaker {who}]\n" * (n != 1) + text)),
    "whisperx.srt": ("SPEAKER_00", captions(",", lambda n, who, text: f"[SPEAKER_0{who}]: {text}")),
}
BY_CHANNEL = {
    "deepgram.json": deepgram(*(timed([w for w in WORDS if w[0] == who], "word") for who in (0, 1))),
    "assemblyai.json": {"words": timed(WORDS, "text", lambda who: {"channel": str(who + 1)}, 1000)},
    "whisper.json": {"segments": [{"start": 0, "end": 12, "text": "", "words": timed(WORDS, "word")}]},
    "openai.json": {"words": timed(WORDS, "word"), "segments": timed(SAID, "text")},
    "vtt": captions(".", lambda n, who, text: text, "WEBVTT\n\n"),
}


def save(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def assert_labels_and_words(silences):
    long = [silence for silence in silences if silence.is_turn_end or silence.gap_s > 0.6]
    assert [(s.label, s.text) for s in long] == [
        ("incomplete", "I would like"),
        ("complete", "a table, please."),
    ]
    assert [silence.t for silence in long] == pytest.approx([2.5, 5.5], abs=0.15)
    words = [word for word in read_words(words_path(long[0].audio)) if word.channel == long[0].channel]
    assert " ".join(word.word for word in words) == "I would like a table, please."


def level(path, start, end, channel):
    return read_audio(path, to_samples(start), to_samples(end), channel=channel).std()


@pytest.mark.parametrize("ending", DIARISED)
def test_a_diarised_transcript_tells_apart_the_voices_of_one_channel(replay, call, ending):
    user, content = DIARISED[ending]
    audio = record(Path("call.wav"), call.sum(axis=1))
    save(f"call.{ending}", content)
    _, silences = imported(replay, audio, "--user", user)
    assert_labels_and_words(silences)
    split = silences[0].audio
    assert level(split, 3.5, 5.5, 0) == pytest.approx(level(audio, 3.5, 5.5, None), rel=0.01)
    assert level(split, 9.4, 11.6, 0) == pytest.approx(level(audio, 7, 8, None), rel=0.3)
    assert level(split, 9.5, 11.5, 1) == pytest.approx(level(audio, 9.5, 11.5, None), rel=0.01)


@pytest.mark.parametrize("ending", BY_CHANNEL)
def test_a_transcript_gives_the_words_of_a_stereo_call(replay, call, ending):
    record(Path("calls/call.wav"), call)
    save(f"calls/call.{ending}", BY_CHANNEL[ending])
    assert_labels_and_words(imported(replay, "calls", "--user-channel", 0)[1])


def test_the_users_channel_is_found_from_their_name(replay, call):
    audio = encode(Path("call.m4a"), call[:, ::-1])
    _, silences = imported(replay, audio, "--labels", save("other.srt", SRT), "--user", "caller")
    assert_labels_and_words(silences)
    assert {(silence.audio.name, silence.channel) for silence in silences} == {("call.m4a", 1)}


def test_each_track_may_have_a_transcript_of_its_own(replay, call):
    for who, name in enumerate(("user", "bot")):
        record(Path(f"calls/call_{name}.wav"), call[:, who])
        save(f"calls/call_{name}.json", {"segments": timed([row for row in SAID if row[0] == who], "text")})
    assert_labels_and_words(imported(replay, "calls")[1])


def test_a_mix_in_two_channels_takes_speakers_from_labels_and_words_from_a_transcript(replay, call):
    record(Path("calls/call.flac"), np.repeat(call.sum(axis=1, keepdims=True), 2, axis=1))
    save("calls/call.txt", "0.5\t2.5\tcaller\n3.5\t5.5\tcaller\n9.5\t11.5\tagent\n")
    save("calls/call.json", BY_CHANNEL["whisper.json"])
    _, silences = imported(replay, "calls", "--user", "caller")
    assert_labels_and_words(silences)
    assert level(silences[0].audio, 9.4, 11.6, 0) < 0.001


def test_importing_again_changes_nothing_and_no_words_file_is_replaced(replay, call):
    record(Path("call.wav"), call.sum(axis=1)), record(Path("stereo.wav"), call)
    save("call.srt", SRT), save("stereo.srt", SRT)
    command = (".", "--user", "caller", "--jobs", 1)
    first = imported(replay, *command)[1]
    own = save("stereo.words.json", timed(WORDS[:6], "word"))
    before = Path(own).read_bytes()
    summary, second = imported(replay, *command)
    assert (second, summary["earlier_manifest"], Path(own).read_bytes()) == (first, None, before)
    assert "words file that was there" in " ".join(summary["notes"])


def test_words_for_a_read_only_folder_go_beside_the_manifest(replay, call, monkeypatch):
    audio, access = record(Path("archive/call.wav").absolute(), call), os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != audio.parent and access(path, mode))
    imported(replay, audio, "--labels", save("call.srt", SRT), "--user", "caller")
    assert_labels_and_words(read_manifest(Path("silences.csv")))
    assert list(audio.parent.iterdir()) == [audio]


def test_without_audio_the_transcripts_times_are_used(replay):
    _, silences = imported(replay, save("call.srt", SRT), "--user", "caller")
    assert [(silence.t, silence.label) for silence in silences] == [(2.9, "incomplete"), (5.9, "complete")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", json.dumps(DIARISED["deepgram.json"][1])[:-40], "cut short"),
        ("a.srt", SRT[: SRT.rindex("-->") + 9], "cut short"),
        ("a.srt", SRT + "\n4", "cut short"),
        ("a.srt", SRT.replace("00:00:03,300 -->", "00:00:03,300 ->"), "line 5: not a cue"),
        ("a.json", {"status": "error", "error": "no audio"}, "the service's error"),
        ("a.json", timed(WORDS, "text", lambda who: {"speaker": ("caller", "bot")[who]}, 1000), "not heard"),
        ("a.json", {"text": "I would like"}, "no timed words"),
        ("a.json", [{"word": "I", "start": "soon", "end": 2}], "$[0].start"),
        ("a.json", BY_CHANNEL["whisper.json"], "names no speakers"),
        ("a.srt", SRT.replace("Caller", "Customer"), "speakers are 'Customer', 'Agent'"),
    ],
    ids=range(10),
)
def test_a_transcript_that_cannot_be_used_is_refused_with_the_cause(replay, call, name, content, cause):
    audio = record(Path("call.wav"), call.sum(axis=1))
    assert (
        cause in refusal(replay, audio, "--labels", save(name, content), "--user", "caller").splitlines()[-1]
    )


def test_captions_that_stop_while_the_speech_goes_on_are_refused(replay, call):
    audio = record(Path("call.wav"), np.tile(call.sum(axis=1), 3))
    assert "is cut short" in refusal(replay, audio, save("call.srt", SRT), "--user", "caller")


def test_a_real_interview_in_one_channel_gives_the_labels_of_its_two_channel_copy(replay, real_data):
    folder = real_data / "interviews"
    users = ("--user", "patient", "--user", "doctor")
    _, silences = imported(replay, folder / "one-channel", "--labels", folder / "RES0207.words.json", *users)
    rows = [row for row in csv.DictReader((folder / "test.csv").open()) if row["group"] == "RES0207"]
    found = [
        any(
            abs(s.t - float(row["t"])) <= 0.1 and s.label == row["label"] and row["tags"] in s.id
            for s in silences
        )
        for row in rows
    ]
    assert sum(found) >= 0.9 * len(found)
    quick = ("--analyzer", "timer:1.2", "--limit", 2, "--paced", 0, "--jobs", 1, "--json")
    assert replay("--scenarios", "silences.csv", *quick).runs[0]["n_complete"] == 1
