"""What a user can ask of `eval`."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.plan.options import DataOptions


@dataclass(frozen=True, kw_only=True)
class EvalOptions(DataOptions):
    """Which rules to judge on the scores.

    Attributes:
        analyzer: A rule's name, far15+far15_gen30, timer:SECONDS or a rule file. Repeatable.
            Default: every table of the model.
        llm_latency: Seconds from starting a reply to its first sound.
        jobs: Worker processes. Default: one for each core.
    """

    analyzer: Sequence[str] = ()
    llm_latency: float = 0.8
    jobs: int | None = None
