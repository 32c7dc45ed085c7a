"""Measures how `replay import` labels cut-offs, and what only looks like them, in calls with planted events.

The calls are put together from a set's speech, with no transcript. The rule was set on bundled-dev.
Run: python benchmarks/cut_offs.py [bundled | bundled-dev | MANIFEST]
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile

from harness.options import ImportOptions
from harness.sources.import_run import run_import
from scenarios.audio import SAMPLE_RATE, Samples, read_audio, to_samples
from scenarios.labelling.silero import Track, speech_of
from scenarios.manifest import read_manifest
from scenarios.sets import BUNDLED_SETS

EACH = 50
USER, BOT = 0, 1
# When the bot starts, how long it speaks, and when and for how long the user then does, as ranges of seconds.
# The user's start is counted from the bot's start, or from its end if the event's name says "after".
EVENTS = {
    "cut-off: user goes on over the bot": ((0.3, 1.5), (1.8, 3.5), (0.15, 1.5), (1.0, 3.0)),
    "cut-off: user goes on, bot stops at once": ((0.3, 1.5), (0.6, 0.9), (0.15, 0.4), (1.0, 3.0)),
    "cut-off: user goes on straight after": ((0.3, 1.5), (0.8, 1.8), (0.05, 0.4), (1.0, 3.0)),
    "user interrupts a reply": ((0.5, 1.5), (4.5, 5.0), (2.0, 4.0), (1.0, 3.0)),
    "user's mm-hm over a reply": ((0.5, 1.5), (3.5, 5.0), (0.3, 3.0), (0.25, 0.55)),
    "bot's mm-hm, user goes on after": ((0.2, 0.8), (0.25, 0.55), (0.05, 0.8), (1.0, 3.0)),
    "short reply, user answers after": ((0.5, 1.5), (1.0, 2.0), (0.3, 1.5), (0.5, 3.0)),
}


def speech_in(manifest: Path) -> list[Samples]:
    """Unbroken stretches of speech, all at one level."""
    tracks = sorted({Track(silence.audio, silence.channel) for silence in read_manifest(manifest)})[:40]
    stretches = [
        read_audio(track.path, to_samples(region.start), to_samples(region.end), channel=track.channel)
        for track in tracks
        for region in speech_of([track], "pipecat")[0]
    ]
    return [0.05 * stretch / stretch.std() for stretch in stretches if len(stretch) > SAMPLE_RATE]


def plant(path: Path, speech: list[Samples], event: str, rng: np.random.Generator) -> list[float]:
    """Write a call in which the event follows each of the user's turns, and return where those end."""
    call = rng.normal(0, 3e-4, (to_samples(16 * EACH), 2)).astype(np.float32)

    def say(channel: int, start: float, seconds: float) -> float:
        said = np.concatenate([speech[index] for index in rng.integers(len(speech), size=5)])
        call[to_samples(start) :, channel][: to_samples(seconds)] += said[: to_samples(seconds)]
        return start + seconds

    ends, now = [], 1.0
    for _ in range(EACH):
        wait, reply, resume, goes_on = (rng.uniform(*limits) for limits in EVENTS[event])
        ends.append(t := say(USER, now, 2.0))
        replied = say(BOT, t + wait, reply)
        finished = say(USER, (replied if "after" in event else t + wait) + resume, goes_on)
        now = say(BOT, max(replied, finished) + 1, 2.5) + 1.5
    soundfile.write(path, call[: to_samples(now)], SAMPLE_RATE)
    return ends


def main(name: str = "bundled") -> None:
    speech, rng = (
        speech_in(BUNDLED_SETS.get(name, Path(name))),
        np.random.default_rng(list(name.encode()[-7:])),
    )
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        call, out = Path(folder, "call.wav"), Path(folder, "call.csv")
        for event in EVENTS:
            ends = plant(call, speech, event, rng)
            run_import([call], ImportOptions(user_channel=str(USER), out=out))
            silences = read_manifest(out)
            for t in ends:
                found = min(silences, key=lambda silence: abs(silence.t - t))
                kind = "cut-off" if "cut-off" in found.tags else "turn end" if found.is_turn_end else "pause"
                outcomes[event][kind if abs(found.t - t) < 0.3 else "left out"] += 1
    kinds = ("cut-off", "pause", "turn end", "left out")
    print(f"{f'{EACH} of each, from {name}'[-42:]:<42}" + "".join(f"{kind:>10}" for kind in kinds))
    for event, counts in outcomes.items():
        print(f"{event:<42}" + "".join(f"{counts[kind]:>10}" for kind in kinds))


if __name__ == "__main__":
    main(*sys.argv[1:])
