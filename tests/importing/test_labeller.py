from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenarios.importers.ami import gate_by_transcript, open_annotations
from scenarios.labelling.outcome import RULES, label_conversation
from scenarios.labelling.speech import Conversation, Span, Speaker, User, elapsed
from tests.importing.imports import outcomes


def label(user, other, rules="call"):
    speakers = [
        Speaker.from_spans(name, (Span(*s) for s in spans)) for name, spans in (("u", user), ("o", other))
    ]
    return label_conversation(Conversation("c", speakers, [User(speakers[0], Path("c.wav"))]), RULES[rules])


def first_outcome(user, other, rules):
    """The label of the user's first silence, or why it was left out."""
    labelled = label(user, other, rules)
    kept = [silence.label for silence in labelled.silences if silence.t == user[0][1]]
    return kept[0] if kept else next(iter(labelled.left_out))


def test_whoever_speaks_next_decides_the_label():
    # user   0====2 2.5====4          9====11
    # other                  5====8
    labelled = label([(0, 2, "my number is"), (2.5, 4, "four two"), (9, 11)], [(5, 8)])
    assert outcomes(labelled.silences) == [(2, "incomplete", 0.5, 3), (4, "complete", 5, 1)]
    assert [(s.turn_s, s.text) for s in labelled.silences] == [
        (2, "my number is"),
        (3.5, "my number is four two"),
    ]
    assert labelled.left_out == {"tail": 1}


@pytest.mark.parametrize(
    ("user", "other", "in_a_call", "in_a_meeting"),
    [
        pytest.param([(0, 2)], [(8, 10)], "complete", "long_silence", id="slow reply"),
        pytest.param([(0, 2)], [(12.1, 14)], "long_silence", "long_silence", id="no reply in time"),
        pytest.param([(0, 2), (7.1, 9)], [], "long_silence", "long_silence", id="too long for a pause"),
        pytest.param([(0, 2), (7, 9)], [], "incomplete", "incomplete", id="longest pause"),
        pytest.param([(19, 20.0), (20.2, 22)], [], "incomplete", "incomplete", id="shortest pause"),
        pytest.param([(4, 4.3, "yes")], [(0, 2), (5, 7)], "complete", "short_turn", id="one-word answer"),
        pytest.param([(2.3, 2.6, "yes")], [(0, 2), (3.5, 7)], "complete", "no_floor", id="prompt answer"),
        pytest.param([(2.2, 2.5, "mm")], [(0, 2), (2.8, 7)], "short_turn", "no_floor", id="mm in a break"),
        pytest.param([(0, 3)], [(2, 5)], "no_floor", "no_floor", id="talked over"),
        pytest.param([(0, 3)], [(2.8, 5)], "complete", "no_floor", id="early reply"),
        pytest.param([(0, 2), (3.4, 3.8)], [(2.5, 5)], "collision", "collision", id="both start"),
        pytest.param([(0, 2), (4, 6)], [(2.5, 3, "mm-hm")], "incomplete", "incomplete", id="backchannel"),
        pytest.param([(0, 2), (4, 6)], [(2.5, 3, "which one")], "complete", "complete", id="brief question"),
        pytest.param([(0, 2), (4, 6)], [(2.5, 3, "Tuesday")], "complete", "incomplete", id="one-word reply"),
        pytest.param([(0, 2), (3.4, 6)], [(2.5, 5)], "incomplete", "collision", id="cut off"),
        pytest.param([(0, 2), (4, 6)], [(2.5, 3)], "short_reply", "short_reply", id="brief, words unknown"),
    ],
)
def test_calls_and_meetings_have_their_own_rules(user, other, in_a_call, in_a_meeting):
    assert first_outcome(user, other, "call") == in_a_call
    assert first_outcome(user, other, "meeting") == in_a_meeting


@pytest.mark.parametrize(
    ("other", "resumed", "expected"),
    [
        pytest.param((2.6, 6), (3, 5), "cut-off", id="goes on over the reply"),
        pytest.param((2.6, 6), (4.1, 6.5), "cut-off", id="goes on over it late"),
        pytest.param((2.6, 3.2), (2.8, 5), "cut-off", id="the reply stops at once"),
        pytest.param((2.6, 4), (4.3, 6), "cut-off", id="goes on straight after"),
        pytest.param((2.6, 4, "Sure, I can"), (4.3, 6, "on Friday"), "cut-off", id="the same, with words"),
        pytest.param((2.6, 8), (5, 7), "complete", id="interrupts a reply"),
        pytest.param((2.6, 8), (3.8, 4.2), "complete", id="hums over a reply"),
        pytest.param((2.6, 8), (3.8, 5, "Okay, right."), "complete", id="assents over a reply"),
        pytest.param((2.6, 4), (5, 7), "complete", id="answers a short reply"),
        pytest.param((2.6, 6), (6.2, 8), "complete", id="answers a long reply at once"),
        pytest.param((2.6, 4, "For how many?"), (4.3, 6, "four of us"), "complete", id="answers a question"),
        pytest.param((2.6, 3, "No."), (3.2, 6, "then I'll wait"), "complete", id="goes on after an answer"),
        pytest.param((2.6, 3.1, "uh no"), (3, 6, "and do you smoke"), "complete", id="overlaps an answer"),
        pytest.param((2.6, 3.4, "Yes, I"), (3, 6, "on Friday"), "cut-off", id="stops an answer"),
        pytest.param((2.6, 3.2, "pardon me"), (3.4, 6, "I had it"), "complete", id="repeats when asked"),
        pytest.param((2.6, 3.7, "take care now"), (4, 5, "you too, bye"), "complete", id="says goodbye"),
        pytest.param((2.6, 4), (4.3, 4.7, "No."), "complete", id="answers with a bare no"),
        pytest.param((2.6, 4), (4.3, 6, "No, wait"), "cut-off", id="objects"),
        pytest.param((2.6, 3.4, "Mm-hmm."), (3.2, 6), "incomplete", id="the other hums"),
    ],
)
def test_a_cut_off_is_told_from_what_resembles_it(other, resumed, expected):
    first = label([(0, 2), resumed], [other]).silences[0]
    assert (first.t, "cut-off" if "cut-off" in first.tags else first.label) == (2, expected)
    assert first.is_turn_end == (expected == "complete")


def test_a_reply_starts_at_its_first_sound():
    assert outcomes(label([(0, 2)], [(3, 3.4), (4.5, 7)]).silences) == [(2, "complete", None, 1)]


def test_a_reply_labelled_word_by_word_is_one_utterance():
    words = [(3, 3.3, "let"), (3.3, 3.5, "me"), (3.6, 3.9, "see")]
    assert outcomes(label([(0, 2)], words).silences) == [(2, "complete", None, 1)]


def spans_from(steps):
    edges = [step / 10 for step in accumulate(steps)]
    return list(zip(edges[::2], edges[1::2], strict=False))


SPANS = st.lists(st.integers(1, 40), max_size=30).map(spans_from)


@given(SPANS, SPANS, st.sampled_from(list(RULES)))
def test_every_silence_is_accounted_for_and_no_reply_starts_in_a_pause(user, other, rules):
    labelled = label(user, other, rules)
    stops = sum(elapsed(a[1], b[0]) >= 0.2 for a, b in pairwise(user)) + bool(user)
    assert len(labelled.silences) + labelled.left_out.total() == stops
    for silence in labelled.silences:
        if silence.is_turn_end:
            assert any(elapsed(silence.t, start) == silence.b_onset_s for start, _ in other)
        elif "cut-off" not in silence.tags:
            replies = Speaker.from_spans("o", (Span(*span) for span in other)).utterances
            assert not any(0 <= elapsed(silence.t, reply.start) < silence.gap_s for reply in replies)
    assert label(user[::-1], other[::-1], rules) == labelled


def test_regions_far_from_a_speakers_own_words_are_crosstalk():
    regions = [Span(0, 1), Span(4, 4.8), Span(6, 7), Span(8.4, 9)]
    assert gate_by_transcript(regions, [Span(5, 8)]) == regions[1:3]


def test_the_first_published_ami_rows_follow_from_the_annotations(real_data):
    # The headset is not at hand, so these regions are worked back from the published t, gap_s and a_turn_s.
    # The labels, the next onsets and the absence of other rows come from the annotations.
    edges = [
        15.2,
        17.9,
        18.2,
        19.1,
        19.2,
        19.5,
        19.6,
        20.0,
        20.3,
        21.3,
        24.2,
        25.2,
        50.7,
        52.9,
        53.2,
        54.0,
        54.4,
        57,
    ]
    with open_annotations(real_data / "ami/annotations") as annotations:
        speakers = [
            Speaker(name=person.agent, regions=[], utterances=person.utterances, words=person.words)
            for person in annotations.read("EN2002a")
        ]
    speakers[2] = replace(speakers[2], regions=list(map(Span, edges[::2], edges[1::2])))
    meeting = Conversation("EN2002a", speakers, [User(speakers[2], Path("C.wav"))])
    silences = label_conversation(meeting, RULES["meeting"]).silences
    assert outcomes(silences) == [
        (17.9, "incomplete", 0.3, 3.57),
        (20.0, "incomplete", 0.3, 1.47),
        (21.3, "complete", 2.9, 0.17),
        (52.9, "incomplete", 0.3, 53.48),
        (54.0, "incomplete", 0.4, 52.38),
    ]
    assert [silence.turn_s for silence in silences] == [2.7, 4.3, 5.3, 2.2, 3.0]
