from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.base.events import Block
from harness.plan.grid import Latency
from harness.scoring.outcomes import score_silence
from tests.agent.scripts import FRAME_S, agent, named, play

TURN_END = [1.0, 2.5]


def steps(low, high):
    """On the frames' grid, so that transcripts, replies and decisions often fall at the same moment."""
    return st.integers(round(low / FRAME_S), round(high / FRAME_S)).map(lambda count: count * FRAME_S)


talk = st.lists(st.tuples(steps(0.1, 0.8), steps(0.1, 1.6)), min_size=1, max_size=3).map(
    lambda pairs: [seconds for pair in pairs for seconds in pair] + [0.4, 1.8]
)
rules = st.tuples(steps(0.2, 0.8), steps(0, 0.6)).map(lambda pair: (sum(pair), pair[0]))
services = st.builds(agent, stt=steps(0, 1), voice=steps(0, 0.3), change=st.sampled_from([0, 1]))


def calls(outcome):
    return outcome.llm_calls, outcome.llm_calls_used


@pytest.mark.parametrize(
    ("eager_s", "services", "response_s", "started"),
    [
        pytest.param(None, agent(), 2.0, 1, id="no speculation"),
        pytest.param(0.2, agent(), 1.2, 1, id="held until the commit"),
        pytest.param(0.5, agent(stt=0.3), 1.3, 1, id="transcript before the eager point"),
        pytest.param(0.2, agent(stt=0.3), 1.2, 1, id="transcript after the eager point"),
        pytest.param(0.2, agent(change=1), 1.2, 2, id="transcript changes"),
        pytest.param(None, agent(change=1), 2.0, 1, id="a change needs a speculation"),
        pytest.param(None, agent(stt=1.5), 2.3, 1, id="the commit waits for the transcript"),
        pytest.param(0.2, agent(voice=0.3), 1.5, 1, id="speculation hides no voice latency"),
    ],
)
def test_a_turn_end_is_answered_once_when_its_services_allow(eager_s, services, response_s, started):
    _, outcome = play(TURN_END, 1.2, eager_s, agent=services)
    assert outcome.response_s == pytest.approx(response_s, abs=0.001)
    assert calls(outcome) == (started, 1)


@pytest.mark.parametrize("services", [None, agent()], ids=["turns", "agent"])
def test_talk_over_lasts_from_the_first_sound_until_the_vad_hears_the_user(services):
    # commit 0.4, reply 1.2, the user resumes 1.5, the VAD hears it 1.7
    _, outcome = play([1.0, 1.5, 0.5, 0.1], 0.4, agent=services)
    assert (outcome.talk_over, calls(outcome)) == (True, (1, 1))
    assert outcome.talk_over_s == pytest.approx(0.5)


@pytest.mark.parametrize("services", [None, agent()], ids=["turns", "agent"])
def test_a_split_that_is_interrupted_in_time_wastes_a_call_in_silence(services):
    events, outcome = play([1.0, 0.6, 1.0, 0.1], 0.4, agent=services)
    assert (outcome.split, outcome.talk_over, outcome.talk_over_s, calls(outcome)) == (
        True,
        False,
        None,
        (1, 0),
    )
    assert not named(events, "reply_heard")


@pytest.mark.parametrize("eager_s", [None, 0.2])
def test_a_commit_on_the_frame_where_the_user_resumes_is_not_answered(eager_s):
    events, _ = play([1.0, 0.2, 1.5, 0.1], 0.4, eager_s, agent=agent(change=1))
    assert named(events, "commit")[0]["at"] == named(events, "turn_start")[1]["at"]
    assert not named(events, "reply_heard")


def test_a_speculation_on_the_frame_where_the_user_resumes_is_withdrawn():
    events, _ = play([1.0, 0.3, 1.5, 0.1], 1.2, 0.5, agent=agent())
    assert named(events, "eager")[0]["at"] == named(events, "cancel")[0]["at"]
    assert not named(events, "reply_ready")


def test_a_turn_that_never_ends_calls_no_llm_when_the_pipeline_stops():
    events, outcome = play([1.0, 0.6], 1.2, agent=agent())
    assert (outcome.ended_by, outcome.response_s, named(events, "llm_call")) == ("never_ended", None, [])


def test_a_reply_slower_than_the_audio_is_still_heard():
    _, outcome = play(TURN_END, 1.2, llm=Latency(30, 30), agent=agent(voice=5))
    assert outcome.response_s == pytest.approx(36.2)


@settings(max_examples=30)
@given(talk, rules, steps(0, 1.2), services)
def test_only_committed_replies_are_heard_once_a_turn_and_confirming_calls_no_llm(
    lengths, rule, llm, services
):
    events, _ = play(lengths, *rule, llm=Latency(llm, llm), agent=services)
    turns = []
    for event in events.events:
        if event["event"] == "turn_start":
            turns.append(Block(events.labels, [event]))
        elif turns:
            turns[-1].events.append(event)

    withdrawn, speculation = set(), None
    for event in events.events:
        match event:
            case {"event": "llm_call", "speculative": True, "call": speculation}:
                pass
            case {"event": "cancel"}:
                withdrawn.add(speculation)
            case {"event": "reply_heard", "call": call}:
                assert call not in withdrawn

    for turn, following in zip_longest(turns, turns[1:]):
        commits, own = named(turn, "commit"), {call["call"] for call in named(turn, "llm_call")}
        heard = [reply for reply in named(events, "reply_heard") if reply["call"] in own]
        ordinary = [call for call in named(turn, "llm_call") if not call["speculative"]]
        assert len(heard) <= len(commits) <= 1
        assert all(reply["at"] >= commits[0]["at"] for reply in heard)
        assert not following or all(reply["at"] <= following.events[0]["at"] for reply in heard)
        assert len(ordinary) <= sum(not commit["confirmed"] for commit in commits)
    assert len(heard) == 1, "the last turn goes unanswered"


@settings(max_examples=15)
@given(talk, rules, steps(0, 1.2))
def test_with_an_instant_stt_both_pipelines_agree(lengths, rule, llm):
    llm += FRAME_S / 2  # so that no reply ties with an interruption
    computed_log, computed = play(lengths, *rule, llm=Latency(llm, llm))
    observed_log, observed = play(lengths, *rule, llm=Latency(llm, llm), agent=agent())
    for name in ("eager", "cancel", "commit", "reply_heard"):
        expected = [event["at"] for event in named(computed_log, name)]
        assert [event["at"] for event in named(observed_log, name)] == pytest.approx(expected, abs=FRAME_S)
    assert (observed.talk_over, calls(observed)) == (computed.talk_over, calls(computed))
    assert observed.talk_over_s == pytest.approx(computed.talk_over_s, abs=FRAME_S)


def test_a_spread_gives_each_silence_one_latency_whatever_the_analyzer_or_pipeline():
    spread = {"llm": Latency(0.5, 1.2)}
    drawn = set()
    for silence_id in "abc":
        log, plain = play(TURN_END, 0.4, silence_id=silence_id, **spread)
        _, eager = play(TURN_END, 0.6, 0.2, silence_id=silence_id, agent=agent(), **spread)
        latency = named(log, "audio_start")[0]["llm_s"]
        assert 0.5 <= latency <= 1.2
        assert plain.response_s == named(log, "reply_heard")[0]["at"] == pytest.approx(0.4 + latency)
        assert eager.response_s == pytest.approx(0.2 + latency)
        assert score_silence(log, 2.0, 3.2).response_s == pytest.approx(2.4)
        drawn.add(latency)
    assert len(drawn) == 3
