"""What differences come to: how one run stands against another, and which run to choose."""

from collections.abc import Sequence
from typing import Final, Literal, TypedDict

from harness.comparing.comparison import Compared, by_condition
from harness.comparing.differences import JITTER_S, Difference
from harness.scoring.metrics import METRICS
from harness.store.summary import headline

Standing = Literal["better", "worse", "trade_off", "as_good", "unclear"]
Conclusion = Literal[
    "better", "trade", "keep", "unclear", "same", "one_label", "alone", "baseline_broken", "all_broken"
]

SPLITS, WAIT = "split_rate", "response_s.mean"
UNANSWERED: Final = "unanswered_rate"
# A gain in one is a trade if the other looks this much worse, since a small set shows nothing clearly.
_NOTICEABLE = {SPLITS: 0.02, WAIT: JITTER_S}


class Verdict(TypedDict):
    """What to choose among the runs of one condition, or of one pair where two folders are compared.

    Attributes:
        condition: The audio's, and whatever else tells it from the others, such as `phone, STT 0.3 s`.
        barred: The runs that are broken, and so have no part in it.
        choice: The run to take instead of the baseline, if there is one.
        outcome: It is `better`, or a `trade`. With no choice: `keep` the baseline, as no rival looks better
            and each has a clear cost; it is `unclear`; every silence went the `same`; the set has only
            `one_label`; the baseline is `alone`; or `baseline_broken`, or `all_broken`.
        safer: If the choice is only quicker, the quickest run that clearly splits less.
        gains, costs: The guarded metrics in which the choice is clearly better, and clearly worse.
        conversations_needed: If `unclear`, about how many more would show the likeliest gain, or loss.
    """

    condition: str
    runs: list[str]
    barred: list[str]
    baseline: str
    choice: str | None
    safer: str | None
    outcome: Conclusion
    gains: list[str]
    costs: list[str]
    conversations_needed: int | None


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
    """One for each condition, since runs that heard different things are not rivals; or one for each pair."""
    named, conditions = {run["name"]: run for run in runs}, by_condition(runs).items()
    if not runs[0]["side"]:
        return [_verdict(rivals, condition) for condition, rivals in conditions]
    return [
        _verdict([named[run["baseline"]], run], condition)
        for condition, rivals in conditions
        for run in rivals
        if run["baseline"]
    ]


def _verdict(rivals: list[Compared], condition: str) -> Verdict:
    names = [run["name"] for run in rivals]
    barred = [run["name"] for run in rivals if run["broken"]]
    challengers = [run for run in rivals if run["baseline"] in names and not run["broken"]]
    judged = [run for run in challengers if {SPLITS, WAIT} <= run["differences"].keys()]
    # Waits leave out the turn ends with no reply, so no gain makes up for more of those.
    sound = [run for run in judged if UNANSWERED not in clearly(run, "worse")]
    free = [run for run in sound if not _looks_worse(run)]
    safer = _best_at(SPLITS, sound)
    best = _best_at(SPLITS, free) or _best_at(WAIT, free) or safer or _best_at(WAIT, sound)
    undecided = list(filter(_may_be_better, sound))

    outcome: Conclusion
    if barred == names:
        outcome = "all_broken"
    elif not (rivals[0]["n_complete"] and rivals[0]["n_incomplete"]):
        outcome = "one_label"
    elif not challengers:
        outcome = "alone"
    elif all(run["baseline"] in barred for run in challengers):
        outcome = "baseline_broken"
    elif best:
        outcome = "better" if best in free else "trade"
    elif not any(run["changed_silences"] for run in challengers):
        outcome = "same"
    else:
        outcome = "keep" if judged and not undecided else "unclear"
    return Verdict(
        condition=condition,
        runs=names,
        barred=barred,
        baseline=next((run["baseline"] for run in [best, *challengers] if run and run["baseline"]), names[0]),
        choice=best["name"] if best else None,
        safer=safer["name"] if safer and best and SPLITS not in clearly(best, "better") else None,
        outcome=outcome,
        gains=clearly(best, "better") if best else [],
        costs=clearly(best, "worse") if best else [],
        conversations_needed=_conversations_needed(undecided) if outcome == "unclear" else None,
    )


def _may_be_better(run: Compared) -> bool:
    found = run["differences"]
    return standing(found[SPLITS], found[WAIT]) == "unclear" or not clearly(run, "worse")


def _looks_worse(run: Compared) -> bool:
    found = ((run["differences"][key], least) for key, least in _NOTICEABLE.items())
    return any(each["verdict"] == "worse" or each["value"] >= least for each, least in found)


def _best_at(gain: str, runs: list[Compared]) -> Compared | None:
    """Of those that are clearly better in splits or in the wait, the one that does best in the other."""
    cost = WAIT if gain == SPLITS else SPLITS
    gaining = (run for run in runs if gain in clearly(run, "better"))
    return min(
        gaining, key=lambda run: (round(headline(run, cost) or 0, 2), headline(run, gain)), default=None
    )


def _conversations_needed(runs: list[Compared]) -> int | None:
    found = (run["differences"][key] for run in runs for key in (SPLITS, WAIT))
    estimates = [
        (each["value"] > 0, each["conversations_needed"]) for each in found if "conversations_needed" in each
    ]
    return min(estimates)[1] if estimates else None


def clearly(run: Compared, verdict: Literal["better", "worse"]) -> list[str]:
    found = run["differences"].items()
    return [key for key, difference in found if METRICS[key].guarded and difference["verdict"] == verdict]
