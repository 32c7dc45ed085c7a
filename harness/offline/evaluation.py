"""`replay eval`, from options to figures."""

from typing import Any

import numpy as np

from analyzers.models import Model, load_model
from analyzers.rules import Rule
from harness.errors import BadInput
from harness.offline.auc import auc
from harness.offline.operating_points import operating_points
from harness.offline.options import EvalOptions
from harness.offline.rule_figures import rule_figures
from harness.offline.scores import Scores, score_set, timer
from harness.plan.checks import check_jobs, check_range
from harness.plan.data import find_model, find_set
from harness.plan.detectors import Streaming, Timer
from harness.plan.names import find_detector
from harness.plan.options import AnalyzerOptions
from harness.progress import Progress, no_progress

SILENCE_ONLY = "timer:1.2"


def run_eval(options: EvalOptions, progress: Progress = no_progress) -> dict[str, Any]:
    """Check everything, score what is not cached, and return what `--json` prints."""
    check_range("--llm-latency", options.llm_latency, 0, 30)
    check_jobs(options.jobs)
    model, rules = _model_and_rules(options)
    found = find_set(options.scenarios, options.limit)
    scores = score_set(model, found, jobs=options.jobs, progress=progress)
    change = None
    if model.precision != model.card.precision:
        usual = load_model(model.reference)
        change = _change(scores, score_set(usual, found, jobs=options.jobs, progress=progress), rules)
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
                "n_incomplete": int((~scores.is_end & (scores.lasts_s > point)).sum()),
            }
            for column, point in enumerate(scores.points)
        },
        "rules": {name: rule_figures(scores, rule, options.llm_latency) for name, rule in rules.items()},
        "eot_bench": operating_points(scores),
        "precision_change": change,
    }


def _model_and_rules(options: EvalOptions) -> tuple[Model, dict[str, Rule]]:
    """A rule file brings its own model, unless another is named."""
    asked = AnalyzerOptions(model=options.model, precision=options.precision)
    models: list[Model] = []
    rules: dict[str, Rule] = {}
    for name in [*(options.analyzer or _every_table(find_model(options))), SILENCE_ONLY]:
        match detector := find_detector(name.strip(), asked):
            case Streaming(model=model, rule=rule):
                models.append(model)
            case Timer(seconds=seconds):
                rule = timer(seconds)
            case _:
                raise BadInput(f"{name} runs only in a replay; offline, one_shot asks once as stock does")
        # Two rule files in different folders can have one name.
        rules[detector.name if rules.get(detector.name, rule) == rule else name] = rule
    if len({model.fingerprint for model in models}) > 1:
        labels = " and ".join(dict.fromkeys(model.label for model in models))
        raise BadInput(f"these rules belong to different models ({labels}); evaluate one model at a time")
    return models[0] if models else find_model(options), rules


def _every_table(model: Model) -> list[str]:
    return [*model.rule_names, *(f"{table.rpartition('_')[0]}+{table}" for table in model.card.eager)]


def _change(scores: Scores, usual: Scores, rules: dict[str, Rule]) -> dict[str, Any]:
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
