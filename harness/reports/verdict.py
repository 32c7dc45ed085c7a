"""A verdict in plain words, the same in the terminal and on the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.comparing.comparison import Compared
from harness.comparing.verdict import SPLITS, UNANSWERED, WAIT, Verdict, clearly, verdicts
from harness.reports.heading import name_among
from harness.reports.tables import Document, Line, counted, label_counts, listed
from harness.scoring.intervals import LEAST_CONVERSATIONS
from harness.scoring.metrics import METRICS
from harness.store.summary import Summary, headline

# Beyond this an estimate is a guess, and more than anybody would label.
_MOST_CONVERSATIONS = 1000


class Advice(NamedTuple):
    """`pack` is the name of what is advised or may yet prove better, and the command that packs it."""

    verdict: Verdict
    words: str
    pack: tuple[str, str] | None


def advise(runs: Sequence[Compared]) -> list[Advice]:
    """Pairs of runs in which nothing changed come last."""
    named = {run["name"]: run for run in runs}
    found = sorted(verdicts(runs), key=lambda verdict: verdict["outcome"] == "same")
    several = len({verdict["condition"] for verdict in found}) > 1
    return [
        Advice(each, f"In {each['condition']}: " * several + _in_words(each, named), _pack(each, named))
        for each in found
    ]


def how_many_more(conversations: int) -> str:
    return (
        f"over {_MOST_CONVERSATIONS:,}" if conversations > _MOST_CONVERSATIONS else f"about {conversations}"
    )


def cautions(runs: Sequence[Summary]) -> list[str]:
    """Why a run's figures can't be taken as they stand."""
    names = defaultdict(list)
    for run in runs:
        if fault := run["broken"]:
            names[f"broken, so never chosen: {fault['why']}; {fault['try']}."].append(run["name"])
        if fitted := run["fitted_here"]:
            words = f"its {fitted['what']} was fitted on {fitted['silences']} of these silences."
            if (held_out := METRICS[SPLITS].of(fitted["held_out"] or {})) is not None:
                words += f" Held out, it cut the caller off in {held_out:.0%} of pauses."
            names[f"{words} This replay flatters it; try calls that it has not seen."].append(run["name"])
    return [f"{', '.join(its)}: {words}" for words, its in names.items()]


def verdict_report(runs: Sequence[Compared]) -> Document:
    document: Document = [line for each in cautions(runs) for line in ("", Line(each, "caution"))]
    advised = advise(runs)
    for advice in advised:
        document += ["", Line(advice.words, "title")]
    for name, command in dict.fromkeys(advice.pack for advice in advised if advice.pack):
        document += [f"To pack {name} for a bot:", Line(command, "code")]
    return document


def figure(run: Summary, key: str) -> str:
    """The one to lead with, which for a rule fitted on these calls may be `fit`'s own."""
    value = headline(run, key)
    return METRICS[key].shown(value) + ("" if value == METRICS[key].of(run) else " (held out)")


def _pack(verdict: Verdict, named: dict[str, Compared]) -> tuple[str, str] | None:
    names = [verdict["choice"] or verdict["baseline"]]
    if verdict["outcome"] == "unclear" and not named[verdict["baseline"]]["side"]:
        names += [name for name in verdict["runs"] if named[name]["best_trade_off"]]
    for run in map(named.__getitem__, names):
        if run["asked_as"] and not run["broken"] and run["side"] != "before" and verdict["outcome"] != "same":
            from harness.packing import pack_line

            analyzer, vad = run["settings"]["analyzer"], run["settings"]["vad"]
            cadence, fitted = analyzer["cadence"], analyzer["rule"].get("vad")
            return analyzer["name"], pack_line(**run["asked_as"], vad=vad, fitted_vad=fitted, cadence=cadence)
    return None


def _in_words(verdict: Verdict, named: dict[str, Compared]) -> str:
    runs = [named[name] for name in verdict["runs"]]
    baseline, sound = named[verdict["baseline"]], [run for run in runs if not run["broken"]]
    name, rivals = name_among(baseline, runs), [run for run in sound if run is not baseline]
    rival = name_among(rivals[0], runs) if len(rivals) == 1 else None
    match verdict["outcome"]:
        case "all_broken":
            return "There is nothing to choose: no run worked well enough to be judged."
        case "baseline_broken":
            return f"There is nothing to compare with: the baseline, {name}, is broken."
        case "one_label":
            lacking = "pauses" if baseline["n_complete"] else "turn ends"
            return f"These silences include no {lacking}, so they can't weigh cutting in against waiting."
        case "same":
            return f"No silence ended differently in {listed(name_among(run, runs) for run in sound)}."
        case "alone" if sound[1:]:
            return "With no baseline here, nothing is chosen; name one with --baseline."
        case "alone":
            subject = "Only {} can be judged: it" if verdict["barred"] else "{}"
            return f"{subject.format(name_among(sound[0], runs))} {_how_it_feels(sound[0])}."
        case "keep":
            why = "Every rival has a clear cost"
            if rival:
                why = f"{rival} has clear costs: {_costs(rivals[0], baseline, clearly(rivals[0], 'worse'))}"
            return f"Keep {name}: it {_how_it_feels(baseline)}. {why}."
    if verdict["choice"]:
        return " ".join(_choice(verdict, named[verdict["choice"]], baseline, runs))
    aim = f"tell {rival} from" if rival else "show anything better than"
    more = verdict["conversations_needed"]
    return (
        f"This set, of {label_counts(baseline)}, is too small to {aim} {name}, "
        f"which {_how_it_feels(baseline)}. "
        + (
            f"It would take {how_many_more(more)} more conversations to settle it."
            if more
            else "Keep it for now."
        )
    )


def _choice(verdict: Verdict, best: Compared, baseline: Compared, runs: list[Compared]) -> Iterator[str]:
    new, old, costs = name_among(best, runs), name_among(baseline, runs), verdict["costs"]
    if verdict["outcome"] == "better":
        yield f"Choose {new} over {old}:"
    elif SPLITS in verdict["gains"]:
        yield f"Choose {new} over {old} if being cut off is worse for your callers than waiting:"
    else:
        yield f"Keep {old}, unless waiting is worse for your callers than being cut off. Then choose {new}:"
    yield f"it {_how_it_feels(best, baseline)}."
    if others := [key for key in costs if key not in (SPLITS, WAIT)]:
        yield f"Its {'other ' * (others != costs)}clear costs: {_costs(best, baseline, others)}."
    elif verdict["outcome"] == "better":
        yield "It is not clearly worse in any way."
    if best["core_share"] and baseline["core_share"]:
        yield f"It takes {figure(best, 'core_share')} of a core{_against(best, baseline, 'core_share')}."
    for safer in (run for run in runs if run["name"] == verdict["safer"]):
        yield f"To cut in less, take {name_among(safer, runs)}: it {_how_it_feels(safer)}."
    if best["conversations"] < LEAST_CONVERSATIONS:
        yield f"This is from only {counted(best['conversations'], 'conversation')}, so check it on more."


def _how_it_feels(run: Compared, baseline: Compared | None = None) -> str:
    words = (
        f"cuts the caller off in {figure(run, SPLITS)} of pauses{_against(run, baseline, SPLITS)}, "
        f"and answers after {figure(run, WAIT)} on average{_against(run, baseline, WAIT)}"
    )
    # The wait leaves these out.
    if run[UNANSWERED]:
        words += (
            f", but not at all at {figure(run, UNANSWERED)} of turn ends{_against(run, baseline, UNANSWERED)}"
        )
    return words


def _costs(run: Compared, baseline: Compared, keys: Sequence[str]) -> str:
    costs = (f"{METRICS[key].label} {figure(run, key)}{_against(run, baseline, key)}" for key in keys)
    return "; ".join(cost[0].lower() + cost[1:] for cost in costs)


def _against(run: Compared, baseline: Compared | None, key: str) -> str:
    noise = key in run["differences"] and run["differences"][key]["verdict"] == "noise"
    return f" (against {figure(baseline, key)}{', within noise' * noise})" if baseline else ""
