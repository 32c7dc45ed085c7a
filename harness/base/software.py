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

import analyzers
import scenarios

_PACKAGES = ("turn-replay", "pipecat-ai", "onnxruntime", "numpy", "soundfile", "soxr")
_DECIDING_STAGES = ("plan", "running", "pipeline", "evaluating", "fitting", "training")


@cache
def software() -> dict[str, str]:
    """Includes a hash of the code behind saved results, which changes between releases in a checkout."""
    harness = Path(__file__).parent.parent
    folders = [Path(package.__file__ or "").parent for package in (analyzers, scenarios)]
    folders += [harness / stage for stage in _DECIDING_STAGES]
    source = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*.py")):
            source.update(path.read_bytes())
    versions = {package: version(package) for package in _PACKAGES}
    return {"python": platform.python_version(), **versions, "source_hash": source.hexdigest()[:16]}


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
