"""`replay eval`, from options to figures."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import TypedDict, cast

import numpy as np

from analyzers.models import Model, load_model
from analyzers.rules import Rule
from harness.base.progress import Progress, no_progress, notify
from harness.errors import BadInput
from harness.evaluating.cache import Workers, conversation_marks
from harness.evaluating.scores import LIVE_POINTS, Flags, Numbers, Scores, auc, score_set, timer
from harness.options import AnalyzerOptions, EvalOptions
from harness.plan.analyzers import Streaming, Timer
from harness.plan.names import find_analyzer
from harness.running.prepare import prepared
from harness.scoring.metrics import Times, time_figures
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model

SILENCE_ONLY = "timer:1.2"
PAUSE_LENGTHS = {"<0.5": (0, 0.5), "0.5-1.5": (0.5, 1.5), ">=1.5": (1.5, math.inf)}
# eot-bench's policy grid and budgets.
_THRESHOLDS = np.arange(101) / 100
_DELAYS_S, _TIMEOUTS_S, _TIMERS_S = np.arange(2, 11) / 10, np.arange(2, 8) / 2, np.arange(2, 36) / 10
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 5.0
LATENCY_BUDGETS_S, CUTOFF_BUDGETS = (0.3, 0.6), (0.05, 0.1)

ByName = dict[str, float | None]


class RuleFigures(TypedDict):
    recall: float | None
    far: float | None
    split_rate: float | None
    generation_rate: float | None
    talk_over_rate: float | None
    far_by_pause: ByName
    commit_s: Times
    response_s: Times
    counts: dict[str, list[int]]


class OperatingPoints(TypedDict):
    n_incomplete: int
    model: dict[str, ByName]
    frozen: dict[str, ByName]
    silence: dict[str, ByName]


class PrecisionChange(TypedDict):
    n_windows: int
    mean_score_change: float
    max_score_change: float
    flipped_at_half: int
    silences_changed: dict[str, int]


class Evaluation(TypedDict):
    scenarios: str
    synthetic: bool
    model: str
    llm_latency: float
    n_complete: int
    n_incomplete: int
    n_queried: int
    auc: dict[str, ByName]
    rules: dict[str, RuleFigures]
    eot_bench: OperatingPoints
    precision_change: PrecisionChange | None


def run_eval(options: EvalOptions, progress: Progress = no_progress) -> Evaluation:
    """Check everything, score what is not cached, and return what `--json` prints."""
    model, rules, fitted_on = _model_and_rules(options)
    found = fetch_set(options.scenarios, options.limit, progress)
    workers = Workers(options.jobs, progress)
    scores = score_set(model, found, workers=workers)
    if known := int(np.isin(conversation_marks(found.silences), sorted(fitted_on)).sum()):
        notify(f"warning: {known} of these silences were trained or fitted on, so the figures flatter")
    learned = {name: scores.asked_once(rule, scores.points) for name, rule in rules.items() if rule.scorer}
    change = None
    if model.precision != model.card.precision:
        change = _change(scores, score_set(load_model(model.reference), found, workers=workers), rules)
    return {
        "scenarios": found.name,
        "synthetic": found.synthetic,
        "model": model.label,
        "llm_latency": options.llm_latency,
        "n_complete": int(scores.is_end.sum()),
        "n_incomplete": int((~scores.is_end).sum()),
        "n_queried": int((~scores.queried().is_end).sum()),
        "auc": {
            f"{point:g}": {
                "model": auc(scores.p_end[:, column], scores.is_end),
                "frozen": auc(scores.p_base[:, column], scores.is_end),
                **{
                    name: auc(own[:, column], scores.is_end) if point else None
                    for name, own in learned.items()
                },
                "n_incomplete": int((~scores.is_end & (scores.lasts_s > point)).sum()),
            }
            for column, point in enumerate(scores.points)
        },
        "rules": {name: rule_figures(scores, rule, options.llm_latency) for name, rule in rules.items()},
        "eot_bench": operating_points(scores),
        "precision_change": change,
    }


def _model_and_rules(options: EvalOptions) -> tuple[Model, dict[str, Rule], set[str]]:
    """A rule file brings its own model, unless another is named. Last, the conversations that they know."""
    asked = AnalyzerOptions(model=options.model, precision=options.precision)
    models: list[Model] = []
    fitted_on: set[str] = set()
    rules: dict[str, Rule] = {}
    for name in [*(options.analyzer or _every_table(find_model(options))), SILENCE_ONLY]:
        match analyzer := prepared(find_analyzer(name.strip(), asked)):
            case Streaming(model=model, rule=rule):
                models.append(model)
                fitted_on.update(*(origin.conversations for origin in analyzer.fitted_on))
            case Timer(stop_secs=seconds):
                rule = timer(seconds)
            case _:
                raise BadInput(f"{name} runs only in a replay; offline, one_shot asks once as stock does")
        # Two rule files in different folders can have one name.
        rules[analyzer.name if rules.get(analyzer.name, rule) == rule else name] = rule
    if len({model.fingerprint for model in models}) > 1:
        labels = " and ".join(dict.fromkeys(model.label for model in models))
        raise BadInput(f"these rules belong to different models ({labels}); evaluate one model at a time")
    return models[0] if models else find_model(options), rules, fitted_on


def _every_table(model: Model) -> list[str]:
    return [*model.rule_names, *(f"{table.rpartition('_')[0]}+{table}" for table in model.card.eager)]


def _change(scores: Scores, usual: Scores, rules: dict[str, Rule]) -> PrecisionChange:
    """What another precision does to the scores of the model's default encoder, and to decisions."""
    scored = ~np.isnan(usual.p_end)
    now, before = scores.p_end[scored], usual.p_end[scored]
    changed = {}
    for name, rule in rules.items():
        if rule.points:
            ours, theirs = scores.decided_by(rule), usual.decided_by(rule)
            changed[name] = int(((ours.commit_s != theirs.commit_s) | (ours.eager_s != theirs.eager_s)).sum())
    return {
        "n_windows": len(now),
        "mean_score_change": float(np.abs(now - before).mean()),
        "max_score_change": float(np.abs(now - before).max()),
        "flipped_at_half": int(((now > 0.5) != (before > 0.5)).sum()),
        "silences_changed": changed,
    }


def rule_figures(scores: Scores, rule: Rule, llm_latency: float) -> RuleFigures:
    """Rates over all turn ends, or over the pauses that last past the first point; times over turn ends.

    `recall` and `far` count the model's commits alone; for a timer, which has no points, its expiry.
    `split_rate` counts the backstop too. A turn end that the model misses costs the backstop.
    """
    scores = scores.queried()
    decided = scores.decided_by(rule)
    if not rule.points:
        decided = replace(decided, model_s=decided.commit_s)
    ends, pauses, lasts_s = scores.is_end, ~scores.is_end, scores.lasts_s
    response_s = decided.response_s(llm_latency)
    committed = decided.model_s < lasts_s
    rates = {
        "recall": committed[ends],
        "far": committed[pauses],
        "split_rate": (decided.commit_s < lasts_s)[pauses],
        "generation_rate": (decided.generation_s < lasts_s)[pauses],
        "talk_over_rate": (response_s < lasts_s)[pauses],
    }
    by_length = {
        name: committed[pauses & (low <= lasts_s) & (lasts_s < high)]
        for name, (low, high) in PAUSE_LENGTHS.items()
    }
    return {
        **cast(RuleFigures, {name: _mean(flags) for name, flags in rates.items()}),
        "far_by_pause": {name: _mean(flags) for name, flags in by_length.items()},
        "commit_s": time_figures(decided.commit_s[ends].tolist()),
        "response_s": time_figures(response_s[ends].tolist()),
        "counts": {name: [int(flags.sum()), len(flags)] for name, flags in (rates | by_length).items()},
    }


def _mean(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None


def operating_points(scores: Scores) -> OperatingPoints:
    """eot-bench's four, for the model at every live point, the classifier asked once, and silence alone.

    A policy decides at min(max(delay, first score above the threshold), timeout). As there, the best is
    picked on the very silences that it is reported on, so these figures are optimistic.
    """
    in_range = (scores.lasts_s >= _SHORTEST_PAUSE_S) & (scores.lasts_s <= _LONGEST_PAUSE_S)
    scores = scores.rows(scores.is_end | in_range).at(LIVE_POINTS)
    timers = np.broadcast_to(_TIMERS_S[:, None], (len(_TIMERS_S), len(scores.is_end)))
    return {
        "n_incomplete": int((~scores.is_end).sum()),
        "model": _best(_policies(scores.p_end), scores),
        "frozen": _best(_policies(scores.p_base[:, :1]), scores),
        "silence": _best([timers], scores),
    }


def _policies(p: Numbers) -> Iterator[Numbers]:
    """Decision times, as (thresholds, silences), for each delay and timeout."""
    points = np.array(LIVE_POINTS[: p.shape[1]])
    fired_s = np.where(p > _THRESHOLDS[:, None, None], points, np.inf).min(axis=-1)
    return (fired_s.clip(delay, timeout) for delay, timeout in product(_DELAYS_S, _TIMEOUTS_S))


def _best(policies: Iterable[Numbers], scores: Scores) -> dict[str, ByName]:
    """None where no policy is within the budget, or a label is missing."""
    ends, pauses = scores.is_end, ~scores.is_end
    latency_s = cutoffs = np.empty(0)
    if ends.any() and pauses.any():
        figures = [
            (decided_s[:, ends].mean(axis=1), (decided_s[:, pauses] < scores.lasts_s[pauses]).mean(axis=1))
            for decided_s in policies
        ]
        latency_s, cutoffs = np.concatenate(figures, axis=1).round(9)
    return {
        "cutoff_rate_at_latency": {f"{s:g}": _least(cutoffs[latency_s <= s]) for s in LATENCY_BUDGETS_S},
        "latency_s_at_cutoff": {f"{rate:g}": _least(latency_s[cutoffs <= rate]) for rate in CUTOFF_BUDGETS},
    }


def _least(values: Numbers) -> float | None:
    return min(values.tolist(), default=None)
