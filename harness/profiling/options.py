"""What a user can ask of a profile."""

from dataclasses import dataclass
from pathlib import Path

from harness.plan.options import AnalyzerOptions


@dataclass(frozen=True, kw_only=True)
class ProfileOptions(AnalyzerOptions):
    """How long, how often and under what load.

    Attributes:
        seconds: Length of each call, made of the set's windows one after another.
        repeats: Fresh processes for each analyzer.
        calls: Calls at once on one core, or max to find how many it carries.
        max_late_ms: For --calls max, the limit on frame lateness (p99).
        max_delay_ms: For --calls max, the limit on decision delay (p99).
        soak: Also run one call for this many minutes, and report memory growth.
        out: The folder that the profile is saved under.
    """

    seconds: float = 20
    repeats: int = 3
    calls: str = "1"
    max_late_ms: float = 20
    max_delay_ms: float = 150
    soak: float | None = None
    out: Path = Path("results")
