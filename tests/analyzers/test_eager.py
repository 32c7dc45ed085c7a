"""With these scores far15_gen30 goes eager at 0.5 s, and far15 commits at 1.2 s or never."""

import asyncio

import pytest
from pipecat.frames.frames import STTMetadataFrame, UserTurnResponseCancelFrame
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_stop.eager_match_policy import NormalizedMatch

from analyzers.timer import TimerAnalyzer
from tests.analyzers.calls import analyzer_for, call, plain_stop

COMMITS = {0.2: 0.1, 0.5: 0.6, 1.2: 0.9}
NEVER_COMMITS = {0.2: 0.1, 0.5: 0.6, 1.2: 0.6}


@pytest.fixture
def eager(scripted):
    return lambda scores, **settings: analyzer_for(scripted(scores), eager="gen30", worker=False, **settings)


def heard_as(early, late=None):
    async def script(caller):
        await caller.speak()
        await caller.transcribe(early)
        await caller.pause(0.8)
        if late:
            await caller.transcribe(late)
        await caller.pause(3.2)

    return script


def test_a_speculation_waits_for_the_final_transcript_and_answers_the_whole_turn(eager):
    async def script(caller):
        await caller.speak()
        await caller.transcribe("a table")
        await caller.pause(0.3)
        await caller.speak()
        await caller.pause(0.6)
        await caller.transcribe("for", final=False)
        await caller.pause(0.7)
        await caller.transcribe("for two ")
        await caller.pause(2)

    played = call(eager(NEVER_COMMITS), script, wait_for_transcript=True)
    assert played.events == [("eager", 0.7)]
    assert played.speculated == ["a table for two"]


def test_an_eager_score_at_the_vads_stop_speculates_without_waiting_for_audio(eager):
    assert call(eager(0.85), lambda caller: caller.turn(0.2)).events == [("eager", 0.2)]


def test_a_score_that_commits_does_not_speculate(eager):
    assert call(eager(0.99)).events == plain_stop(0.2)


def test_nothing_is_speculated_while_the_caller_speaks(eager):
    analyzer = eager(0.1)
    analyzer.pop_eager = lambda: True
    assert call(analyzer, lambda caller: caller.speak()).events == []


def test_nothing_is_speculated_twice_or_once_the_analyzer_has_called_the_turn_complete(eager):
    for scores, events in [(0.1, [("eager", 0.2)]), (0.99, plain_stop(0.2))]:
        analyzer = eager(scores)
        analyzer.pop_eager = lambda: True
        assert call(analyzer, lambda caller: caller.turn(2)).events == events


@pytest.mark.parametrize(
    ("scores", "ends_at"), [(COMMITS, 1.2), (NEVER_COMMITS, 3.0)], ids=["commit", "backstop"]
)
def test_a_matching_transcript_confirms_with_no_second_inference(eager, scores, ends_at):
    played = call(eager(scores), heard_as("table for two"), wait_for_transcript=True)
    assert played.events == [("eager", 0.5), ("confirm", ends_at)]


def test_further_words_replace_the_speculation(eager):
    played = call(eager(COMMITS), heard_as("table", "for ten"), wait_for_transcript=True)
    assert played.events == [("eager", 0.5), ("cancel", 0.8), ("eager", 0.8), ("confirm", 1.2)]
    assert played.speculated == ["table", "table for ten"]


@pytest.mark.parametrize(
    ("policy", "ending"),
    [(None, [("cancel", 1.5), *plain_stop(1.5)]), (NormalizedMatch(), [("confirm", 1.5)])],
)
def test_words_that_come_after_the_commit_must_match_exactly_unless_a_policy_says_otherwise(
    eager, policy, ending
):
    async def script(caller):
        await caller.speak()
        await caller.transcribe("yes")
        await caller.send(STTMetadataFrame(service_name="stt", ttfs_p99_latency=1e10))
        await caller.pause(0.8)
        await caller.transcribe("uh", final=False)
        await caller.pause(1.5)
        await caller.transcribe("?")

    played = call(eager(COMMITS), script, wait_for_transcript=True, match_policy=policy)
    assert played.events == [("eager", 0.5), *ending]


def test_resumed_speech_cancels_once_and_a_later_silence_speculates_again(eager):
    async def script(caller):
        await caller.turn(0.8)
        await caller.turn(7)

    events = call(eager(COMMITS), script).events
    assert events == [("eager", 0.5), ("cancel", 0.8), ("eager", 0.5), ("confirm", 1.2)]


def test_after_five_seconds_a_speculation_is_cancelled_once(eager):
    async def script(caller):
        await caller.turn(6)
        await caller.turn(0.6)

    events = call(eager(NEVER_COMMITS, stop_secs=10), script).events
    assert events == [("eager", 0.5), ("cancel", pytest.approx(5.5, abs=0.021)), ("eager", 0.5)]


def test_a_commit_after_the_timeout_is_answered_afresh(eager):
    events = call(eager(COMMITS), speculation_timeout=0.31).events
    assert events == [("eager", 0.5), ("cancel", 0.8), *plain_stop(1.2)]


def test_a_turn_that_something_else_ends_cancels_once_before_the_stop(eager):
    events = call(eager(NEVER_COMMITS), lambda caller: caller.turn(6), turn_timeout=1.01).events
    assert events == [("eager", 0.5), ("cancel", 1.5), ("stop", 1.5)]


def test_a_turn_that_starts_over_a_speculation_cancels_once(eager):
    async def script(caller):
        await caller.turn(0.6)
        await caller.strategy.handle_user_turn_started()
        await caller.pause(6)

    assert call(eager(COMMITS), script).events == [("eager", 0.5), ("cancel", 0.6), *plain_stop(1.2)]


def test_a_speculation_that_the_llm_withdrew_is_forgotten(eager):
    async def script(caller):
        await caller.turn(0.8)
        await caller.send(UserTurnResponseCancelFrame())
        await caller.pause(6)

    assert call(eager(COMMITS), script).events == [("eager", 0.5), *plain_stop(1.2)]


def test_a_speculation_that_the_llm_withdrew_is_not_cancelled_again(eager):
    async def script(caller):
        await caller.turn(0.8)
        await caller.send(UserTurnResponseCancelFrame())
        await caller.turn(0.8)

    assert call(eager(COMMITS), script).events == [("eager", 0.5), ("eager", 0.5)]


def test_one_turns_words_stay_out_of_the_next(eager):
    async def script(caller):
        await heard_as("hello")(caller)
        await heard_as("goodbye")(caller)

    played = call(eager(COMMITS), script, wait_for_transcript=True)
    assert played.speculated == ["hello", "goodbye"]
    assert played.events == [("eager", 0.5), ("confirm", 1.2)] * 2


@pytest.mark.parametrize("has_pop_eager", [False, True])
def test_with_nothing_to_speculate_on_it_behaves_as_pipecats_strategy(scripted, has_pop_eager):
    def events(**settings):
        analyzer = analyzer_for(scripted(COMMITS), worker=False) if has_pop_eager else TimerAnalyzer()
        return call(analyzer, heard_as("two", "ten"), wait_for_transcript=True, **settings).events

    assert events() == events(strategy=TurnAnalyzerUserTurnStopStrategy) == plain_stop(1.2)


def test_cleanup_drops_the_timer_silently(eager):
    async def script(caller):
        await caller.turn(0.8)
        await caller.controller.stop()
        await caller.strategy.cleanup()
        assert not caller.strategy.task_manager.current_tasks()
        await asyncio.sleep(10)

    assert call(eager(COMMITS), script).events == [("eager", 0.5)]
