"""Holds a call in the docs' bot with nothing but Pipecat and a packed wheel. Prints what it did, as JSON."""

import asyncio
import json
import os
import runpy
import sys
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

from pipecat.frames import frames
from pipecat.processors.filters.identity_filter import IdentityFilter
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings

import analyzers

FRAME_BYTES = 640
side_effects = []


def audit(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "socket.connect", "socket.getaddrinfo"):
        side_effects.append([event, str(arguments[0])])


class LLM(LLMService):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMContextFrame):
            reply = frames.LLMTextFrame("Early." if frame.speculation else "Late.")
            for part in (frames.LLMFullResponseStartFrame(), reply, frames.LLMFullResponseEndFrame()):
                await self.push_frame(part)
        else:
            await self.push_frame(frame, direction)


class STT(IdentityFilter):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            await self.push_frame(frames.TranscriptionFrame("Hello?", "caller", "", finalized=True))


async def hold_call(run_bot, speech):
    microphone, tts, started, answered = IdentityFilter(), IdentityFilter(), asyncio.Event(), asyncio.Event()
    awaited = {frames.StartFrame: started, frames.LLMFullResponseEndFrame: answered}
    tts.add_event_handler("on_after_push_frame", lambda _, frame: awaited.get(type(frame), started).set())
    lacking = {each.name: None for each in fields(LLMSettings) if each.name not in ("extra", "extensions")}
    transport = SimpleNamespace(input=lambda: microphone, output=IdentityFilter)
    bot = asyncio.create_task(run_bot(transport, STT(), LLM(settings=LLMSettings(**lacking)), tts))
    await started.wait()
    for start in range(0, len(speech), FRAME_BYTES):
        await asyncio.sleep(0.02)
        await microphone.push_frame(frames.InputAudioRawFrame(speech[start : start + FRAME_BYTES], 16000, 1))
    await answered.wait()
    await microphone.push_frame(frames.EndWorkerFrame(), FrameDirection.UPSTREAM)
    return await bot


sys.addaudithook(audit)
run_bot = runpy.run_path(sys.argv[1])["run_bot"]
speech = Path(sys.argv[2]).read_bytes()
messages = asyncio.run(asyncio.wait_for(hold_call(run_bot, speech), 60))

# The oldest Pipecat brings soxr and the newest doesn't, so telephone audio must not need it.
sys.modules["soxr"] = None
analyzer, decisions = sys.modules["turn_detector"].stop_strategy().turn_analyzer, []
analyzer.on_decision = decisions.append
analyzer.set_sample_rate(8000)
analyzer.append_audio(speech, True)
analyzer.params.wait_s = 60
asyncio.run(analyzer.analyze_end_of_turn())

found = {"messages": messages, "side_effects": side_effects, "scored_at_8k": len(decisions)}
print(json.dumps(found | {"own_analyzers": analyzers.MINE}))
