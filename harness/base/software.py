"""The software and the machine behind a figure. No host name and no path."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parents[2]
_PACKAGES = ("turn-replay", "pipecat-ai", "onnxruntime", "numpy", "soundfile", "soxr")
# Source that can't change what a replay logs. All the rest is hashed, so a new or renamed folder counts.
BYSTANDERS = (
    *(f"harness/{part}" for part in ("cli", "reports", "training", "fitting", "comparing", "evaluating")),
    *(f"harness/{part}" for part in ("store", "sources", "scoring", "reviewing", "packing.py", "api.py")),
    *(f"scenarios/{part}" for part in ("ami", "importers", "labelling", "synth")),
    "analyzers/server",
)
# The `grace` analyzer runs the server's model in a replay's own process.
AMONG_BYSTANDERS = ("analyzers/server/model.py",)


@cache
def software() -> dict[str, str]:
    """Versions, and a hash of the code that decides outcomes, which in a checkout changes between them."""
    deciding = _source("analyzers", "harness", "scenarios") - _source(*BYSTANDERS)
    versions = {package: version(package) for package in _PACKAGES}
    return {
        "python": platform.python_version(),
        **versions,
        "source_hash": _hash(deciding | _source(*AMONG_BYSTANDERS)),
    }


@cache
def source_hash(*parts: str) -> str:
    """For a cache of what other code than a replay's computes. A part is such as `harness/evaluating`."""
    if missing := [part for part in parts if not (ROOT / part).exists()]:
        raise FileNotFoundError(f"no source to hash at {missing[0]}")
    return _hash(_source(*parts))


def _source(*parts: str) -> set[Path]:
    paths = [ROOT / part for part in parts]
    return {file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))}


def _hash(files: set[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:16]


@cache
def cpu_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return name[1] if name else platform.machine()


def _cpu_quota() -> float | None:
    """Cores that the cgroup allows, in version 2's layout or version 1's. None without a limit."""
    root = Path("/sys/fs/cgroup")
    files = [root / name for name in ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]
    words = " ".join(file.read_text() for file in files if file.exists()).split()
    return int(words[0]) / int(words[1]) if words and words[0].isdigit() else None


def machine() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "cpu": cpu_name(),
        "cores": os.cpu_count(),
        "cpu_quota": _cpu_quota(),
        "load": round(psutil.getloadavg()[0], 2),
        "blas_threads": 1,
        "onnxruntime_threads": 1,
    }
