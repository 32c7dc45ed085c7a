"""Which silences are played together, in one pass through one pipeline, and what each of them hears."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenarios.conditions import Condition
from scenarios.silence import Silence
from scenarios.window import AFTER_S, BEFORE_S, PassAudio, Window, quiet_s

# A pass is the unit of work, of memory and of resuming. It ends at the first turn end past the usual
# length, and in mid-turn only at the longest.
_USUAL_S, _LONGEST_S = 90, 180
_MOST_SILENCES = 200
# The VAD needs some speech to hear that a pause is over, and the replay of a pause lasts until it can have.
_HEARING_S = 1.0
_LONGEST_PAUSE_S = 15


class Pass(NamedTuple):
    """Silences of one channel of one recording in order of time, and their positions in the set."""

    indices: tuple[int, ...]
    silences: tuple[Silence, ...]

    @classmethod
    def of(cls, *silences: Silence) -> "Pass":
        return cls(tuple(range(len(silences))), silences)

    def __str__(self) -> str:
        first, *rest = self.silences
        return f"silences {first.id} to {rest[-1].id}" if rest else f"silence {first.id}"


def plan_passes(silences: Sequence[Silence], isolated: bool = False) -> list[Pass]:
    """Silences whose windows overlap share a pass. The labels alone decide, so every run has the same."""
    sides: defaultdict[tuple[Path, int | None], list[list[int]]] = defaultdict(list)
    for index in sorted(range(len(silences)), key=lambda index: silences[index].t):
        silence = silences[index]
        planned = sides[silence.audio, silence.channel]
        if isolated or not planned or not _joins([silences[each] for each in planned[-1]], silence):
            planned.append([])
        planned[-1].append(index)
    groups = [group for planned in sides.values() for group in planned]
    # The largest go first, so that no core is left with a long one at the end.
    groups.sort(key=lambda group: (-len(group), min(group)))
    return [Pass(tuple(group), tuple(silences[index] for index in group)) for group in groups]


def _joins(earlier: Sequence[Silence], silence: Silence) -> bool:
    previous = earlier[-1]
    length_s = BEFORE_S + previous.t - earlier[0].t + _waits_s(earlier, AFTER_S)
    if (
        silence.t - BEFORE_S >= previous.t + AFTER_S
        or length_s >= _LONGEST_S
        or len(earlier) >= _MOST_SILENCES
    ):
        return False
    if not previous.is_turn_end:
        return True
    # Speech that the labels don't place after the turn end can't be moved to after its wait.
    return length_s < _USUAL_S and silence.t - previous.t > min(quiet_s(previous), AFTER_S)


def _waits_s(silences: Sequence[Silence], wait_s: float) -> float:
    """About the most that the waits after these silences add to the recording."""
    return sum(max(0, wait_s - quiet_s(each)) for each in silences if each.is_turn_end)


@dataclass(frozen=True)
class Playback:
    """How a run plays its silences.

    Attributes:
        after_s: How long a silence is watched for, from the end of speech.
        wait_s: How long the caller waits after a turn end before going on.
    """

    condition: Condition = Condition()
    frame_ms: float = 20
    after_s: float = AFTER_S
    wait_s: float = AFTER_S
    isolated: bool = False

    def watched_s(self, silence: Silence) -> float:
        """`after_s`, or for a long pause until the pipeline can have heard the caller go on."""
        gap_s = 0 if silence.is_turn_end else silence.gap_s or 0
        return max(self.after_s, gap_s + _HEARING_S if gap_s <= _LONGEST_PAUSE_S else 0)

    def longest_s(self, one_pass: Pass) -> float:
        """A bound on how long a pass takes to play, from its labels alone."""
        first, last = one_pass.silences[0], one_pass.silences[-1]
        waits_s = _waits_s(one_pass.silences[:-1], self.wait_s)
        return BEFORE_S + last.t - first.t + waits_s + self.watched_s(last) + (self.condition.stall or 0)

    def audio(self, one_pass: Pass) -> PassAudio:
        return self.condition.audio(one_pass.silences, self.watched_s(one_pass.silences[-1]), self.wait_s)

    def windows(self, silences: Sequence[Silence], ids: Collection[str]) -> Iterator[tuple[Silence, Window]]:
        """What a run of all these silences heard around each chosen one. Lost frames are silent."""
        for one_pass in plan_passes(silences, self.isolated):
            if any(silence.id in ids for silence in one_pass.silences):
                audio = self._as_delivered(self.audio(one_pass))
                for position, silence in enumerate(one_pass.silences):
                    if silence.id in ids:
                        yield silence, audio.window(position, self.watched_s(silence))

    def _as_delivered(self, audio: PassAudio) -> PassAudio:
        # A stall delays frames and loses none, so it leaves the sound as it was.
        heard = np.zeros_like(audio.samples)
        for due, frame in replace(self.condition, stall=None).deliveries(audio, self.frame_ms):
            end = round(due * audio.sample_rate)
            heard[end - len(frame) // 2 : end] = np.frombuffer(frame, np.int16)
        return replace(audio, samples=heard)
