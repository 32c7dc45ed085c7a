"""The bot under test: everything that a call's audio flows through."""

import asyncio
from typing import NamedTuple

import numpy as np
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.frames.frames import Frame, InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.turns.user_start import VADUserTurnStartStrategy
from pipecat.turns.user_stop import BaseUserTurnStopStrategy, TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from analyzers.eager import TurnAnalyzerEagerUserTurnStopStrategy
from harness.base.events import AudioStart, Event
from harness.pipeline.recorder import EventLog, RecordedPipeline, Recorder
from harness.pipeline.source import TapedVad, VadTape
from harness.plan.grid import AgentSettings, Configuration

Subject = BaseTurnAnalyzer | BaseUserTurnStopStrategy


class Draws(NamedTuple):
    """What chance decides for one silence: latencies, and whether a speculation's transcript changes."""

    llm_s: float
    stt_s: float
    voice_s: float
    transcript_changes: bool


def draw(configuration: Configuration, silence_id: str) -> Draws:
    """Seeded by the silence, so that every analyzer meets the same values."""
    llm, stt, voice, change = np.random.default_rng(list(silence_id.encode())).random(4).tolist()
    agent = configuration.agent or AgentSettings()
    return Draws(
        configuration.llm.at(llm), agent.stt.at(stt), agent.voice.at(voice), change < agent.transcript_change
    )


class Bot:
    """VAD -> UserTurnProcessor, or VAD -> STT -> aggregator -> LLM -> voice. Models load here, untimed."""

    def __init__(self, configuration: Configuration, log: EventLog, tape: VadTape | None = None) -> None:
        self._configuration = configuration
        self._log = log
        self.slowest_reply_s = configuration.llm.high + (configuration.agent or AgentSettings()).voice.high
        self.subject: Subject = configuration.analyzer.build()
        stop = _stop_strategy(self.subject, wait_for_transcript=bool(configuration.agent))
        strategies = UserTurnStrategies(start=[VADUserTurnStartStrategy()], stop=[stop])
        vad = VADParams(**configuration.vad._asdict())
        hearing = VADProcessor(vad_analyzer=TapedVad(vad, tape) if tape else SileroVADAnalyzer(params=vad))
        if configuration.agent:
            # Imported here, so that the default pipeline spends no time or memory on Pipecat's services.
            from harness.pipeline.services import Agent

            self._replier: Agent | _Replier = Agent(
                strategies, _NoVad(params=vad), configuration.agent.stt.high, log
            )
        else:
            self._replier = _Replier(strategies, log)
        before, turns, after = self._replier.stages
        self._processors = [hearing, *before, turns, _AudioSink(), *after]
        self.recorder = Recorder(log, turns, [stop])

    def behind(self, source: FrameProcessor) -> Pipeline:
        return RecordedPipeline([source, *self._processors], self.recorder)

    def expect(self, silence_id: str) -> AudioStart:
        """Call before each silence's speech. Returns its `audio_start`, with what was drawn for it."""
        draws = llm_s, stt_s, voice_s, changes = draw(self._configuration, silence_id)
        self._replier.expect(draws)
        start = AudioStart(event="audio_start", at=self._log.now(), peaks=[])
        if self._configuration.agent:
            start |= {"pipeline": "agent", "llm_s": llm_s, "stt_s": stt_s, "voice_s": voice_s}
            start["transcript_changes"] = changes
        elif self._configuration.llm.varies:
            start |= {"llm_s": llm_s, "llm_mean_s": self._configuration.llm.mean}
        return start

    async def finish(self) -> None:
        """Wait for a committed reply to be heard."""
        await self._replier.finish()


def _stop_strategy(subject: Subject, wait_for_transcript: bool) -> BaseUserTurnStopStrategy:
    if isinstance(subject, BaseUserTurnStopStrategy):
        return subject
    needs_ours = hasattr(subject, "pop_eager") or hasattr(subject, "update_vad_stop_secs")
    kind = TurnAnalyzerEagerUserTurnStopStrategy if needs_ours else TurnAnalyzerUserTurnStopStrategy
    return kind(turn_analyzer=subject, wait_for_transcript=wait_for_transcript)


class _NoVad(VADAnalyzer):
    """For an aggregator behind a VAD. Given none, a newer Pipecat's would start a second Silero."""

    def num_frames_required(self) -> int:
        return 512

    def voice_confidence(self, buffer: bytes) -> float:
        return 0.0

    async def analyze_audio(self, buffer: bytes) -> VADState:
        return VADState.QUIET


class _AudioSink(FrameProcessor):
    """The user's audio stops here: nothing further on reads it."""

    def __init__(self) -> None:
        super().__init__(enable_direct_mode=True)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if not isinstance(frame, InputAudioRawFrame):
            await super().process_frame(frame, direction)
            await self.push_frame(frame, direction)


class _Replier:
    """The default pipeline, whose LLM is nothing but its latency.

    It starts on `eager` or `commit`, holds the reply until the commit, drops it on `cancel` or a new turn.
    """

    def __init__(self, strategies: UserTurnStrategies, log: EventLog) -> None:
        self.stages = (), UserTurnProcessor(user_turn_strategies=strategies), ()
        self._log = log
        self._latency = 0.0
        self._generating: asyncio.TimerHandle | None = None
        self._ready = False
        # Clear from a commit until its reply is heard or dropped.
        self._settled = asyncio.Event()
        self._settled.set()
        log.listeners.append(self._react)

    def expect(self, draws: Draws) -> None:
        self._latency = draws.llm_s

    async def finish(self) -> None:
        await self._settled.wait()
        self._drop()

    def _react(self, event: Event) -> None:
        if event["event"] == "eager":
            self._start()
        elif event["event"] == "commit":
            if not (event["confirmed"] and (self._generating or self._ready)):
                self._start()
            self._settled.clear()
            self._speak_if_free()
        elif event["event"] in ("cancel", "turn_start"):
            self._drop()

    def _start(self) -> None:
        self._drop()
        self._generating = asyncio.get_running_loop().call_later(self._latency, self._become_ready)

    def _become_ready(self) -> None:
        self._generating, self._ready = None, True
        self._log.add({"event": "reply_ready", "at": self._log.now()})
        self._speak_if_free()

    def _speak_if_free(self) -> None:
        if self._ready and not self._settled.is_set():
            self._log.add({"event": "reply_heard", "at": self._log.now()})
            self._drop()

    def _drop(self) -> None:
        if self._generating:
            self._generating.cancel()
        self._generating, self._ready = None, False
        self._settled.set()
