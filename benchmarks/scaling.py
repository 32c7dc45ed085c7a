"""Times each command and the Python API on a tenth of the usual input, and on ten times it.

The inputs are the bundled synthetic speech, each recording with noise of its own, and every command starts
with an empty cache of results. Start-up is included. Run: python benchmarks/scaling.py [COMMAND ...]
"""

import csv
import os
import resource
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import soundfile
from importing import record_call

from analyzers.models import load_model
from scenarios.audio import SAMPLE_RATE, read_audio, to_samples
from scenarios.sets import load_bundled_set

SILENCES = 16
CALL_MINUTES = 1
FACTOR = 100
DATA = "--scenarios silences.csv --jobs 2"
API = (
    "from harness.api import replay; "
    "replay(scenarios='silences.csv', analyzer='far15', paced=0, jobs=2, out='api')"
)
COMMANDS = {
    "replay": f"{DATA} --analyzer far15 --paced 0",
    "compare": "compare results",
    "show": "show {run}",
    "report": "report results --audio --scenarios silences.csv",
    "eval": f"eval {DATA}",
    "fit": f"fit {DATA}",
    "pack": "pack rule.json --out dist",
    "import": "import call.wav --user-channel 0 --jobs 2 --out imported.csv",
    "train": f"train {DATA}",
    "export": f"export {DATA}",
    "Python API": API,
}
READ_A_RUN = {"compare", "show", "report"}


@dataclass(frozen=True)
class Usage:
    """Of the whole process tree. Memory is the peak of its summed resident sizes."""

    wall_s: float
    cpu_s: float
    peak_mb: float


def write_inputs(folder: Path, scale: int) -> None:
    folder.mkdir()
    record_call(folder / "call.wav", CALL_MINUTES * scale)
    random = np.random.default_rng(scale)
    silences = islice(cycle(load_bundled_set("bundled").silences), SILENCES * scale)
    with (folder / "silences.csv").open("w", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["audio", "t", "label", "gap_s", "group"])
        for number, silence in enumerate(silences):
            audio = read_audio(silence.audio, 0, to_samples(silence.t + 5))
            soundfile.write(folder / f"{number}.wav", audio + random.normal(0, 1e-4, len(audio)), SAMPLE_RATE)
            manifest.writerow([f"{number}.wav", silence.t, silence.label, silence.gap_s, number // 2])


def measure(name: str, folder: Path) -> Usage:
    shutil.rmtree(Path(os.environ["REPLAY_CACHE"], "computed"), ignore_errors=True)
    run = next(folder.glob("results/far15*"), folder).relative_to(folder)
    words = (
        ["-c", API] if name == "Python API" else ["-m", "harness", *COMMANDS[name].format(run=run).split()]
    )
    began, cpu_before, peak = time.perf_counter(), _children_cpu_s(), 0
    with tempfile.TemporaryFile("w+") as printed:
        process = psutil.Popen([sys.executable, *words], cwd=folder, stdout=printed, stderr=printed)
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in tree))
            time.sleep(0.05)
        if process.returncode:
            printed.seek(0)
            sys.exit(f"{name} failed:\n{printed.read()}")
    return Usage(time.perf_counter() - began, _children_cpu_s() - cpu_before, peak / 1e6)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def row(name: str, small: Usage, large: Usage) -> str:
    size, unit = (CALL_MINUTES, "minutes") if name == "import" else (SILENCES, "silences")
    cells = [
        f"{before:.{digits}f} → {after:.{digits}f} | {after / before:.1f}"
        for before, after, digits in zip(astuple(small), astuple(large), (1, 1, 0), strict=True)
    ]
    return f"| {name} | {size} → {size * FACTOR} {unit} | {' | '.join(cells)} |"


def main() -> None:
    chosen = set(sys.argv[1:] or COMMANDS)
    if chosen - COMMANDS.keys():
        sys.exit(f"choose from {', '.join(COMMANDS)}")
    if chosen & READ_A_RUN:
        chosen.add("replay")
    if "pack" in chosen:
        chosen.add("fit")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REPLAY_CACHE"] = str(Path(scratch, "cache"))
        # Built once for each installation, so not part of any command's time.
        load_model("conversation").encoder.build()
        small, large = Path(scratch, "small"), Path(scratch, "large")
        write_inputs(small, 1)
        write_inputs(large, FACTOR)
        print("| Command | Input | Wall s | Ratio | CPU s | Ratio | Peak MB | Ratio |")
        print("|---|---|" + "--:|" * 6)
        for name in filter(chosen.__contains__, COMMANDS):
            print(row(name, measure(name, small), measure(name, large)), flush=True)


if __name__ == "__main__":
    main()
