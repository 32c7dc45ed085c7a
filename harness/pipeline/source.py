"""What stands in for the transport: frames against absolute deadlines, and the VAD's answers from a tape."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.frames.frames import Frame, InputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from harness.base.cache import remembered
from harness.base.software import cpu_name, software
from harness.pipeline.clip import Clip
from harness.pipeline.fast_clock import FastLoop
from harness.pipeline.patches import failing_on_errors
from harness.plan.grid import VadSettings


class PacedSource(FrameProcessor):
    """Stands in for the input transport. `lateness` has each frame's delay past its deadline, in seconds."""

    def __init__(self) -> None:
        super().__init__(enable_direct_mode=True)
        self.lateness: list[float] = []

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        await self.push_frame(frame, direction)

    async def play(self, clip: Clip, start: float) -> None:
        now = asyncio.get_running_loop().time
        for due, audio in clip.frames:
            await asyncio.sleep(start + due - now())
            self.lateness.append(max(0.0, now() - start - due))
            frame = InputAudioRawFrame(audio, clip.sample_rate, 1)
            frame.metadata["due"] = due
            await self.push_frame(frame)


class VadTape(NamedTuple):
    """The value of Silero's state after each frame, and the CPU seconds that a frame took on average."""

    states: list[int]
    frame_s: float


def vad_tape(settings: VadSettings, clip: Clip) -> VadTape:
    """From the cache, if any command has played these very frames to this VAD."""
    frames = hashlib.sha256(b"".join(audio for _, audio in clip.frames)).hexdigest()
    key = ["vad", frames, len(clip.frames), clip.sample_rate, list(settings), software(), cpu_name()]
    return VadTape(*remembered(key, lambda: _record_vad(settings, clip)))


def _record_vad(settings: VadSettings, clip: Clip) -> VadTape:
    """Run Pipecat's Silero over a clip, with nothing between the frames."""
    silero = SileroVADAnalyzer(params=VADParams(**settings._asdict()))
    silero.set_sample_rate(clip.sample_rate)

    async def listen() -> list[int]:
        return [(await silero.analyze_audio(audio)).value for _, audio in clip.frames]

    began = time.thread_time()
    with failing_on_errors(), asyncio.Runner(loop_factory=_ThreadlessLoop) as runner:
        states = runner.run(listen())
    return VadTape(states, (time.thread_time() - began) / len(states))


class _ThreadlessLoop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future:  # type: ignore[override]
        future = self.create_future()
        future.set_result(func(*args))
        return future


class TapedVad(VADAnalyzer):
    """On the fast clock, gives a tape's answers and charges the time that they took."""

    def __init__(self, params: VADParams, tape: VadTape) -> None:
        super().__init__(params=params)
        self._states = map(VADState, tape.states)
        self._frame_s = tape.frame_s

    def num_frames_required(self) -> int:
        return 1

    def voice_confidence(self, buffer: bytes) -> float:
        raise NotImplementedError("a tape holds states only")

    async def analyze_audio(self, buffer: bytes) -> VADState:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, FastLoop)
        loop.charge(self._frame_s)
        return next(self._states)
