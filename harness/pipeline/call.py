"""One call: a new Pipecat pipeline that plays one clip."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.workers.runner import WorkerRunner

from harness.base.events import AudioStart
from harness.pipeline.bot import Bot
from harness.pipeline.clip import Blocks, Clip, Cue, cut_log
from harness.pipeline.patches import failing_on_errors, note_error
from harness.pipeline.recorder import EventLog
from harness.pipeline.source import PacedSource, VadTape
from harness.plan.grid import Configuration

# On the fast clock. In real time only the pool can tell a hang from a busy machine.
_HANG_S = 15


class Call:
    """A paced source in front of a bot. Models load here, before any timing."""

    def __init__(self, configuration: Configuration, clip: Clip, tape: VadTape | None = None) -> None:
        self._is_paced = configuration.clock == "real"
        self._patience_s = None if self._is_paced else _HANG_S + configuration.slowest_reply_s
        self._openings: dict[str, AudioStart] = {}
        self.clip = clip
        self.log = EventLog()
        self.source = PacedSource()
        self.bot = Bot(configuration, self.log, tape)

    async def replay(self) -> Blocks:
        async with self.running():
            await self.play()
        return self.blocks()

    def blocks(self) -> Blocks:
        return cut_log(
            self.log.events, self.clip, self._openings, self.source.lateness if self._is_paced else ()
        )

    async def play(self) -> None:
        """Feed the clip to the running pipeline."""
        start = time.monotonic()
        self.log.end_of_speech = start + self.clip.end_of_speech_s
        self.bot.listen(self.clip, start)
        self._expect(self.clip.cues[0])
        for cue in self.clip.cues[1:]:
            asyncio.get_running_loop().call_at(start + cue.expected_s, self._expect, cue)
        await self.source.play(self.clip, start)
        self.log.add({"event": "audio_end", "at": self.log.now()})

    def _expect(self, cue: Cue) -> None:
        self._openings[cue.silence_id] = self.bot.expect(cue.silence_id)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the pipeline; at the end, let the reply finish and stop it. Any error inside it is raised."""
        worker = PipelineWorker(
            self.bot.behind(self.source),
            params=PipelineParams(audio_in_sample_rate=self.clip.sample_rate),
            idle_timeout_secs=None,
            enable_rtvi=False,
            enable_turn_tracking=False,
        )
        started = asyncio.Event()
        worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        runner = WorkerRunner(handle_sigint=False)
        with failing_on_errors():
            await runner.add_workers(worker)
            finished = asyncio.create_task(runner.run())
            try:
                await asyncio.wait_for(started.wait(), self._patience_s)
                yield
                await asyncio.wait_for(self.bot.finish(), self._patience_s)
                await worker.stop_when_done()
                await asyncio.wait_for(asyncio.shield(finished), self._patience_s)
            except TimeoutError:
                note_error(f"the pipeline hung for {_HANG_S} s")
            finally:
                # Pipecat answers a cancellation by waiting again, so a hung pipeline needs several.
                while finished.cancel():
                    await asyncio.wait([finished], timeout=0.1)
        self.log.add({"event": "end", "at": self.log.now()})
