"""The bot under test: everything that a call's audio flows through."""

import asyncio
import sys
from typing import Any

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, EndOfTurnState
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames.frames import Frame, InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup
from pipecat.turns.user_start import VADUserTurnStartStrategy
from pipecat.turns.user_stop import BaseUserTurnStopStrategy, TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from analyzers.eager import TurnAnalyzerEagerUserTurnStopStrategy
from harness.base.events import AudioStart, Event
from harness.errors import RunFailed
from harness.pipeline.clip import Clip
from harness.pipeline.patches import Around, intercepted
from harness.pipeline.recorder import EventLog, RecordedPipeline, Recorder, analyzer_of
from harness.pipeline.source import TapedVad, VadTape
from harness.plan.grid import Configuration, Draws
from harness.plan.plugins import Plugin


class Bot:
    """VAD -> UserTurnProcessor, or VAD -> STT -> aggregator -> LLM -> voice. Models load here, untimed."""

    def __init__(self, configuration: Configuration, log: EventLog, tape: VadTape | None = None) -> None:
        self._configuration = configuration
        self._log = log
        built: Any = configuration.analyzer.build()
        strategies = _strategies_for(built, has_stt=bool(configuration.agent))
        vad = VADParams(**configuration.vad._asdict())
        hearing: list[FrameProcessor] = (
            [_Filter(configuration.audio_filter.build())] if configuration.audio_filter else []
        )
        # An aggregator's own parameters have the VAD inside it, where muting the user deafens it.
        own_params = built if hasattr(built, "user_turn_strategies") else None
        if not own_params:
            silero = TapedVad(vad, tape) if tape else SileroVADAnalyzer(params=vad)
            hearing.append(VADProcessor(vad_analyzer=silero))
        if configuration.agent:
            # Imported here, so that the default pipeline spends no time or memory on Pipecat's services.
            from harness.pipeline.services import Agent

            self._replier: Agent | _Replier = Agent(own_params, strategies, vad, configuration.agent, log)
        else:
            self._replier = _Replier(strategies, log)
        before, turns, after = self._replier.stages
        self._processors = [*hearing, *before, turns, _AudioSink(), *after]

        # It runs every start and stop strategy, those that Pipecat added to the user's too.
        self.controller = turns._user_turn_controller
        self.analyzer = built if isinstance(built, BaseTurnAnalyzer) else None
        stops = self.controller.user_turn_strategies.stop or []
        self._recorder = Recorder(log, turns, stops)
        analyzers = [*filter(None, map(analyzer_of, stops))]
        for analyzer in analyzers if isinstance(configuration.analyzer, Plugin) else ():
            _check_answers(analyzer)
        self._listeners = [*analyzers, *filter(None, [getattr(built, "vad_analyzer", None)])]

    def behind(self, source: FrameProcessor) -> Pipeline:
        return RecordedPipeline([source, *self._processors], self._recorder)

    def listen(self, clip: Clip, start: float) -> None:
        """Call before the first frame, with the time at which the clip starts."""
        for each in self._listeners:
            if each.sample_rate not in (0, clip.sample_rate):
                raise RunFailed(
                    f"its {type(each).__name__} is fixed at {each.sample_rate} Hz and the audio is at "
                    f"{clip.sample_rate}; leave sample_rate out, or choose --condition phone or clean"
                )
        self._replier.listen(clip, start)

    def expect(self, silence_id: str) -> AudioStart:
        """Call before each silence's speech. Returns its `audio_start`, with what was drawn for it."""
        draws = llm_s, stt_s, voice_s, changes, lost = self._configuration.draw(silence_id)
        self._replier.expect(draws)
        start = AudioStart(event="audio_start", at=self._log.now(), peaks=[])
        if self._configuration.agent:
            start |= {"pipeline": "agent", "llm_s": llm_s, "stt_s": stt_s, "voice_s": voice_s}
            start["transcript_changes"], start["finals_lost"] = changes, lost
        elif self._configuration.llm.varies:
            start |= {"llm_s": llm_s, "llm_mean_s": self._configuration.llm.mean}
        return start

    async def finish(self) -> None:
        """Wait for a committed reply to be heard."""
        await self._replier.finish()


def packed_rule(built: Any) -> Any:
    """The rule in a strategy from `replay pack`, which is replayed as that rule would be; else None."""
    package = sys.modules.get(type(built).__module__.rpartition(".")[0])
    return analyzer_of(built).params.rule if hasattr(package, "PACKED_BY") else None


def _strategies_for(built: Any, has_stt: bool) -> UserTurnStrategies:
    """Whatever `built` leaves open is Pipecat's default."""
    if isinstance(built, BaseTurnAnalyzer):
        needs_ours = hasattr(built, "pop_eager") or hasattr(built, "update_vad_stop_secs")
        kind = TurnAnalyzerEagerUserTurnStopStrategy if needs_ours else TurnAnalyzerUserTurnStopStrategy
        built = kind(turn_analyzer=built, wait_for_transcript=has_stt)
    elif packed_rule(built) and not has_stt:
        built.wait_for_transcript = False
    if isinstance(built, BaseUserTurnStopStrategy):
        return UserTurnStrategies(start=None if has_stt else [VADUserTurnStartStrategy()], stop=[built])
    return getattr(built, "user_turn_strategies", built) or UserTurnStrategies()


def _check_answers(analyzer: BaseTurnAnalyzer) -> None:
    """Pipecat takes anything that is not `COMPLETE` for `INCOMPLETE`, so a bool would never end a turn."""

    def checked(state: object, method: str) -> object:
        if not isinstance(state, EndOfTurnState):
            raise TypeError(f"{method} gave {state!r}; it must give an EndOfTurnState")
        return state

    async def analyze_end_of_turn(real: Around) -> tuple[object, object]:
        match await real():
            case state, metrics:
                return checked(state, "analyze_end_of_turn"), metrics
            case other:
                raise TypeError(
                    f"analyze_end_of_turn gave {other!r}; it must give a state, and metrics or None"
                )

    def append_audio(real: Around, *args: Any, **kwargs: Any) -> object:
        return checked(real(*args, **kwargs), "append_audio")

    for around in (append_audio, analyze_end_of_turn):
        intercepted(analyzer, around.__name__, around).__enter__()


class _Filter(FrameProcessor):
    """Runs an audio filter as Pipecat's input transport does."""

    def __init__(self, audio_filter: BaseAudioFilter) -> None:
        super().__init__()
        self._filter = audio_filter

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._filter.start(setup.audio_in_sample_rate)

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._filter.stop()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            frame.audio = await self._filter.filter(frame.audio)
            # A filter that is buffering gives nothing.
            if len(frame.audio) == 0:
                return
        await self.push_frame(frame, direction)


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

    def listen(self, clip: Clip, start: float) -> None:
        """It has no use for words."""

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
