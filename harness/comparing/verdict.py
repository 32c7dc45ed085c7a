"""What differences come to: how one run stands against another, and which run to choose."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from harness.base.settings import Situation
from harness.comparing.comparison import Compared, situation_of
from harness.comparing.differences import JITTER_S, Difference
from harness.scoring.metrics import METRICS

Standing = Literal["better", "worse", "trade_off", "as_good", "unclear"]

SPLITS, WAIT = "split_rate", "response_s.mean"


class Verdict(TypedDict):
    """What to choose among the runs of one condition.

    Attributes:
        choice: The run to take instead of the baseline, if there is one.
        outcome: It is `better`, or a `trade`. With no choice: `keep` the baseline, which is clearly the
            best; it is `unclear`; the set has only `one_label`; or the baseline is `alone`.
        gains, costs: The guarded metrics in which the choice is clearly better, and clearly worse.
    """

    condition: str
    runs: list[str]
    baseline: str
    choice: str | None
    outcome: Literal["better", "trade", "keep", "unclear", "one_label", "alone"]
    gains: list[str]
    costs: list[str]


def standing(
    splits: Difference, wait: Difference, *, over_budget: bool = False, rival_over_budget: bool = False
) -> Standing:
    """How a run stands against the rival that these differences are from.

    It is `better` or `worse` if clearly so in one, and not clearly the reverse in the other. The rival is
    `as_good` if it is no slower and splits no more. A side that is over its budget of splits loses on them
    to one with fewer, clearly or not: that is how it bought its speed.
    """
    verdicts = (splits["verdict"], wait["verdict"])
    gains = "better" in verdicts
    losses = "worse" in verdicts or (gains and over_budget and splits["value"] > 0)
    gains = gains or (losses and rival_over_budget and splits["value"] < 0)
    if wait["value"] > -JITTER_S and splits["value"] >= 0:
        return "as_good"
    if gains and losses:
        return "trade_off"
    return "better" if gains else "worse" if losses else "unclear"


def verdicts(runs: Sequence[Compared]) -> list[Verdict]:
    """One for each condition, since runs that heard different things are not rivals."""
    conditions: dict[Situation, list[Compared]] = {}
    for run in runs:
        conditions.setdefault(situation_of(run), []).append(run)
    return [_verdict(rivals) for rivals in conditions.values()]


def _verdict(rivals: list[Compared]) -> Verdict:
    names = [run["name"] for run in rivals]
    challengers = [run for run in rivals if run["baseline"] in names]
    judged = [run for run in challengers if {SPLITS, WAIT} <= run["differences"].keys()]
    best = _strongest(judged)
    verdict = Verdict(
        condition=rivals[0]["settings"]["condition"],
        runs=names,
        baseline=(best and best["baseline"]) or names[0],
        choice=best["name"] if best else None,
        outcome="unclear",
        gains=_clearly(best, "better") if best else [],
        costs=_clearly(best, "worse") if best else [],
    )
    if not (rivals[0]["n_complete"] and rivals[0]["n_incomplete"]):
        verdict["outcome"] = "one_label"
    elif not challengers:
        verdict["outcome"] = "alone"
    elif best:
        verdict["outcome"] = "trade" if {SPLITS, WAIT} & {*verdict["costs"]} else "better"
    elif all({SPLITS, WAIT} & {*_clearly(run, "worse")} for run in challengers):
        verdict["outcome"] = "keep"
    return verdict


def _strongest(challengers: list[Compared]) -> Compared | None:
    """The quickest that clearly splits less; failing that, the safest that is clearly quicker."""
    for gain, cost in ((SPLITS, WAIT), (WAIT, SPLITS)):
        if gaining := [run for run in challengers if gain in _clearly(run, "better")]:
            return min(gaining, key=lambda run: METRICS[cost].of(run) or 0)
    return None


def _clearly(run: Compared, verdict: Literal["better", "worse"]) -> list[str]:
    found = run["differences"].items()
    return [key for key, difference in found if METRICS[key].guarded and difference["verdict"] == verdict]
