"""Everything behind the VAD in the agent pipeline."""

from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor

from harness.pipeline.draws import Draws
from harness.pipeline.recorder import TURN_TIMEOUT_S, EventLog, Subject, TurnRecorder
from harness.pipeline.services import SimulatedLLMService, SimulatedSTT, SimulatedVoice


def agent_stages(subject: Subject, draws: Draws, vad_stop_secs: float, log: EventLog) -> list[FrameProcessor]:
    recorder = TurnRecorder(subject, log, wait_for_transcript=True)
    params = LLMUserAggregatorParams(
        user_turn_strategies=recorder.strategies,
        user_turn_stop_timeout=TURN_TIMEOUT_S,
        # Its prompt for a turn with no words would be an LLM call that no analyzer asked for.
        empty_user_turn=None,
    )
    aggregators = LLMContextAggregatorPair(LLMContext(), user_params=params)
    return [
        SimulatedSTT(draws.stt_s, vad_stop_secs, draws.transcript_changes, aggregators.user(), log),
        aggregators.user(),
        recorder,
        SimulatedLLMService(draws.llm_s, log),
        SimulatedVoice(draws.voice_s, log),
        aggregators.assistant(),
    ]
