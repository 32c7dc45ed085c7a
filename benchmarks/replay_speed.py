"""Whole commands against the length of their audio: `python benchmarks/replay_speed.py [FLAG ...]`.

Each starts with an empty cache and results folder. Extra flags, such as --scenarios, go to all of them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.store.read import load_run

ALONE = ["--baseline", "none", "--analyzer"]
COMMANDS = {
    "stock": [*ALONE, "stock"],
    "far15+far15_gen30": [*ALONE, "far15+far15_gen30"],
    "five configurations": [],
}


def timed(*arguments: str) -> tuple[float, str]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "harness", *arguments]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - began, output


def audio_seconds(folder: Path) -> float:
    edges = {"audio_start": -1, "audio_end": 1}
    events = (
        event for block in load_run(folder).blocks() for event in block.events if event["event"] in edges
    )
    return sum(edges[event["event"]] * event["at"] for event in events)


def main() -> None:
    print(f"{'--help':20} {min(timed('--help')[0] for _ in range(5)):6.2f} s")
    for name, flags in COMMANDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["REPLAY_CACHE"] = scratch
            took, output = timed(*flags, *sys.argv[1:], "--paced", "0", "--json", "--out", scratch)
            audio = audio_seconds(Path(json.loads(output)["runs"][0]["dir"]))
        print(f"{name:20} {took:6.2f} s for {audio:.0f} s of audio: {audio / took:.0f}x real time")


if __name__ == "__main__":
    main()
