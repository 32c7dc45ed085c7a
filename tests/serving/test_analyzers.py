"""Both policies in Pipecat's turn controller, on the fast clock, with a scripted server."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipecat.frames.frames import MetricsFrame, VADUserStartedSpeakingFrame, VADUserStoppedSpeakingFrame
from pipecat.turns.user_stop.turn_analyzer_user_turn_stop_strategy import TurnAnalyzerUserTurnStopStrategy

from analyzers.asking import AskingAnalyzer, AskingParams
from analyzers.grace import GraceAnalyzer
from analyzers.server.client import ServerFailure, TurnClient
from analyzers.server.wire import Answer
from tests.analyzers.calls import call, plain_stop

FAILS = None


class Scripted(TurnClient):
    """Gives the scores in order, and the last from then on. `heard` has each clip's length in seconds."""

    def __init__(self, *scores, takes=0.03, healthy=True):
        self.scores, self.takes, self.healthy = scores, takes, healthy
        self.heard, self.failures, self.reported = [], [], []

    async def ask(self, audio, sample_rate):
        score = self.scores[min(len(self.heard), len(self.scores) - 1)]
        self.heard.append(round(len(audio) / sample_rate, 2))
        await asyncio.sleep(self.takes)
        if score is FAILS:
            raise ServerFailure("no connection")
        return Answer.of(score)

    async def check_health(self):
        if not self.healthy:
            raise ServerFailure("not healthy")

    def watching(self, analyzer):
        analyzer.on_failure, analyzer.on_score = self.failures.append, self.reported.append
        return analyzer

    def http(self):
        return self.watching(AskingAnalyzer(self, AskingParams(), None))

    def grace(self):
        return self.watching(GraceAnalyzer(self))


def pauses(*lengths):
    async def script(caller):
        await caller.pause(1)
        for length in lengths:
            await caller.turn(length)

    return script


def scores_pushed(played):
    frames = [frame for frame in played.pushed if isinstance(frame, MetricsFrame)]
    return [(data.probability, data.is_complete) for frame in frames for data in frame.data]


@pytest.mark.parametrize(("p", "ends_at"), [(0.5, 0.2), (0.49, 3.0)])
def test_the_servers_verdict_or_the_floor_ends_the_turn(p, ends_at):
    server = Scripted(p)
    played = call(server.http(), strategy=TurnAnalyzerUserTurnStopStrategy)
    assert played.events == plain_stop(ends_at)
    assert scores_pushed(played) == [(p, p >= 0.5)]
    assert server.failures == []


def test_a_slow_answer_still_counts_and_holds_frames_up_only_briefly():
    played = call(Scripted(0.9, takes=1.01).http())
    assert played.events == plain_stop(1.02)
    assert scores_pushed(played) == [(0.9, True)]
    assert [seconds for _, seconds in played.held_up_s] == [0.2]


def test_an_answer_about_an_earlier_silence_is_dropped():
    server = Scripted(0.9, 0.1, takes=1)
    assert call(server.http(), pauses(0.4, 3.2)).events == plain_stop(3.0)
    assert server.failures == []


@pytest.mark.parametrize(("policy", "ends_at"), [(Scripted.http, 3.0), (Scripted.grace, 3.5)])
@pytest.mark.parametrize(("takes", "cause"), [(0, "no connection"), (10, "no answer before the silence")])
def test_silence_ends_the_turn_on_time_when_the_server_fails_or_hangs(policy, ends_at, takes, cause):
    server = Scripted(FAILS, takes=takes)
    played = call(policy(server), pauses(4))
    assert played.events == plain_stop(ends_at)
    assert scores_pushed(played) == []
    assert [failure.startswith(cause) for failure in server.failures] == [True]


@pytest.mark.parametrize("rate", [8000, 48000])
def test_the_server_hears_the_whole_turn_up_to_eight_seconds(rate):
    server = Scripted(0.1)
    call(server.http(), pauses(2.8, 2.8, 2.8, 0.2), rate=rate)
    # Pre-roll, speech, the VAD's stop; then a pause and more speech each time.
    assert server.heard == [1.1, 4.3, 7.5, 8.0]


def test_a_clip_holds_nothing_of_the_turn_before():
    server = Scripted(0.9)
    call(server.http(), pauses(0.3, 0.3))
    assert server.heard == [1.1, 0.7]


@pytest.mark.parametrize("vad_stop_secs", [0.2, 0.4])
@pytest.mark.parametrize(("p", "ends_at"), [(0.6, 0.54), (0.59, 3.5)])
def test_grace_asks_after_its_hangover_and_wants_six_tenths(p, ends_at, vad_stop_secs):
    played = call(Scripted(p).grace(), pauses(4), vad_stop_secs=vad_stop_secs)
    assert played.events == plain_stop(ends_at)
    assert scores_pushed(played) == [(p, p >= 0.6)]


def test_grace_scores_each_segment_alone_and_a_short_gap_closes_none():
    server = Scripted(0.1)
    call(server.grace(), pauses(2, 0.4, 2))
    assert server.heard == [1.14, 1.94]
    assert [score.probability for score in server.reported] == [0.1, 0.1]


def test_the_pre_roll_starts_before_the_speech_that_the_vad_took_to_notice():
    async def script(caller):
        await caller.pause(1)
        await caller.send(VADUserStartedSpeakingFrame(start_secs=0.3))
        await caller.pause(1.1)
        await caller.send(VADUserStoppedSpeakingFrame(stop_secs=0.5))

    server = Scripted(0.1)
    call(server.grace(), script)
    assert server.heard == [0.64]


@pytest.mark.parametrize("p", [0.1, FAILS])
def test_the_third_segment_ends_the_turn_and_the_next_turn_has_its_rounds_again(p):
    async def script(caller):
        for turn in range(2):
            await pauses(3.4, 1)(caller)
            assert caller.events == plain_stop(0.54) * turn
            await caller.turn(1)

    assert call(Scripted(p).grace(), script).events == plain_stop(0.54) * 2


def test_after_a_failed_health_check_grace_is_plain_silence_detection():
    server = Scripted(0.1, healthy=False)
    assert call(server.grace(), pauses(1, 1)).events == plain_stop(0.5) * 2
    assert (server.heard, server.failures) == ([], ["health check: not healthy"])


@given(
    st.sampled_from([(Scripted.http, 0.2, 3.0), (Scripted.grace, 0.5, 3.5)]),
    st.lists(st.sampled_from([0.1, 0.55, 0.9, FAILS]), min_size=1, max_size=3),
    st.sampled_from([0, 0.03, 0.7, 20]),
    st.lists(st.sampled_from([0.2, 0.5, 0.52, 1.0]), max_size=3),
)
def test_whatever_the_server_does_the_last_silence_ends_the_turn_once(policy, scores, takes, earlier):
    build, earliest, latest = policy

    async def script(caller):
        await pauses(*earlier)(caller)
        caller.events.clear()
        await caller.turn(3.6)

    (stopped_at,) = [
        at for name, at in call(build(Scripted(*scores, takes=takes)), script).events if name == "stop"
    ]
    assert earliest <= stopped_at <= latest
