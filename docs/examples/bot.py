"""A Pipecat bot with a packed detector. Call `run_bot` with your own transport and services.

replay pack far15+far15_gen30 --out dist
pip install dist/turn_detector-*.whl
"""

# First, so that it turns off onnxruntime's telemetry before Pipecat's VAD loads onnxruntime.
from turn_detector import VAD_PARAMS, stop_strategy

# isort: split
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


async def run_bot(transport, stt, llm, tts):
    """Hold one call, and return its conversation."""
    context = LLMContext()
    user, assistant = LLMContextAggregatorPair(
        context,
        user_params=LLMUserAggregatorParams(
            vad_analyzer=SileroVADAnalyzer(params=VAD_PARAMS),
            user_turn_strategies=UserTurnStrategies(stop=[stop_strategy()]),
        ),
    )
    pipeline = Pipeline([transport.input(), stt, user, llm, tts, transport.output(), assistant])

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(PipelineWorker(pipeline))
    await runner.run()
    return context.get_messages()
