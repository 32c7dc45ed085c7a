import json
from pathlib import Path

import pytest

from scenarios.errors import ScenarioError
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence
from scenarios.words import Word, delivered, encode_words, moved, read_words, tags_of, with_words, words_path

CALL = [
    {"word": "number", "start": 0.2, "end": 0.8, "speaker": "agent", "channel": 1},
    {"word": " five", "start": 1.0, "end": 1.4, "speaker": "caller", "channel": 0, "score": 0.9},
    {"word": "[noise]", "start": 1.4, "end": 1.5, "speaker": "caller", "channel": 0},
    {"word": "six", "start": "1.5", "end": 2.2, "speaker": "caller", "channel": 0},
    {"word": "thanks", "start": 3.0, "end": 3.5, "speaker": "agent", "channel": 1},
]


def row(t, text="", gap_s=None, audio=Path("none.wav"), **labels):
    return Silence(str(t), audio, t, "incomplete" if gap_s else "complete", gap_s, text=text, **labels)


def beside(tmp_path, words, encoding="utf-8"):
    recording = tmp_path / "call.2024.wav"
    (tmp_path / "call.2024.words.json").write_text(json.dumps(words), encoding=encoding)
    return recording


def said(words):
    return " ".join(word.word for word in words)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("dropped", "channel"), [("speaker", 0), ("channel", 0), ("channel", None), ("", None)]
)
def test_a_file_gives_the_users_words_by_channel_or_by_speaker(tmp_path, encoding, dropped, channel):
    words = [{key: value for key, value in word.items() if key != dropped} for word in reversed(CALL)]
    [silence] = with_words([row(2.0, "other text", audio=beside(tmp_path, words, encoding), channel=channel)])
    assert (said(silence.words), silence.words_from, silence.all_tags) == ("five six", "file", ["digits"])
    assert silence.words[-1].end == 2.0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ({"words": CALL}, "Expected `array`"),
        ([{"word": "a", "start": 1}], "missing required field `end`"),
        ([{"word": "a", "start": 2, "end": 1}], "runs from 2 to 1"),
        ([{"word": "a", "start": float("nan"), "end": 1}], "runs from nan"),
        ([{"word": "a", "start": 1500, "end": 2000}], "give times in seconds"),
        ([{"word": "a", "start": 1.5, "end": 2, "channel": 1}], "channels from 0"),
    ],
)
def test_a_file_that_cannot_be_right_is_refused_with_its_cause(tmp_path, words, cause):
    with pytest.raises(ScenarioError, match=f"call.2024.words.json.*{cause}"):
        with_words([row(2.0, audio=beside(tmp_path, words), channel=0)])


@pytest.mark.parametrize("name", ["Caller", " caller.", None, ""])
def test_a_word_is_kept_however_its_speaker_is_spelt(tmp_path, name):
    words = [{**word, "channel": None} for word in CALL]
    words[3]["speaker"] = name
    [silence] = with_words([row(2.0, audio=beside(tmp_path, words))])
    assert said(silence.words) == "five six"


def test_written_words_are_read_back(tmp_path):
    words = [Word("très", 0.1, 0.4, 0), Word('"bien"', 0.5, 0.9, speaker="A")]
    words_path(tmp_path / "a.wav").write_bytes(encode_words(words))
    assert read_words(tmp_path / "a.words.json") == words


@pytest.mark.parametrize(
    "texts",
    [
        ("my number is", "<unk> five five", "five six"),
        ("my number is", "my number is five five", "my number is five five five six"),
        ("my number is", "my number is five five", "is five five five six"),
    ],
    ids=["each stretch", "the turn so far", "its last words"],
)
def test_text_is_said_once_and_between_the_labelled_silences(texts):
    rows = with_words([row(5.0, texts[2]), row(2.0, texts[0], 0.5), row(3.2, texts[1], 1.0)])
    words = rows[0].words
    assert (said(words), rows[0].words_from) == ("my number is five five five six", "text")
    assert [(word.start, word.end) for word in words[3:]] == [
        (2.5, 2.85),
        (2.85, 3.2),
        (4.2, 4.6444),
        (4.6444, 5),
    ]


def test_a_silence_with_no_words_says_so():
    assert with_words([row(2.0)])[0].words == ()
    assert [each.words_from for each in with_words([row(2.0, "hello"), row(9.0)])] == ["text", ""]


@pytest.mark.parametrize(
    ("utterance", "tags"),
    [
        ("it is four four eight", ("digits",)),
        ("flat 12B.", ("digits",)),
        ("five oh one", ("digits",)),
        ("send me a new one", ()),
        ("Um, yes please.", ("yes-no",)),
        ("no that was going to be it", ()),
        ("in the, uh", ("filler",)),
        ("okay and do you smoke", ("question",)),
        ("Tomorrow?", ("question",)),
        ("when i got home", ()),
    ],
)
def test_tags(utterance, tags):
    assert tags_of(utterance.split()) == tags


def test_words_change_their_own_fingerprint_and_not_the_sets(tmp_path):
    def loaded(words):
        return ScenarioSet("set", with_words([row(2.0, audio=beside(tmp_path, words))]))

    first, second = loaded(CALL), loaded([*CALL[:3], CALL[3] | {"word": "seven"}])
    assert first.fingerprint(str) == second.fingerprint(str)
    assert first.words_fingerprint() != second.words_fingerprint()


def test_words_are_delivered_after_the_latency_and_move_with_their_audio():
    words = [Word("a", 1.0, 1.4), Word("b", 1.4, 2.0)]
    assert [said(delivered(words, at, 0.3)) for at in (1.6, 1.7, 2.3)] == ["", "a", "a b"]
    assert moved(words, 1.5, 9, 10) == [Word("b", 10, 10.5)]
