from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.reports.explain import Timeline, describe_vad_offset, explain, result_of
from tests.reports.scripted import RESUMES, SPEECH, commit, event, hasty, score, scored, write_run, write_set

LATER = [RESUMES[0], event("vad_stop", 2.7, stop_secs=0.2), score(3, 0.9), commit(3)]


@pytest.mark.parametrize(
    ("label", "events", "result", "words"),
    [
        (
            "complete",
            [*SPEECH, score(0.3, 0.9), commit(0.3)],
            "model",
            "0.900, reaching the threshold of 0.5",
        ),
        (
            "complete",
            [*SPEECH, score(0.3, 0.2), score(0.6, 0.1), commit(3)],
            "backstop",
            "highest score was 0.200",
        ),
        ("complete", [*SPEECH, score(0.3, 0.99, 1.01), commit(3)], "backstop", "a point that never commits"),
        ("complete", [*SPEECH, event("eager", 0.3), commit(1.3, True)], "backstop", "waited 1.30 s"),
        ("complete", SPEECH, "no reply", "No reply came in the 3.6 s"),
        ("complete", [*SPEECH, event("server_failure", 0.3), commit(3)], "backstop", "to the server: 1"),
        (
            "complete",
            [*SPEECH, event("stop_timeout", 3), commit(3)],
            "timeout",
            "stop timeout ended the turn",
        ),
        ("complete", [], "no turn open", "opened no turn"),
        ("complete", [*SPEECH[:2], commit(-0.7)], "cut off", "at -0.70 s, while the caller was still"),
        (
            "incomplete",
            [*SPEECH, commit(0.3), *RESUMES],
            "talk-over",
            "was split. The agent spoke at 1.10 s",
        ),
        (
            "incomplete",
            [*SPEECH, commit(0.8), *RESUMES],
            "talk-over",
            "was split. The agent spoke at 1.60 s",
        ),
        ("incomplete", [*SPEECH, commit(1.0), *RESUMES], "split", "its reply was never heard"),
        ("incomplete", [*SPEECH, commit(1.6), *RESUMES], "split", "but had not yet been heard"),
        ("incomplete", [*SPEECH, event("eager", 0.3), event("cancel", 1.7)], "wasted call", "for nothing"),
        ("incomplete", [*SPEECH, *LATER], "held", "said next was taken as finished at 3.00 s"),
        (
            "incomplete",
            [*SPEECH[:2], commit(-0.3), *RESUMES],
            "talk-over",
            "while the caller was still speaking",
        ),
        ("incomplete", [], "no turn open", "opened no turn"),
    ],
)
def test_each_ending_is_named_and_explained(label, events, result, words):
    outcome, log = scored(label, events)
    assert result_of(outcome) == result
    assert words in explain(Timeline.of(outcome, log, 0.8))


def test_the_vads_offset_is_given_against_the_labels():
    assert "60 ms after" in describe_vad_offset(scored("complete", SPEECH)[0])
    assert "150 ms before" in describe_vad_offset(
        scored("complete", [event("vad_stop", 0.05, stop_secs=0.2)])[0]
    )


_ANY_EVENT = st.one_of(
    st.builds(
        event, st.sampled_from(["vad_start", "turn_start", "eager", "cancel", "reply_heard"]), st.just(0)
    ),
    st.just(event("vad_stop", 0, stop_secs=0.2)),
    st.builds(score, st.just(0), st.floats(0, 1)),
    st.builds(commit, st.just(0), st.booleans()),
)


@given(st.sampled_from(["complete", "incomplete"]), st.dictionaries(st.integers(-200, 360), _ANY_EVENT))
def test_any_order_of_events_is_drawn_and_the_words_account_for_every_stop(label, events):
    outcome, log = scored(label, [each | {"at": at / 100} for at, each in sorted(events.items())])
    timeline = Timeline.of(outcome, log, 0.8)
    for spans in (timeline.vad, timeline.llm):
        edges = [timeline.start, *(edge for span in spans for edge in span), timeline.end]
        assert edges == sorted(edges)
    words = explain(timeline)
    assert all(f"{at:.2f}" in words for at in timeline.times("commit"))
    if outcome.talk_over or outcome.wait_s is not None:
        assert timeline.times("reply_heard")


def test_the_worst_silences_come_first(replay, saved, tmp_path):
    commits = {"s2": 1.0, "s4": 0.3, "s1": 1.0, "s3": 3.0, "s5": 2.0}

    def mixed(silence):
        if silence.is_turn_end:
            return [*SPEECH, commit(commits.get(silence.id, 0.3))]
        return [*SPEECH, *([commit(commits[silence.id]), *RESUMES] if silence.id in commits else LATER)]

    shown = replay("show", write_run(tmp_path, saved.found, mixed), "--worst", 3).out
    listed = [line.split()[:2] for line in shown.splitlines() if line.startswith("s")]
    assert listed == [["s4", "talk-over"], ["s2", "split"], *([id, "backstop"] for id in ("s3", "s5", "s1"))]
    assert "Set: calls/set.csv" in shown
    assert "Clock: fast" in shown


def test_a_timeline_puts_each_mark_at_its_time(replay, saved, monkeypatch):
    monkeypatch.setenv("COLUMNS", "65")  # a column for each 0.1 s
    lines = replay("show", saved.hasty, "s2").out.splitlines()
    first = next(number for number, line in enumerate(lines) if line.startswith("Seconds"))
    assert lines[first : first + 8] == [
        "Seconds -2        -1        0         1         2         3",
        "Speech  █████████████████████",
        "Silence                     │···············",
        "VAD       ━━━━━━━━━━━━━━━━━━━━━━             ━━━━━━━━━━━━━━━━━━━━",
        "Score                       │  *",
        "Eager                       │",
        "Commit                      │  C",
        "Reply                       │  ────────R",
    ]


@pytest.mark.parametrize("arguments", [(), ("s0",)])
def test_manifest_text_stays_text_in_the_terminal(replay, saved, monkeypatch, arguments):
    monkeypatch.setenv("COLUMNS", "200")
    shown = replay("show", saved.hasty, *arguments).out
    assert "[bold red]" in shown
    assert "\x1b" not in shown


def test_no_word_loses_a_letter_at_any_width(replay, tmp_path, monkeypatch):
    text = "transfer four hundred dollars to savings"
    found = write_set(tmp_path / "calls", 3)
    long = replace(found.silences[2], id="interview-number-seven-at-0123.45-left", text=text)
    run = write_run(tmp_path, replace(found, silences=(found.silences[1], long)), hasty)
    for columns in range(76, 90):
        monkeypatch.setenv("COLUMNS", str(columns))
        words = replay("show", run).out.split()
        assert {long.id, *text.split()} <= set(words), columns


def test_a_mistyped_id_gets_the_nearest_one(replay, saved):
    refused = replay("show", saved.hasty, "s399")
    assert (refused.code, refused.out) == (2, "")
    assert "did you mean 's39'" in refused.err


def test_a_score_that_stands_through_falling_thresholds_is_listed_twice(replay, tmp_path):
    def waiting(silence):
        return [*SPEECH, *(score(n / 10, 0.2, 1 - n / 50) for n in range(3, 21)), commit(3)]

    run = write_run(tmp_path, write_set(tmp_path / "calls", 2), waiting)
    said = " ".join(replay("show", run, "s1").out.split())
    assert said.count("score 0.200") == 2
    assert "highest score was 0.200, under the threshold of 0.6." in said


def test_thresholds_have_no_more_digits_than_scores(replay, tmp_path):
    def fitted(silence):
        return [*SPEECH, score(0.3, 0.2, 0.546352) | {"eager_threshold": 0.312345}, commit(3)]

    run = write_run(tmp_path, write_set(tmp_path / "calls", 2), fitted)
    said = " ".join(replay("show", run, "s1").out.split())
    assert "under the threshold of 0.546; eager from 0.312 " in said
    assert "0.5463" not in said
