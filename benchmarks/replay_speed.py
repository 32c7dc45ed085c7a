"""Whole commands against the length of their windows: `python benchmarks/replay_speed.py [FLAG ...]`.

Each starts with an empty cache and results folder. Extra flags, such as --scenarios, go to all of them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.store.read import load_run
from scenarios.window import AFTER_S, BEFORE_S

ALONE = ["--paced", "0", "--baseline", "none", "--analyzer"]
COMMANDS = {
    "stock": [*ALONE, "stock"],
    "far15+far15_gen30": [*ALONE, "far15+far15_gen30"],
    "five configurations": ["--paced", "0"],
    "the main job": ["--analyzer", "far15", "--eager", "far15_gen30"],
}


def timed(*arguments: str) -> tuple[float, float]:
    """Seconds until the first line of output, and until the end."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "harness", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        lines_at = [time.perf_counter() - began for _ in running.stdout or ()]
    if running.returncode:
        sys.exit(f"replay {' '.join(arguments)} failed")
    return lines_at[0], time.perf_counter() - began


def main() -> None:
    print(f"{'--help':20} {min(timed('--help')[1] for _ in range(5)):6.2f} s")
    for name, flags in COMMANDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["REPLAY_CACHE"] = f"{scratch}/cache"
            shown, took = timed(*flags, *sys.argv[1:], "--out", f"{scratch}/runs")
            silences = load_run(next(Path(scratch).glob("runs/*/run.json")).parent).record.scenarios.silences
        windows_s = silences * (BEFORE_S + AFTER_S)
        print(f"{name:20} {took:6.2f} s, outcomes at {shown:5.2f} s; {windows_s / took:.0f}x real time")


if __name__ == "__main__":
    main()
