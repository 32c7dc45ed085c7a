"""Whether the machine was quiet enough to trust."""

import os
import time

import psutil

_MOST_STEAL = 0.02
_MOST_OTHER_CORES = 0.25


class HostWatch:
    """CPU use by anything but this process and its finished workers, since this was made."""

    def __init__(self) -> None:
        self._start = self._read()

    def figures(self) -> dict[str, float | None]:
        """`steal` is a share of all cores, and None where the system doesn't report it."""
        wall, busy, ours, steal = (now - then for now, then in zip(self._read(), self._start, strict=True))
        return {
            "other_cores": max(0.0, busy - ours) / wall,
            "steal": steal / wall / (os.cpu_count() or 1) if hasattr(psutil.cpu_times(), "steal") else None,
        }

    @staticmethod
    def _read() -> tuple[float, float, float, float]:
        system, ours = psutil.cpu_times(), os.times()
        return (
            time.monotonic(),
            system.user + system.nice + system.system,
            sum(ours[:4]),
            getattr(system, "steal", 0.0),
        )


def busy_warning(host: dict) -> str | None:
    if host["other_cores"] > _MOST_OTHER_CORES:
        return f"other programs used {host['other_cores']:.1f} cores meanwhile; close them and run it again"
    if (host["steal"] or 0) > _MOST_STEAL:
        return f"the hypervisor took {host['steal']:.0%} of the CPU meanwhile; try again or change host"
    return None
