"""`replay fit`, from options to a saved rule and its held-out figures."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TypedDict

import numpy as np
from threadpoolctl import threadpool_limits

from analyzers.models import BUILT_IN, Model
from analyzers.rules import PUBLISHED_POINTS, Rule, RuleFile, read_stored
from harness.base.outputs import check_output, write_output
from harness.base.progress import Progress, no_progress, notify
from harness.comparing.differences import Difference, outcome_differences
from harness.comparing.verdict import Standing, standing
from harness.errors import BadInput
from harness.evaluating.cache import Workers, conversation_marks
from harness.evaluating.scores import auc, score_set
from harness.fitting.fitter import Choice, Fitter, Goal, Judged
from harness.fitting.folds import deal_folds, require_apart, require_both_labels
from harness.fitting.hearing import NO_BASELINE, Heard, hear_set
from harness.fitting.search import Budget
from harness.options import AnalyzerOptions, FitOptions, PipelineOptions, parse_share
from harness.plan.grid import Configuration, VadSettings, on_set
from harness.running.prepare import prepare_configurations
from harness.scoring.metrics import Figures, measure
from harness.scoring.outcomes import Outcome
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model
from scenarios.files import relative_to
from scenarios.sets import ScenarioSet

_DEFAULT_SHARE = 0.1
_PREDICTED = (
    "split_rate",
    "talk_over_rate",
    "generation_rate",
    "model_commit_rate",
    "commit_s",
    "response_s",
)


class Spent(TypedDict):
    """One budget for splits, and how it stands.

    Attributes:
        of: The tag and condition that it is for; empty for all pauses.
        pauses: How many of those were fitted on.
        held_out: How many were split, and of how many.
        more_pauses, more_conversations: What the set lacks to support it. None if no amount would do.
    """

    of: str
    max_split: float
    pauses: int
    held_out: list[int]
    more_pauses: int | None
    more_conversations: int | None


class HeldOutOn(TypedDict):
    scenarios: str | None
    synthetic: bool
    folds: int | None
    groups: int


class About(TypedDict):
    """What a rule file says of itself."""

    scenarios: str
    synthetic: bool
    n_complete: int
    n_incomplete: int
    method: str
    max_split: float
    max_generations: float | None
    llm_latency: float
    stt_latency: float | None
    conditions: list[str]
    held_out_on: HeldOutOn


class Against(TypedDict):
    commit_s: Difference
    split_rate: Difference
    verdict: Standing


class Fit(About):
    """What `fit` found.

    Attributes:
        learned: From what: `audio`, `words`, both or neither.
        words: Whether the set has any that a bot would get.
        known_to_model: Silences of the set, and of any second one, that the model was trained on.
        unheard: Pauses that any rule splits, as the VAD missed the words before them.
        auc: Held out, at the VAD's stops: of the score that was started from, and of the fitted one.
    """

    model: str
    rule_file: str
    earlier_rule_file: str | None
    vad: dict[str, float]
    vads_tried: int
    learned: list[str]
    words: bool
    known_to_model: int
    unheard: int
    auc: dict[str, float | None]
    budgets: list[Spent]
    rules: dict[str, dict[str, object]]
    in_sample: Figures
    held_out: dict[str, Figures]
    against: dict[str, Against]


def run_fit(options: FitOptions, progress: Progress = no_progress) -> Fit:
    """Check everything, fit, judge on held-out conversations and save. Returns what `--json` prints."""
    goal, out, workers = _goal(options), options.out.expanduser(), Workers(options.jobs, progress)
    check_output(out, "a rule file", suffix=".json", recognise=lambda path: read_stored(RuleFile, path, ""))
    model, (found, second) = find_model(options), _sets(options, goal, progress)
    words = goal.words and any(silence.words_from for silence in found.silences)
    if words and goal.learn:
        # As in the replay of a rule that reads transcripts.
        options = replace(options, pipeline="agent")
    folds, grids = deal_folds(found, cut_conversations=bool(second)), _grids(options)
    asked = PUBLISHED_POINTS if options.method == "published" else ()

    def hear(each: ScenarioSet, vad: VadSettings) -> Heard:
        return hear_set(model, each, on_set(grids[vad], each, options.condition), asked, workers)

    if not (usable := [heard for heard in (hear(found, vad) for vad in grids) if _hears_enough(heard)]):
        raise BadInput(
            f"the VAD hears too few of the turn ends in {found.name} to fit on; check the manifest's t and "
            "channel against the recordings, or try a lower --vad-min-volume"
        )
    if asked:
        goal = replace(goal, labelled=score_set(model, found, asked, workers))
    # The matrices are small, so more threads only wait for one another.
    with threadpool_limits(1):
        fitters = [Fitter(model, heard, folds, goal) for heard in usable]

        def choose(*without: int) -> Choice:
            return min((each.fit(frozenset(without)) for each in fitters), key=lambda choice: choice.wait_s)

        choice = choose()
        heard, rule = choice.fitter.heard, choice.rule
        if not asked:
            choice.require_within_reach()
        if second:
            parts = [choice.judge(hear(second, heard.configuration.vad))]
        else:
            parts = [choose(fold).judge() for fold in np.unique(folds).tolist()]

    baseline = {} if options.baseline.lower() == "none" else {"baseline": heard.configuration.analyzer.name}
    outcomes = {
        baseline.get(side, side): [each for part in parts for each in part.outcomes[side]]
        for side in (*baseline, "timer", "fitted")
    }
    held_out = {name: measure(each) for name, each in outcomes.items()}
    about = _about(options, goal, found, second, heard, len(parts))
    predicted = {name: value for name, value in held_out["fitted"].items() if name in _PREDICTED}
    kept = save_rule(out, rule, model, {**about, "held_out": predicted}, heard.marks.tolist())
    marks = [*heard.marks[: len(found.silences)], *conversation_marks(second.silences if second else ())]
    start, fitted, is_end = np.hstack([part.ranked for part in parts])
    return {
        **about,
        "model": model.label,
        "rule_file": str(out),
        "earlier_rule_file": str(kept) if kept else None,
        "vad": heard.configuration.vad._asdict(),
        "vads_tried": len(grids),
        "learned": [part for part in ("audio", "words") if getattr(rule.scorer, part, None)],
        "words": words,
        "known_to_model": int(np.isin(marks, model.card.conversations).sum()),
        "unheard": sum(bool(each.split) for each in heard.unheard.values()),
        "auc": {"model": auc(start, is_end > 0), "fitted": auc(fitted, is_end > 0)},
        "budgets": [_spent(budget, heard, parts) for budget in choice.fitter.budgets],
        "rules": {"timer": choice.timer().model_dump(mode="json"), "fitted": rule.model_dump(mode="json")},
        "in_sample": measure(heard.outcomes(rule, heard.scores(rule))),
        "held_out": held_out,
        "against": dict(_against(outcomes, held_out, goal.max_split[""])),
    }


def _goal(options: FitOptions) -> Goal:
    shares: dict[str, float] = {}
    for given in options.max_split:
        tag, _, share = str(given).lower().rpartition("=")
        if tag.strip() in shares:
            raise BadInput(f"--max-split is given twice for {tag.strip() or 'all pauses'}; leave one out")
        shares[tag.strip()] = parse_share("--max-split", share)
    shares = {"": _DEFAULT_SHARE} | shares
    if options.method == "published" and len(shares) > 1:
        raise BadInput("--method published has one budget for all pauses; leave out the method or the tag")
    calls = (
        None if options.max_generations is None else parse_share("--max-generations", options.max_generations)
    )
    if calls is not None and calls < shares[""]:
        raise BadInput("every split calls the LLM, so --max-generations must be at least --max-split")
    return Goal(shares, calls, options.max_backstop, options.method == "learned", options.pipeline != "turns")


def _sets(options: FitOptions, goal: Goal, progress: Progress) -> tuple[ScenarioSet, ScenarioSet | None]:
    found = fetch_set(options.scenarios, options.limit, progress)
    require_both_labels(found)
    found.tagged([tag for tag in goal.max_split if tag])
    if not options.held_out:
        return found, None
    second = fetch_set(options.held_out, None, progress)
    require_both_labels(second)
    require_apart(found, second)
    return found, second


def _grids(options: FitOptions) -> dict[VadSettings, list[Configuration]]:
    """For each VAD setting to choose from, the baseline in every situation that the rule must serve."""
    if options.stt_fault or options.transcript_change:
        notify(
            "warning: fit predicts an STT that makes no mistakes; replay the rule to see what they do to it"
        )
    pipeline = {field.name: getattr(options, field.name) for field in fields(PipelineOptions)}
    baseline = NO_BASELINE.name if options.baseline.lower() == "none" else options.baseline
    asked = AnalyzerOptions(
        **pipeline, model=options.model, precision=options.precision, analyzer=[baseline], baseline="none"
    )
    grids = defaultdict(list)
    for each in prepare_configurations(replace(asked, stt_fault=(), transcript_change=None), "fast", 0.0):
        grids[each.vad].append(each)
    if options.method == "published" and len(grids) > 1:
        raise BadInput("--method published takes no notice of the VAD, so can't choose one; give one setting")
    return grids


def _hears_enough(heard: Heard) -> bool:
    return bool(np.isin(np.flatnonzero(heard.vad.is_end), heard.row).mean() >= 0.5)


def _about(
    options: FitOptions, goal: Goal, found: ScenarioSet, second: ScenarioSet | None, heard: Heard, folds: int
) -> About:
    ends, judged_on = sum(silence.is_turn_end for silence in found.silences), second or found
    return {
        "scenarios": found.name,
        "synthetic": found.synthetic,
        "n_complete": ends,
        "n_incomplete": len(found.silences) - ends,
        "method": options.method,
        "max_split": goal.max_split[""],
        "max_generations": goal.max_generations,
        "llm_latency": heard.configuration.llm.mean,
        "stt_latency": max(
            (each.agent.stt.mean for each in heard.configurations if each.agent), default=None
        ),
        "conditions": list(dict.fromkeys(str(each.condition) for each in heard.configurations)),
        "held_out_on": {
            "scenarios": second.name if second else None,
            "synthetic": judged_on.synthetic,
            "folds": None if second else folds,
            "groups": len({silence.group for silence in judged_on.silences}),
        },
    }


def _spent(budget: Budget, heard: Heard, parts: Sequence[Judged]) -> Spent:
    """A rule that splits none of n pauses is still expected to split 1 in n + 1."""
    splits = [split for part in parts for split in part.splits[budget.name]]
    pauses = int((budget.rows & ~heard.vad.is_end & heard.vad.opened).sum())
    more = max(0, math.ceil(round(1 / budget.share, 6)) - 1 - pauses) if budget.share else None
    conversations = len({silence.group for silence in heard.silences})
    return {
        "of": budget.name,
        "max_split": budget.share,
        "pauses": pauses,
        "held_out": [sum(splits), len(splits)],
        "more_pauses": more,
        "more_conversations": more and math.ceil(more * conversations / max(1, pauses)),
    }


def _against(
    outcomes: dict[str, list[Outcome]], figures: dict[str, Figures], max_split: float
) -> Iterator[tuple[str, Against]]:
    """The fitted rule's mean commit latency and split rate less each rival's, where both have them."""
    over = {name: (each["split_rate"] or 0) > max_split for name, each in figures.items()}
    for name in list(outcomes)[:-1]:
        differences = outcome_differences(outcomes[name], outcomes["fitted"])
        if (latency := differences.get("commit_s.mean")) and (splits := differences.get("split_rate")):
            verdict = standing(splits, latency, over_budget=over["fitted"], rival_over_budget=over[name])
            yield name, {"commit_s": latency, "split_rate": splits, "verdict": verdict}


def save_rule(
    path: Path, rule: Rule, model: Model, fitted: dict[str, object], marks: Sequence[str] = ()
) -> Path | None:
    """Write the rule file. If a different one was there, returns where it is now."""
    folder = relative_to(path, model.folder)
    # With a dot, a folder called `frozen` is not taken for the built-in model.
    named = model.name if model.reference in BUILT_IN else f"./{folder}" if folder in BUILT_IN else folder
    saved = RuleFile(
        format=rule.format,
        rule=rule,
        model=named,
        precision=None if model.precision == model.card.precision else model.precision,
        model_fingerprint=model.fingerprint,
        fitted=fitted,
        conversations=tuple(sorted(set(marks))),
    )
    return write_output(path, f"{saved.model_dump_json(indent=2)}\n".encode(), keep_earlier=True)
