"""A Pipecat bot that starts its reply early. Call `run_bot` with your own transport and services."""

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from analyzers import StreamingEOTAnalyzer, StreamingEOTParams, TurnAnalyzerEagerUserTurnStopStrategy


async def run_bot(transport, stt, llm, tts):
    """Hold one call, and return its conversation."""
    params = StreamingEOTParams.from_rule("far15", eager="far15_gen30", model="frozen")
    strategy = TurnAnalyzerEagerUserTurnStopStrategy(turn_analyzer=StreamingEOTAnalyzer(params=params))

    context = LLMContext()
    user, assistant = LLMContextAggregatorPair(
        context,
        user_params=LLMUserAggregatorParams(
            vad_analyzer=SileroVADAnalyzer(),
            user_turn_strategies=UserTurnStrategies(stop=[strategy]),
        ),
    )
    pipeline = Pipeline([transport.input(), stt, user, llm, tts, transport.output(), assistant])

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(PipelineWorker(pipeline))
    await runner.run()
    return context.get_messages()
