"""What a worker process does with a pass, on each clock. Pipecat is imported only there."""

import asyncio
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from operator import attrgetter

from harness.errors import RunFailed
from harness.pipeline.clip import Blocks, Clip, clip_of, load_clip
from harness.plan.grid import Configuration
from scenarios.passes import Pass, Playback
from scenarios.window import PassAudio

# For a worker to start and load models on a busy machine.
PATIENCE_S = 45.0
# Not a multiple of the frame length, so that overlapping calls neither wake nor decide together.
_STAGGER_S = 0.413


def about(configurations: Sequence[Configuration], passes: Sequence[Pass]) -> str:
    names = " or ".join(configuration.name for configuration in configurations)
    return f"{names} on {' or '.join(map(str, passes))}"


@contextmanager
def blamed_on(work: str) -> Iterator[None]:
    """Any exception fails the run, naming the work."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, RunFailed) else f"{type(error).__name__}: {error}"
        raise RunFailed(f"{work} failed: {cause}") from error


@cache
def load_pipecat() -> None:
    from harness.pipeline.patches import take_over_logging

    take_over_logging()
    import harness.pipeline.call  # noqa: F401

    # Otherwise each full collection walks all of Pipecat, and stalls a frame for tens of milliseconds.
    gc.freeze()


def replay_fast(configurations: Sequence[Configuration], one_pass: Pass) -> list[Blocks]:
    """One pass in every configuration, so that they share its audio and its VAD and encoder outputs."""
    return [blocks for _, blocks in _replay_each(configurations, one_pass)]


def hear(configuration: Configuration, one_pass: Pass) -> tuple[PassAudio, Blocks]:
    """A pass on the fast clock, with the audio that was played."""
    [heard] = _replay_each([configuration], one_pass)
    return heard


def _replay_each(
    configurations: Sequence[Configuration], one_pass: Pass
) -> Iterator[tuple[PassAudio, Blocks]]:
    load_pipecat()
    from harness.pipeline.call import Call
    from harness.pipeline.fast_clock import run_fast
    from harness.pipeline.patches import following, remembering_encoders, reusing_sessions
    from harness.pipeline.source import vad_tape

    # A grid varies the analyzer fastest, so a few of each are enough however large it is.
    @lru_cache(4)
    def played(playback: Playback) -> tuple[PassAudio, Clip]:
        audio = playback.audio(one_pass)
        return audio, clip_of(audio, playback)

    tape = lru_cache(4)(lambda playback, vad: vad_tape(vad, played(playback)[1]))

    def extended(playback: Playback) -> Playback:
        """The longest, if it begins with the same frames: the VAD's answers to it serve this one too."""
        alike = (each.playback for each in configurations if each.condition == playback.condition)
        longest, frames = max(alike, key=attrgetter("after_s")), played(playback)[1].frames
        return longest if played(longest)[1].frames[: len(frames)] == frames else playback

    with following(None), reusing_sessions(), remembering_encoders():
        for each in configurations:
            with blamed_on(about([each], [one_pass])):
                audio, clip = played(each.playback)
                answers = tape(extended(each.playback), each.vad) if each.has_plain_vad else None
                call = Call(each, clip, answers)
                blocks = run_fast(call.replay(), each.cpu_scale)
            yield audio, blocks


def replay_overlapped(configuration: Configuration, passes: Sequence[Pass]) -> list[Blocks]:
    """Several passes at once in real time."""
    load_pipecat()
    from harness.pipeline.call import Call
    from harness.pipeline.patches import reusing_sessions

    async def replay(position: int) -> Blocks:
        with blamed_on(about([configuration], [passes[position]])):
            call = Call(configuration, load_clip(passes[position], configuration.playback))
            # Every call is built before the first one plays.
            await asyncio.sleep(0)
            await asyncio.sleep(position * _STAGGER_S)
            return await call.replay()

    async def replay_all() -> list[Blocks]:
        return await asyncio.gather(*map(replay, range(len(passes))))

    with reusing_sessions():
        return asyncio.run(replay_all())
