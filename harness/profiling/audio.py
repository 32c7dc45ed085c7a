"""Long calls, made from a set's windows."""

from collections.abc import Iterable, Sequence
from itertools import chain, cycle, islice

from harness.pipeline.source import Clip, load_clip
from harness.plan.configurations import Configuration
from scenarios.silence import Silence


class CallAudio:
    """Every clip shares the same frames, so more or longer calls take little more memory."""

    def __init__(self, configuration: Configuration, silences: Sequence[Silence]) -> None:
        self.windows = [load_clip(silence, configuration) for silence in silences]
        self._frame_s = configuration.frame_ms / 1000
        self._turn_end = self.windows[max(range(len(silences)), key=lambda each: silences[each].is_turn_end)]

    def conversation(self, seconds: float, skip: float = 0.0) -> Clip:
        """The windows in turn, starting a share `skip` of the way in."""
        frames = [audio for window in self.windows for _, audio in window.frames]
        return self._clip(chain(frames[int(skip * len(frames)) :], cycle(frames)), seconds)

    def speech(self, seconds: float) -> Clip:
        """The last words of a turn, over and over."""
        end = self._turn_end.end_of_speech_s
        return self._clip(
            cycle(audio for due, audio in self._turn_end.frames if end - 0.6 < due <= end), seconds
        )

    def silence(self, seconds: float) -> Clip:
        return self._clip(cycle(audio for _, audio in self._turn_end.frames[-25:]), seconds)

    def _clip(self, frames: Iterable[bytes], seconds: float) -> Clip:
        taken = islice(frames, max(1, round(seconds / self._frame_s)))
        timed = [(count * self._frame_s, audio) for count, audio in enumerate(taken, 1)]
        return Clip(timed, self._turn_end.sample_rate, 0.0)
