"""Calls played in passes against `--isolated`: `python benchmarks/passes.py MANIFEST [ANALYZER]`.

Prints how long each takes from an empty cache, and why silences end differently.
"""

import os
import sys
import tempfile
from collections import Counter

from harness.api import replay
from harness.base.events import Block, Event
from harness.store.read import Run, load_run
from harness.store.summary import check_clocks
from scenarios.window import AFTER_S, BEFORE_S


def timed(scratch: str, **options: object) -> tuple[Run, float, float]:
    os.environ["REPLAY_CACHE"] = tempfile.mkdtemp(dir=scratch)
    before = os.times()
    [result] = replay(baseline="none", paced=0, cpu_scale=0, out=scratch, **options)
    spent = [now - then for now, then in zip(os.times(), before, strict=True)]
    return load_run(result.folder), spent[4], sum(spent[:4])


def near(block: Block, name: str) -> list[Event]:
    """Events of the silence itself, until the caller goes on."""
    until = AFTER_S if block.labels["label"] == "complete" else (block.labels["gap_s"] or 0) + 0.3
    return [event for event in block.events if event["event"] == name and -0.3 <= event["at"] < until]


def turn_start(block: Block) -> Event | None:
    return next(
        (each for each in reversed(block.events) if each["event"] == "turn_start" and each["at"] < 0), None
    )


def cause(in_pass: Block, alone: Block) -> str:
    stops, scores = ([near(block, name) for block in (in_pass, alone)] for name in ("vad_stop", "score"))
    verdicts = [[event.get("positive") for event in each] for each in scores]
    starts = [turn_start(block) for block in (in_pass, alone)]
    if len(stops[0]) != len(stops[1]):
        return "the VAD hears the silence in only one"
    if any(abs(a["at"] - b["at"]) > 0.1 for a, b in zip(*stops, strict=True)):
        return "the VAD stops over 0.1 s apart"
    if verdicts[0] == verdicts[1]:
        return "the silence itself goes the same way; a stop before or after it differs"
    if not (starts[0] and starts[1]) or abs(starts[0]["at"] - starts[1]["at"]) > 0.3:
        return "the model answers differently, in a turn that began elsewhere"
    return "the model answers differently, on the same turn framed differently"


def main(manifest: str, analyzer: str = "stock") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        measured = [
            timed(scratch, scenarios=manifest, analyzer=analyzer, isolated=each) for each in (False, True)
        ]
        (passes, wall, cpu), (isolated, isolated_wall, isolated_cpu) = measured
        published_s = len(passes.outcomes) * (BEFORE_S + AFTER_S)
        for name, (run, its_wall, its_cpu) in zip(("passes", "isolated"), measured, strict=True):
            splits = sum(bool(outcome.split) for outcome in run.outcomes)
            print(
                f"{name:9}{its_wall:6.1f} s, {its_cpu:6.1f} s of CPU, "
                f"{published_s / its_wall:.0f}x a window at a time in real time; {splits} splits"
            )
        print(f"passes are {isolated_wall / wall:.2f}x as fast, {isolated_cpu / cpu:.2f}x by CPU")
        differing = set(check_clocks(passes.outcomes, isolated.outcomes)["differing"])
        print(f"{len(differing)} of {len(passes.outcomes)} silences end differently:")
        pairs = zip(passes.blocks(), isolated.blocks(), strict=True)
        for reason, count in Counter(
            cause(*each) for each in pairs if each[0].labels["id"] in differing
        ).most_common():
            print(f"{count:5} {reason}")


if __name__ == "__main__":
    main(*sys.argv[1:])
