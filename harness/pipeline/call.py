"""One call: a new Pipecat pipeline that plays one clip."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.workers.runner import WorkerRunner

from harness.base.events import Event
from harness.errors import RunFailed
from harness.pipeline.clip import Clip
from harness.pipeline.draws import draw
from harness.pipeline.llm import SimulatedLLM
from harness.pipeline.patches import logged_errors
from harness.pipeline.recorder import TURN_TIMEOUT_S, EventLog, TurnRecorder
from harness.pipeline.source import PacedSource, VadTape, vad_stage
from harness.plan.grid import Configuration

_HANG_S = 15


class Call:
    """Source -> VADProcessor -> UserTurnProcessor or a whole agent. Models load here, before any timing."""

    def __init__(self, configuration: Configuration, clip: Clip, tape: VadTape | None = None) -> None:
        self._configuration = configuration
        self.clip = clip
        self.log = EventLog()
        self.source = PacedSource()
        self.subject = configuration.detector.build()
        self._draws = draw(configuration, clip)
        self._llm: SimulatedLLM | None = None
        stages = self._agent_stages() if configuration.agent else self._turn_stages()
        self._processors = [self.source, vad_stage(configuration.vad, tape), *stages]

    async def replay(self) -> list[Event]:
        async with self.running():
            await self.play()
        return self.log.events

    async def play(self) -> None:
        """Feed the clip to the running pipeline."""
        start = time.monotonic()
        self.log.end_of_speech = start + self.clip.end_of_speech_s
        self.log.add("audio_start", peaks=self.clip.peaks, **self._drawn())
        await self.source.play(self.clip, start)
        self.log.add("audio_end")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the pipeline; at the end, let the reply finish and stop it. Any error inside it is raised."""
        worker = PipelineWorker(
            Pipeline(self._processors),
            params=PipelineParams(audio_in_sample_rate=self.clip.sample_rate),
            idle_timeout_secs=None,
            enable_rtvi=False,
            enable_turn_tracking=False,
        )
        started = asyncio.Event()
        worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        runner = WorkerRunner(handle_sigint=False)
        with logged_errors() as errors:
            await runner.add_workers(worker)
            finished = asyncio.create_task(runner.run())
            try:
                await asyncio.wait_for(started.wait(), _HANG_S)
                yield
                patience = _HANG_S + self._draws.llm_s + self._draws.voice_s
                # In an agent, the frame that ends the pipeline queues behind the reply by itself.
                if self._llm:
                    await asyncio.wait_for(self._llm.finish(), patience)
                await worker.stop_when_done()
                await asyncio.wait_for(asyncio.shield(finished), patience)
            except TimeoutError:
                errors.append(f"the pipeline hung for {_HANG_S} s")
            finally:
                # Pipecat answers a cancellation by waiting again, so a hung pipeline needs several.
                while finished.cancel():
                    await asyncio.wait([finished], timeout=0.1)
        if errors:
            raise RunFailed(errors[0])
        self.log.add("end", **self._lateness())

    def _turn_stages(self) -> list[FrameProcessor]:
        recorder = TurnRecorder(self.subject, self.log)
        turns = UserTurnProcessor(
            user_turn_strategies=recorder.strategies, user_turn_stop_timeout=TURN_TIMEOUT_S
        )
        self._llm = SimulatedLLM(self._draws.llm_s, self.log)
        return [turns, recorder]

    def _agent_stages(self) -> list[FrameProcessor]:
        # Imported here, so that the default pipeline spends no time or memory on Pipecat's services.
        from harness.pipeline.bot import agent_stages

        return agent_stages(self.subject, self._draws, self._configuration.vad.stop_secs, self.log)

    def _drawn(self) -> dict[str, Any]:
        llm = self._configuration.llm
        if self._configuration.agent:
            return {"pipeline": "agent", **asdict(self._draws)}
        return {"llm_s": self._draws.llm_s, "llm_mean_s": llm.mean} if llm.varies else {}

    def _lateness(self) -> dict[str, float]:
        if self._configuration.clock == "fast":
            return {}
        p99, worst = np.percentile(self.source.lateness, [99, 100]) * 1000
        return {"late_ms_p99": round(p99.item(), 2), "late_ms_max": round(worst.item(), 2)}
