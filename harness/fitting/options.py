"""What a user can ask of `fit`, and its checks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.errors import BadInput
from harness.plan.checks import parse_number
from harness.plan.options import DataOptions


@dataclass(frozen=True, kw_only=True)
class FitOptions(DataOptions):
    """The budgets, the search, and how the result is checked.

    Attributes:
        max_split: The share of pauses in which the turn may be ended, as 10% or 0.1.
        max_generations: The share of pauses in which the LLM may be called. Left out, no eager replies.
        method: wide searches every point and the backstop; published is the authors' search.
        max_backstop: The longest backstop that the wide search may choose, in seconds.
        held_out: A second set to report on. Default: cross-validation by the manifest's group.
        llm_latency: Seconds from starting a reply to its first sound.
        jobs: Worker processes. Default: one for each core.
        out: The rule file to write. A different rule already there is kept under another name.
    """

    max_split: str | float = "10%"
    max_generations: str | float | None = None
    method: Literal["wide", "published"] = "wide"
    max_backstop: float = 5.0
    held_out: str | Path | None = None
    llm_latency: float = 0.8
    jobs: int | None = None
    out: Path = Path("rule.json")


def parse_share(flag: str, value: str | float) -> float:
    """`10%` or `0.1`. A bare 1 or more could be meant either way, so it is refused."""
    text = str(value).strip()
    share = parse_number(flag, text.removesuffix("%"), 0, 100)
    if text.endswith("%"):
        return round(share / 100, 9)
    if share >= 1:
        raise BadInput(f"{flag} {text} is ambiguous; write {text}% or {share / 100:g}")
    return share
