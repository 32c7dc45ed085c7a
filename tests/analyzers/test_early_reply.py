"""Speculation changes when the caller hears the answer, and nothing else.

Scripts are played to a bot wired as in the docs, with and without it. Each reply names its whole prompt.
"""

import asyncio
import json
import random
from dataclasses import dataclass, field

import pytest
from loguru import logger
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADState
from pipecat.expressive.perception import PerceptionSignal
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings
from pipecat.turns.user_start import MinWordsUserTurnStartStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy, TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import (
    FilterIncompleteUserTurnStrategies,
    StrategyMode,
    UserTurnStrategies,
    UserTurnStrategiesParams,
)
from pipecat.workers.runner import WorkerRunner

from analyzers import TurnAnalyzerEagerUserTurnStopStrategy
from analyzers.compat import blank_llm_settings, keeping_transcript
from analyzers.rules import NEVER, Rule
from harness.pipeline.fast_clock import run_fast
from tests.analyzers.calls import analyzer_for, noise, pcm

FRAME_S = 0.1
FRAME = pcm(noise(FRAME_S))
# Goes eager at the VAD's stop and commits a second later.
RULE = Rule(commit=(NEVER, NEVER, 0), eager=(0, NEVER, NEVER))


class DeafVAD(VADAnalyzer):
    """The script is the VAD. Given none, Pipecat would load its own."""

    def num_frames_required(self):
        return 512

    def voice_confidence(self, buffer):
        return 0.0

    async def analyze_audio(self, buffer):
        return VADState.QUIET


class PlainStrategy(TurnAnalyzerUserTurnStopStrategy):
    """Pipecat's own, which on every version remembers the turn's words as ours does."""

    async def _handle_vad_user_started_speaking(self, frame):
        with keeping_transcript(self):
            await super()._handle_vad_user_started_speaking(frame)


class Relay(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        await self.handle(frame)
        await self.push_frame(frame, direction)

    async def handle(self, frame):
        pass


class SlowRelay(Relay):
    """As a retrieval step before the LLM."""

    async def handle(self, frame):
        if isinstance(frame, frames.LLMContextFrame):
            await asyncio.sleep(0.03)


class Speaker(Relay):
    def __init__(self):
        super().__init__()
        self.heard, self.heard_at = [], []

    async def handle(self, frame):
        if isinstance(frame, frames.LLMTextFrame | frames.TTSSpeakFrame) and frame.text.strip():
            self.heard.append(frame.metadata.get("prompt", frame.text))
            self.heard_at.append(asyncio.get_running_loop().time())


async def search(params):
    """A tool that outlives its turn, and reports its progress through the LLM service."""
    for progress in (frames.TTSSpeakFrame("Still looking."), frames.LLMMessagesAppendFrame([note("Half.")])):
        await asyncio.sleep(2.03)
        await params.llm.push_frame(progress)
    await asyncio.sleep(2.03)
    await params.result_callback({"found": True})


class EchoLLM(LLMService):
    """Calls a tool when asked to look something up, and finds a turn that ends in "and" incomplete."""

    def __init__(self, latency_s, marks_turns):
        super().__init__(settings=blank_llm_settings())
        self.latency_s, self.marks_turns, self.calls, self.fails_early = latency_s, marks_turns, [], False
        self.prompt = None
        self.register_function("look_up", lambda params: params.result_callback({"found": True}))
        self.register_function("search", search, cancel_on_interruption=False)

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            return await self.push_frame(frame, direction)
        context = frame.context
        tools = [tool.name for tool in getattr(context.tools, "standard_tools", [])]
        self.prompt = json.dumps([self.settings.system_instruction, tools, context.messages])
        last = context.messages[-1].get("content") or "" if context.messages else ""
        self.calls.append(frame.speculation)
        await self.push_frame(frames.LLMFullResponseStartFrame())
        try:
            if frame.speculation and self.fails_early:
                return await self.push_frame(frames.ErrorFrame("overloaded"), FrameDirection.UPSTREAM)
            await asyncio.sleep(self.latency_s)
            if last.endswith(("look_up", "search")):
                call = frames.FunctionCallFromLLM(
                    last.split()[-1], f"call{len(context.messages)}", {}, context
                )
                await self.run_function_calls([call])
            elif self.marks_turns:
                await self._push_llm_text("◐" if last.endswith("and") else "● Yes.")
            else:
                await self._push_llm_text("Yes.")
        finally:
            await self.push_frame(frames.LLMFullResponseEndFrame())

    async def push_frame(self, frame, direction=FrameDirection.DOWNSTREAM):
        if isinstance(frame, frames.LLMTextFrame):
            frame.metadata["prompt"] = self.prompt
        await super().push_frame(frame, direction)


def final(text, **more):
    return frames.TranscriptionFrame(text, "caller", "", **{"finalized": True} | more)


def note(text):
    return {"role": "developer", "content": text}


def sounding(word):
    return final(word, perception=[PerceptionSignal("tone", [(word, 0.9)])])


def edit_in_place(bot, word):
    bot.context.messages[0]["content"] = word


# What can happen in a turn: a frame for the pipeline, or something done directly.
EVENTS = {
    "final": lambda bot, word: final(word),
    "unfinalized": lambda bot, word: final(word, finalized=False),
    "interim": lambda bot, word: frames.InterimTranscriptionFrame(word, "caller", ""),
    "retraction": lambda bot, word: final(""),
    "perception": lambda bot, word: sounding(word),
    "bare perception": lambda bot, word: final("", perception=sounding(word).perception),
    "incomplete": lambda bot, word: final("and"),
    "tool call": lambda bot, word: final("look_up"),
    "interruption": lambda bot, word: frames.InterruptionFrame(),
    "interruption from below": lambda bot, word: bot.speaker.broadcast_interruption(),
    "run": lambda bot, word: frames.LLMRunFrame(),
    "run from below": lambda bot, word: bot.speaker.push_frame(frames.LLMRunFrame()),
    "append": lambda bot, word: frames.LLMMessagesAppendFrame([note(word)]),
    "append and run": lambda bot, word: frames.LLMMessagesAppendFrame([note(word)], run_llm=True),
    "add directly": lambda bot, word: bot.context.add_message(note(word)),
    "edit in place": edit_in_place,
    "instruction": lambda bot, word: frames.LLMUpdateSettingsFrame(
        delta=LLMSettings(system_instruction=word)
    ),
    "instruct directly": lambda bot, word: bot.llm.append_system_instruction(word),
    "tools": lambda bot, word: frames.LLMSetToolsFrame([FunctionSchema(word, "", {}, [])]),
    "announcement": lambda bot, word: frames.TTSSpeakFrame(word),
    "bot speaks": lambda bot, word: frames.BotStartedSpeakingFrame(),
    "bot stops": lambda bot, word: frames.BotStoppedSpeakingFrame(),
    "LLM fails": lambda bot, word: setattr(bot.llm, "fails_early", True),
}
WIRINGS = ["documented", "second strategy", "incomplete filter", "minimum words", "slow retrieval"]
WIRINGS += ["second strategy, first decides", "incomplete filter, first decides"]


@dataclass
class Bot:
    """Plays steps: `speak`, `stop`, seconds of audio, or a name from `EVENTS`."""

    model: object
    eager: bool
    wiring: str = "documented"
    latency_s: float = 0.33
    context: LLMContext = field(default_factory=lambda: LLMContext([note("Be brief.")]))

    def play(self, steps):
        errors = []
        sink = logger.add(errors.append, level="ERROR")
        try:
            run_fast(self._play(steps))
        finally:
            logger.remove(sink)
        assert not errors
        return self

    def _pipeline(self):
        kind = TurnAnalyzerEagerUserTurnStopStrategy if self.eager else PlainStrategy
        stop = [kind(turn_analyzer=analyzer_for(self.model, RULE))]
        if self.wiring.startswith("second strategy"):
            stop.append(SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=1.6))
        start = [MinWordsUserTurnStartStrategy(min_words=2)] if self.wiring == "minimum words" else None
        filters = self.wiring.startswith("incomplete filter")
        strategies = (FilterIncompleteUserTurnStrategies if filters else UserTurnStrategies)(start, stop)
        params = LLMUserAggregatorParams(user_turn_strategies=strategies, vad_analyzer=DeafVAD())
        if self.wiring.endswith("first decides"):
            params.user_turn_strategies_params = UserTurnStrategiesParams(stop_mode=StrategyMode.FIRST)
        user, assistant = LLMContextAggregatorPair(self.context, user_params=params)
        self.microphone, self.llm, self.speaker = Relay(), EchoLLM(self.latency_s, filters), Speaker()
        between = [SlowRelay()] if self.wiring == "slow retrieval" else []
        return Pipeline([self.microphone, user, *between, self.llm, self.speaker, assistant])

    async def _play(self, steps):
        params = PipelineParams(enable_expressive_conversation=True)
        worker = PipelineWorker(
            self._pipeline(),
            params=params,
            idle_timeout_secs=None,
            enable_rtvi=False,
            enable_turn_tracking=False,
        )
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        running = asyncio.create_task(runner.run())
        await asyncio.sleep(1)
        self.began = asyncio.get_running_loop().time()
        for number, step in enumerate(steps):
            await self._take(step, f"word{number}")
        self.heard, self.messages = list(self.speaker.heard), json.dumps(self.context.messages)
        self.calls = list(self.llm.calls)
        await worker.cancel()
        await running

    async def _take(self, step, word):
        send = self.microphone.push_frame
        if step == "speak":
            await send(frames.VADUserStartedSpeakingFrame())
        elif step == "stop":
            await send(frames.VADUserStoppedSpeakingFrame(stop_secs=0.2, timestamp=0))
        elif step == "slow tool call":  # not among the random events: a sooner start moves all that it does
            await send(final("search"))
        elif isinstance(step, str):
            done = EVENTS[step](self, word)
            if done:
                await (send(done) if isinstance(done, frames.Frame) else done)
            await asyncio.sleep(0.001)
        else:
            for _ in range(round(step / FRAME_S)):
                await asyncio.sleep(FRAME_S)
                await send(frames.InputAudioRawFrame(FRAME, 16000, 1))
            await asyncio.sleep(0.001)


def random_script(rng, quiet_until_commit_s):
    """Nothing happens between a commit and its reply: there, a sooner reply rightly changes what follows."""

    def events(seconds):
        steps = []
        for _ in range(round(seconds / FRAME_S)):
            steps += [rng.choice(list(EVENTS))] * (rng.random() < 0.2) + [FRAME_S]
        return steps

    steps = []
    for _ in range(2):
        for pause_s in [rng.uniform(0, 0.8)] * rng.randrange(2) + [quiet_until_commit_s]:
            words = ["final"] * (rng.random() < 0.8)
            steps += ["speak", *events(0.3), *words, "stop", *events(pause_s)]
        steps += ["final"] * (rng.random() < 0.2) + [2.5]
    return steps


@pytest.fixture(scope="module")
def model(scripted):
    return scripted(0.5)


def assert_same_replies(model, steps, **settings):
    plain, eager = (Bot(model, eager, **settings).play(steps) for eager in (False, True))
    assert eager.heard == plain.heard, steps
    assert eager.messages == plain.messages, steps
    return plain, eager


@pytest.mark.parametrize("seed", range(40))
def test_random_scripts_give_the_same_prompts_behind_the_replies_that_are_heard(model, seed):
    rng = random.Random(seed)
    wiring = WIRINGS[seed % len(WIRINGS)]
    steps = random_script(rng, 0.9)
    assert_same_replies(model, steps, wiring=wiring, latency_s=rng.choice([0.05, 0.33, 0.73]))


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("at", [0.1, 0.6], ids=["being made", "held"])
def test_whatever_happens_to_an_early_reply_the_caller_hears_the_same(model, event, at):
    plain, eager = assert_same_replies(model, ["speak", 0.3, "final", "stop", at, event, 6])
    assert eager.calls[0] and plain.heard


@pytest.mark.parametrize("event", ["final", "add directly", "append and run", "interruption"])
def test_the_same_while_a_second_strategy_holds_a_confirmed_turn(model, event):
    steps = ["speak", 0.3, "final", "stop", 1.3, event, 2.5]
    assert assert_same_replies(model, steps, wiring="second strategy")[0].heard


def test_a_request_is_not_overtaken_by_its_withdrawal(model):
    steps = ["speak", 0.3, "final", "stop", "speak", 0.3, "stop", 2.5, "final", 1]
    assert assert_same_replies(model, steps, wiring="slow retrieval")[0].heard


@pytest.mark.parametrize("wiring", ["documented", "incomplete filter"])
@pytest.mark.parametrize("words", [["final"], ["perception", "perception"]])
def test_an_undisturbed_turn_takes_one_early_call_and_is_answered_at_the_commit(model, wiring, words):
    plain, eager = assert_same_replies(model, ["speak", 0.3, *words, "stop", 2.5], wiring=wiring)
    assert (plain.calls, eager.calls) == ([False], [True])
    assert plain.speaker.heard_at[0] - eager.speaker.heard_at[0] == pytest.approx(0.33, abs=0.01)


def test_an_early_call_that_fails_is_made_again_at_the_commit(model):
    _, eager = assert_same_replies(model, ["LLM fails", "speak", 0.3, "final", "stop", 2.5])
    assert eager.calls == [True, False]


def test_an_early_verdict_of_the_llm_does_not_end_the_turn(model):
    steps = ["speak", 0.3, "final", "stop", 0.8, "speak", 0.3, "final", "stop", 2.5]
    assert len(assert_same_replies(model, steps, wiring="incomplete filter, first decides")[1].heard) == 1


def test_a_context_that_is_changed_on_its_way_to_the_llm_ends_early_replies(model, monkeypatch):
    async def retrieve(relay, frame):
        if isinstance(frame, frames.LLMContextFrame):
            frame.context.add_message(note("Retrieved."))

    monkeypatch.setattr(SlowRelay, "handle", retrieve)
    _, eager = assert_same_replies(model, ["speak", 0.3, "final", "stop", 2.5] * 2, wiring="slow retrieval")
    assert eager.calls == [True, False, False]


@pytest.mark.parametrize("latency_s", [0.9995, 1.0, 1.0005, 1.001, 1.0015, 1.3])
def test_a_function_call_that_races_the_commit_is_still_made(model, latency_s):
    steps = ["speak", 0.3, "tool call", "stop", 6]
    assert assert_same_replies(model, steps, latency_s=latency_s)[0].heard


@pytest.mark.parametrize("pause_s", [2.6, 4.6], ids=["speaks", "adds a message"])
def test_what_a_running_tool_sends_is_not_held_behind_an_early_reply(model, pause_s):
    turn = ["speak", 0.3, "final", "stop"]
    _, eager = assert_same_replies(
        model, ["speak", 0.3, "slow tool call", "stop", pause_s, *turn, 6, *turn, 2]
    )
    assert "Still looking." in eager.heard
    assert eager.calls[-1]


def test_a_slow_stt_delays_the_one_call_until_its_final_transcript(model):
    _, eager = assert_same_replies(model, ["speak", 0.3, "interim", "stop", 0.2, "final", 2.5])
    assert eager.calls == [True]


def test_a_sound_without_words_does_not_leave_the_turn_to_the_stop_timeout(model):
    bot = Bot(model, eager=True).play(["speak", 0.3, "final", "stop", 0.5, "speak", 0.3, "stop", 6])
    assert [at - bot.began for at in bot.speaker.heard_at] == [pytest.approx(2.1 + 0.33, abs=0.11)]


def test_nothing_is_asked_before_there_are_words(model):
    assert Bot(model, eager=True).play(["speak", 0.3, "retraction", "stop", 2.5]).calls == []
