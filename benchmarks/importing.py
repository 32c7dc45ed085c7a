"""Times `replay import` on an hour of two-channel audio, beside ten minutes of it.

The calls are the bundled synthetic speech, taking turns on two channels. Run: python benchmarks/importing.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from scenarios.audio import SAMPLE_RATE, read_audio, to_samples
from scenarios.sets import load_bundled_set

MINUTES = (10, 60)
TARGET_S = 60


def record_call(path: Path, minutes: int) -> None:
    silences = load_bundled_set("bundled").limited(20).silences
    turns = [read_audio(silence.audio, 0, to_samples(silence.t + 0.2)) for silence in silences]
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, channels=2) as file:
        for turn, channel in zip(cycle(turns), cycle((0, 1))):
            if not (left := to_samples(60 * minutes) - file.frames):
                return
            both = np.zeros((len(turn), 2), np.float32)
            both[:, channel] = turn
            file.write(both[:left])


def measure(call: Path) -> tuple[float, float, float, int]:
    """Wall seconds, CPU seconds, peak megabytes and silences kept."""
    command = ["import", str(call), "--user-channel", "0", "--out", str(call.with_suffix(".csv")), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "harness", *command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        imported = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    kept = imported["n_complete"] + imported["n_incomplete"]
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb, kept


def main() -> None:
    print(f"Two channels at 16 kHz, synthetic speech. Target: an hour in under {TARGET_S} s.")
    print(f"{'minutes':>8}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'silences':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for minutes in MINUTES:
            call = Path(folder, f"{minutes}.wav")
            record_call(call, minutes)
            wall_s, cpu_s, peak_mb, kept = measure(call)
            print(f"{minutes:>8}{wall_s:>8.1f}{cpu_s:>8.1f}{peak_mb:>9.0f}{kept:>10}")


if __name__ == "__main__":
    main()
