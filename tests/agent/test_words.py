"""What the STT sends, and what the LLM is given."""

import pytest

from harness.pipeline.clip import load_clip
from harness.plan.grid import Latency, parse_stt_faults
from harness.plan.plugins import Plugin
from scenarios.conditions import parse_condition
from scenarios.passes import Pass, Playback
from scenarios.sets import load_bundled_set
from scenarios.words import spread
from tests.agent.scripts import agent, named, play

SAID = [*spread("my number is", 0, 1), *spread("five six", 1.6, 2.2)]
PAUSE_THEN_END = [1.0, 0.6, 0.6, 4.0]


def texts(block, name):
    return [event["text"] for event in named(block, name)]


def times(block, name):
    return [pytest.approx(event["at"], abs=0.001) for event in named(block, name)]


def listener(heard):
    """A stop strategy that never stops, and keeps each transcript that it is shown."""
    from pipecat.frames.frames import InterimTranscriptionFrame, TranscriptionFrame
    from pipecat.turns.user_stop import BaseUserTurnStopStrategy

    class Listener(BaseUserTurnStopStrategy):
        async def process_frame(self, frame):
            if isinstance(frame, InterimTranscriptionFrame | TranscriptionFrame):
                heard.append((frame.text, getattr(frame, "finalized", "interim")))

    return Plugin("listener", Listener)


@pytest.mark.parametrize("eager_s", [None, 0.2])
@pytest.mark.parametrize("stt", [0, 0.3, 0.9])
def test_the_reply_that_is_heard_answers_the_words_that_were_said(stt, eager_s):
    block, _ = play(PAUSE_THEN_END, 1.2, eager_s, words=SAID, agent=agent(stt))
    [heard] = named(block, "reply_heard")
    assert named(block, "llm_call")[heard["call"] - 1]["text"] == "my number is five six"
    assert times(block, "transcript") == [max(stt, 0.2), 1.2 + max(stt, 0.2)]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ("none", [("five", "interim"), ("five six", True)]),
        ("no-interims", [("five six", True)]),
        ("unfinalised+no_interims", [("five six", False)]),
        ("lost", [("five", "interim")]),
    ],
)
def test_words_come_as_interims_and_then_a_final_unless_a_fault_is_asked_for(faults, expected):
    heard, services = [], agent(0.3)._replace(stt_faults=parse_stt_faults(faults))
    play([1.0, 2.0], 0, words=spread("five six", 0, 1), analyzer=listener(heard), agent=services)
    assert heard == expected


def test_a_late_final_delays_the_reply_and_a_lost_one_leaves_the_caller_unanswered():
    late, lost = (agent(0.3)._replace(stt_faults=parse_stt_faults(each)) for each in ("late:2", "lost:100"))
    assert play([1.0, 4.0], 0.6, words=SAID[:3], agent=late)[1].response_s == pytest.approx(3.1, abs=0.001)
    assert not named(play([1.0, 6.0], 0.6, words=SAID[:3], agent=lost)[0], "llm_call")


def test_a_word_that_the_vad_missed_is_heard_and_speech_with_no_word_is_not_answered():
    block, _ = play([0.0, 4.0], 0.6, words=spread("yes", 0.5, 0.8), agent=agent(0.3))
    assert (named(block, "vad_start"), texts(block, "llm_call")) == ([], ["yes"])
    assert not named(play([1.0, 4.0], 0.6, words=[], agent=agent())[0], "llm_call")


def test_a_reply_ends_by_itself_and_before_the_caller_starts_a_new_turn():
    assert times(play([1.0, 7.0], 0.4, agent=agent())[0], "reply_end") == [6.2]
    block, _ = play([1.0, 3.0, 1.0, 0.1], 0.4, turn_starts_s=[4.0], agent=agent())
    assert (times(block, "reply_end"), named(block, "reply_interrupted")) == ([3.0], [])


def test_min_words_lets_a_short_remark_pass_and_a_mute_strategy_deafens_the_bot_while_it_speaks():
    from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
    from pipecat.turns.user_mute import AlwaysUserMuteStrategy, MuteUntilFirstBotCompleteUserMuteStrategy
    from pipecat.turns.user_start import MinWordsUserTurnStartStrategy
    from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
    from pipecat.turns.user_turn_strategies import UserTurnStrategies

    def min_words(count):
        start = MinWordsUserTurnStartStrategy(min_words=count)
        return UserTurnStrategies(
            start=[start], stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.1)]
        )

    def asked(factory):
        settings = {"words": SAID, "agent": agent(), "llm": Latency(0.1, 0.1)}
        return texts(play(PAUSE_THEN_END, 0, analyzer=Plugin("mine", factory), **settings)[0], "llm_call")

    assert asked(lambda: min_words(2)) == ["my number is", "five six"]
    assert asked(lambda: min_words(3)) == ["my number is"]
    muting = {"user_mute_strategies": [AlwaysUserMuteStrategy(), MuteUntilFirstBotCompleteUserMuteStrategy()]}
    assert asked(lambda: LLMUserAggregatorParams(user_turn_strategies=min_words(2))) == [
        "my number is",
        "five six",
    ]
    assert asked(lambda: LLMUserAggregatorParams(user_turn_strategies=min_words(2), **muting)) == [
        "my number is"
    ]


def test_a_clip_has_the_words_of_its_audio_less_those_in_a_dropout():
    pause = load_bundled_set("bundled").silences[1]
    clean, lossy = (
        load_clip(Pass.of(pause), Playback(parse_condition(each))) for each in ("clean", "dropout:3")
    )
    before = [word for word in clean.words if word.end <= clean.end_of_speech_s + 0.001]
    assert " ".join(word.word for word in before) == pause.text
    assert len(before) <= len(lossy.words) < len(clean.words)
