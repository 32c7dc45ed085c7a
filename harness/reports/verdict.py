"""A verdict in plain words, the same in the terminal and on the page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.comparing.comparison import Compared
from harness.comparing.verdict import SPLITS, WAIT, Verdict, verdicts
from harness.reports.heading import name_among
from harness.reports.runs import with_unit
from harness.reports.tables import Document, Line, counted, label_counts, listed
from harness.scoring.metrics import METRICS
from harness.store.summary import Summary, headline


class Advice(NamedTuple):
    """What to choose in one condition.

    Attributes:
        rivals: The runs that it chooses among.
        words: The choice and all its clear costs, or why there is none.
        choice: The run to take instead of the baseline.
        pack: What is advised or may yet prove better, if it can be packed, and the command for that.
    """

    condition: str
    rivals: list[str]
    words: str
    choice: str | None
    pack: tuple[str, str] | None


def advise(runs: Sequence[Compared]) -> list[Advice]:
    """Pairs of runs in which nothing changed come last."""
    named = {run["name"]: run for run in runs}
    found = sorted(verdicts(runs), key=lambda verdict: verdict["outcome"] == "same")
    several = len({verdict["condition"] for verdict in found}) > 1
    return [
        Advice(
            verdict["condition"],
            verdict["runs"],
            f"In {verdict['condition']}: " * several
            + _in_words(verdict, {name: named[name] for name in verdict["runs"]}),
            verdict["choice"],
            _pack(verdict, named),
        )
        for verdict in found
    ]


def cautions(runs: Sequence[Summary]) -> Iterator[str]:
    """Why a run's figures can't be taken as they stand."""
    broken: dict[str, list[str]] = {}
    for run in runs:
        if fault := run["broken"]:
            broken.setdefault(f"{fault['why']}; {fault['try']}", []).append(run["name"])
    for fault_in_words, names in broken.items():
        yield f"{listed(names)} {'are' if names[1:] else 'is'} broken and can't be chosen: {fault_in_words}."
    for run in runs:
        if fitted := run["fitted_here"]:
            held_out = METRICS[SPLITS].of(fitted["held_out"] or {})
            yield (
                f"The {fitted['what']} of {run['name']} was fitted on {fitted['silences']} of these "
                "silences, so this replay flatters it. "
                + (
                    ""
                    if held_out is None
                    else f"Held out, it cut the caller off in {held_out:.0%} of pauses. "
                )
                + "Replay calls that it has not seen."
            )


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
    return with_unit(METRICS[key], value) + ("" if value == METRICS[key].of(run) else " (held out)")


def _pack(verdict: Verdict, named: dict[str, Compared]) -> tuple[str, str] | None:
    promising = [name for name in verdict["runs"] if named[name]["best_trade_off"]]
    names = [verdict["choice"] or verdict["baseline"], *promising * (verdict["outcome"] == "unclear")]
    for run in map(named.__getitem__, names):
        if run["asked_as"] and not run["broken"]:
            from harness.packing import pack_line

            analyzer, vad = run["settings"]["analyzer"], run["settings"]["vad"]
            return analyzer["name"], pack_line(**run["asked_as"], vad=vad, cadence=analyzer["cadence"])
    return None


def _in_words(verdict: Verdict, named: dict[str, Compared]) -> str:
    def called(run: Compared) -> str:
        return name_among(run, list(named.values()))

    baseline = named[verdict["baseline"]]
    name, sound = called(baseline), [run for run in named.values() if not run["broken"]]
    match verdict["outcome"]:
        case "all_broken":
            return "There is nothing to choose: no run worked well enough to be judged."
        case "baseline_broken":
            return f"There is nothing to compare with: the baseline, {name}, is broken."
        case "one_label":
            lacking = "pauses" if baseline["n_complete"] else "turn ends"
            return f"These silences include no {lacking}, so they can't weigh cutting in against waiting."
        case "same":
            return f"No silence ended differently in {listed(map(called, sound))}."
        case "alone":
            if sound[1:]:
                return "With no baseline here, nothing is chosen; name one with --baseline."
            subject = "Only {} can be judged: it" if verdict["barred"] else "{}"
            return f"{subject.format(called(sound[0]))} {_how_it_feels(sound[0])}."
        case "keep":
            return f"Keep {name}: it {_how_it_feels(baseline)}. Every rival has a clear cost."
    if verdict["choice"] is None:
        more = verdict["conversations_needed"]
        return (
            f"This set, of {label_counts(baseline)}, is too small to show anything better than {name}, which "
            f"{_how_it_feels(baseline)}. "
            + (f"About {counted(more, 'more conversation')} would settle it." if more else "Keep it for now.")
        )
    best = named[verdict["choice"]]
    return f"Choose {called(best)} over {name}{_reasons(best, baseline, verdict['costs'])}"


def _how_it_feels(run: Summary) -> str:
    splits, wait = figure(run, SPLITS), figure(run, WAIT)
    return f"cuts the caller off in {splits} of pauses, and answers after {wait} on average"


def _reasons(run: Compared, baseline: Compared, costs: Sequence[str]) -> str:
    def against(key: str) -> str:
        noise = key in run["differences"] and run["differences"][key]["verdict"] == "noise"
        return f"against {figure(baseline, key)}{', within noise' if noise else ''}"

    if WAIT in costs:
        when = " if being cut off is worse for your callers than waiting"
    else:
        when = " if waiting is worse for your callers than being cut off" if SPLITS in costs else ""
    words = (
        f"{when}: it cuts the caller off in {figure(run, SPLITS)} of pauses ({against(SPLITS)}), "
        f"and answers after {figure(run, WAIT)} on average ({against(WAIT)})."
    )
    others = [
        f"{_lower_first(METRICS[key].label)} {figure(run, key)} ({against(key)})"
        for key in costs
        if key not in (SPLITS, WAIT) and not (WAIT in costs and key.startswith("response_s"))
    ]
    if others:
        words += f" {'Its other' if when else 'Its'} clear costs: {'; '.join(others)}."
    elif not when:
        words += " It is not clearly worse in any way."
    if run["core_share"] and baseline["core_share"]:
        words += f" It takes {figure(run, 'core_share')} of a core ({against('core_share')})."
    return words


def _lower_first(label: str) -> str:
    return label[0].lower() + label[1:]
