"""A profile's trials: long calls made from a set's windows, played in fresh processes."""

import asyncio
import gc
import time
import tracemalloc
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice, pairwise
from statistics import mode
from typing import TypedDict

from harness.pipeline.clip import Clip, load_clip
from harness.plan.grid import Configuration
from harness.running.cost import Bench, Trial, fresh_processes
from scenarios.passes import Pass
from scenarios.silence import Silence, Word
from scenarios.words import moved

_SOAK_ROUNDS = 4
_FURTHER_CALLS = 8


class Extras(TypedDict):
    tight_loop_share: float
    further_call_mb: float


class Repeat(Trial, Extras):
    import_s: float


class Soak(TypedDict):
    minutes: float
    growth_mb: float
    peak_mb: float
    rss_mb: list[float]


class CallAudio:
    """Every clip shares the same frames, so more or longer calls take little more memory."""

    def __init__(self, configuration: Configuration, silences: Sequence[Silence]) -> None:
        self.configuration = configuration
        # One call has one rate, so a set of both is profiled on its commoner.
        rate = mode(configuration.condition.sample_rate(silence) for silence in silences)
        silences = [silence for silence in silences if configuration.condition.sample_rate(silence) == rate]
        self.windows = [load_clip(Pass.of(silence), configuration.playback) for silence in silences]
        self._frames = [
            (due - before, audio)
            for window in self.windows
            for (before, _), (due, audio) in pairwise([(0.0, b""), *window.frames])
        ]
        self._turn_end = self.windows[max(range(len(silences)), key=lambda each: silences[each].is_turn_end)]

    def bench(self, seconds: float, calls: int = 1, later: Sequence[Clip] = ()) -> Bench:
        """Each call starts at another place in the audio."""
        clips = [self.conversation(seconds, each / calls) for each in range(calls)]
        return Bench(self.configuration, clips, f"profiling {self.configuration.name}", later)

    def conversation(self, seconds: float, skip: float = 0.0) -> Clip:
        """The windows in turn, with their words, stalls and lost frames, from a share `skip` of the way."""
        first = int(skip * len(self._frames))
        clip = self._clip(chain(islice(self._frames, first, None), cycle(self._frames)), seconds)
        if all(window.words is None for window in self.windows):
            return clip
        words: list[Word] = []
        at = -sum(wait_s for wait_s, _ in self._frames[:first])
        for window in cycle(self.windows):
            words += moved(window.words or (), max(0, -at), window.duration_s, max(0, at))
            if (at := at + window.duration_s) >= seconds:
                break
        return replace(clip, words=words)

    def speech(self, seconds: float) -> Clip:
        """The last words of a turn, over and over."""
        end = self._turn_end.end_of_speech_s
        return self._looped([audio for due, audio in self._turn_end.frames if due <= end], 0.6, seconds)

    def silence(self, seconds: float) -> Clip:
        return self._looped([audio for _, audio in self._turn_end.frames], 0.5, seconds)

    def _looped(self, frames: list[bytes], last_s: float, seconds: float) -> Clip:
        frame_s = self.configuration.frame_ms / 1000
        return self._clip(cycle((frame_s, audio) for audio in frames[-round(last_s / frame_s) :]), seconds)

    def _clip(self, frames: Iterable[tuple[float, bytes]], seconds: float) -> Clip:
        """From frames that each have the time since the one before."""
        timed, due = [], 0.0
        for wait_s, audio in frames:
            timed.append((due := round(due + wait_s, 6), audio))
            if due >= seconds:
                break
        return Clip(timed, self._turn_end.sample_rate)


def repeat(audios: Sequence[CallAudio], seconds: float, calls: int) -> list[Repeat]:
    """Every figure once, for each configuration."""
    repeats: list[Repeat] = []
    benches = [audio.bench(seconds, calls, later=audio.windows[:1]) for audio in audios]
    with fresh_processes(benches, alone=calls > 1) as batches:
        for batch in batches:
            steps = zip(batch.import_s, batch.trials(), batch.run(_extras, 4 * seconds), strict=True)
            repeats += [{**trial, **extras, "import_s": import_s} for import_s, (trial, _), extras in steps]
    return repeats


def loaded_trial(audio: CallAudio, seconds: float, calls: int) -> Trial:
    with fresh_processes([audio.bench(seconds, calls)]) as batches:
        return next(batches).trials()[0][0]


def soaks(audios: Sequence[CallAudio], minutes: float) -> list[Soak]:
    """Rounds of conversation, unbroken speech and silence."""
    seconds = minutes * 60 / _SOAK_ROUNDS / 3
    benches = [each.bench(seconds, later=[each.speech(seconds), each.silence(seconds)]) for each in audios]
    with fresh_processes(benches) as batches:
        return [
            each for batch in batches for each in batch.run(partial(_soak, minutes=minutes), minutes * 90)
        ]


# The rest runs in the fresh processes.


def _extras(bench: Bench) -> Extras:
    """The detector's CPU with no idle time between frames, and the memory of each further analyzer."""
    from harness.pipeline.call import Call
    from harness.pipeline.fast_clock import run_fast
    from harness.pipeline.patches import only_the_vad, reusing_sessions
    from harness.running.meter import MEGABYTE, Meter, resident_mb

    configuration, clip = bench.configuration, bench.clips[0]

    def used_analyzer() -> object:
        call = Call(configuration, bench.later[0])
        run_fast(call.replay())
        return call.bot.analyzer or call.bot.controller

    with reusing_sessions(only_the_vad):
        meter = Meter([Call(configuration, clip)])
        run_fast(meter.play())
        gc.collect()
        before = resident_mb()
        kept = [used_analyzer() for _ in range(_FURTHER_CALLS)]
        gc.collect()
        grown_mb = (resident_mb() - before) / len(kept)
        # A small analyzer fits in memory that the process had freed, and so never shows as growth.
        tracemalloc.start()
        kept.append(used_analyzer())
        gc.collect()
        held_mb = tracemalloc.get_traced_memory()[0] / MEGABYTE
        tracemalloc.stop()
    tight_loop_share = meter.cpu_seconds("detector") / clip.duration_s
    return Extras(tight_loop_share=tight_loop_share, further_call_mb=max(grown_mb, held_mb))


def _soak(bench: Bench, minutes: float) -> Soak:
    """Growth counts from the end of the first round."""
    from harness.pipeline.call import Call
    from harness.running.meter import resident_mb

    phases = [*bench.clips, *bench.later]
    call = Call(bench.configuration, phases[0])
    resident: list[float] = []

    async def play() -> None:
        async with call.running():
            for clip in phases * _SOAK_ROUNDS:
                # The harness's own records must not pass for growth.
                call.source.lateness.clear()
                call.log.events.clear()
                await call.source.play(clip, time.monotonic())
                resident.append(resident_mb())

    asyncio.run(play())
    growth_mb = resident[-1] - resident[len(phases) - 1]
    return Soak(minutes=minutes, growth_mb=growth_mb, peak_mb=max(resident), rss_mb=resident)
