import asyncio
import runpy
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

from pipecat.frames.frames import EndWorkerFrame
from pipecat.processors.filters.identity_filter import IdentityFilter
from pipecat.processors.frame_processor import FrameDirection

from harness.options import PackOptions
from harness.packing import run_pack
from harness.pipeline.clip import load_clip
from harness.pipeline.fast_clock import run_fast
from harness.pipeline.patches import failing_on_errors
from harness.pipeline.recorder import EventLog
from harness.pipeline.services import SimulatedLLMService, SimulatedSTT, SimulatedVoice
from harness.pipeline.source import PacedSource
from scenarios.passes import Pass, Playback
from scenarios.sets import load_bundled_set
from tests.agent.scripts import agent

EXAMPLE = Path(__file__).parents[2] / "docs/examples/bot.py"


async def hold_call(silence):
    run_bot = runpy.run_path(str(EXAMPLE))["run_bot"]
    log, microphone = EventLog(), PacedSource()
    transport = SimpleNamespace(input=lambda: microphone, output=IdentityFilter)
    stt = SimulatedSTT(agent(stt=0.3), 0.2, log)
    with failing_on_errors():
        bot = asyncio.create_task(
            run_bot(transport, stt, SimulatedLLMService(0.8, log), SimulatedVoice(0, log))
        )
        await microphone.play(load_clip(Pass.of(silence), Playback()), time.monotonic() + 1)
        await microphone.push_frame(EndWorkerFrame(), FrameDirection.UPSTREAM)
        messages = await bot
    return messages, log.events


def test_the_example_bot_answers_a_turn_with_the_reply_that_it_started_early(tmp_path, monkeypatch):
    packed = run_pack("far15+far15_gen30", PackOptions(model="frozen", out=tmp_path))
    zipfile.ZipFile(packed["wheel"]).extractall(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for silence in [each for each in load_bundled_set("bundled").silences if each.is_turn_end][:12]:
        messages, events = run_fast(hold_call(silence))
        last_call = [event for event in events if event["event"] == "llm_call"][-1]
        assert [message["role"] for message in messages[-2:]] == ["user", "assistant"]
        assert messages[-1]["content"] == f"Reply {last_call['call']}."
        if last_call["speculative"]:
            return
    raise AssertionError("no speculation was confirmed")
