"""`replay fit`, from options to a saved rule and its held-out figures."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from analyzers.models import BUILT_IN, Model
from analyzers.rules import PUBLISHED_POINTS, Rule, RuleFile, read_stored
from harness.base.outputs import check_output, write_output
from harness.base.progress import Progress, no_progress
from harness.comparing.differences import outcome_differences
from harness.comparing.verdict import standing
from harness.errors import BadInput
from harness.evaluating.cache import Workers
from harness.evaluating.scores import LIVE_POINTS, Flags, Scores, score_set
from harness.fitting import search as wide
from harness.fitting import search_published as published
from harness.fitting.folds import folds_by_group, require_apart, require_both_labels
from harness.fitting.predict import Heard, hear_set
from harness.options import FitOptions, parse_share
from harness.scoring.metrics import measure
from harness.scoring.outcomes import Outcome
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model

_FIGURES = ("split_rate", "talk_over_rate", "generation_rate", "model_commit_rate", "commit_s", "response_s")


@dataclass(frozen=True)
class Searches:
    """The fitted rule's search and its rivals'. Each fits on the rows that it is given.

    Attributes:
        labelled: Scores timed from the labels, if the published search is to be used.
    """

    heard: Heard
    labelled: Scores | None
    max_split: float
    max_generations: float | None
    max_backstop_s: float

    def fitted(self, rows: Flags) -> Rule:
        fit_eager = published.fit_eager if self.labelled else wide.fit_eager
        if self.labelled:
            scores = self.labelled.rows(rows)
            rule = published.fit_commit(scores, self.max_split)
        else:
            scores = self.heard.decidable(rows)
            rule = wide.fit_commit(scores, self.max_split, self.max_backstop_s, LIVE_POINTS)
        if self.max_generations is None:
            return rule
        return fit_eager(scores, rule, self.max_generations, self.heard.llm_latency)

    def timer(self, rows: Flags) -> Rule:
        return wide.fit_commit(self.heard.decidable(rows), self.max_split, self.max_backstop_s, ())

    def single_query(self, rows: Flags) -> Rule:
        return wide.fit_single_query(self.heard.decidable(rows), self.max_split, self.max_backstop_s)


def run_fit(options: FitOptions, progress: Progress = no_progress) -> dict[str, Any]:
    """Check everything, fit, judge on held-out conversations and save. Returns what `--json` prints."""
    max_split, max_generations = _checked_budgets(options)
    out = options.out.expanduser()
    check_output(out, "a rule file", suffix=".json", recognise=lambda path: read_stored(RuleFile, path, ""))
    model, found = find_model(options), fetch_set(options.scenarios, options.limit, progress)
    require_both_labels(found)
    second = fetch_set(options.held_out, options.limit, progress) if options.held_out else None
    if second:
        require_both_labels(second)
        require_apart(found, second)
    folds = [] if second else folds_by_group(found)

    workers = Workers(options.jobs, progress)
    heard = hear_set(model, found, options.llm_latency, workers)
    labelled = score_set(model, found, PUBLISHED_POINTS, workers) if options.method == "published" else None
    searches = Searches(heard, labelled, max_split, max_generations, options.max_backstop)
    everything = np.ones(len(found.silences), bool)
    _require_heard_turn_ends(heard, [everything, *(~fold for fold in folds)], found.name)

    rivals = {"timer": searches.timer, "single_query": searches.single_query, "fitted": searches.fitted}
    rules = {name: search(everything) for name, search in rivals.items()}
    in_sample = _figures(heard.predict(rules["fitted"]))
    if not labelled and in_sample["split_rate"] > max_split:
        raise BadInput(
            f"{in_sample['split_rate']:.1%} of the pauses outlast a {options.max_backstop:g} s backstop, "
            "which is over the budget whatever the model says; raise --max-split or --max-backstop"
        )
    if second:
        judged = hear_set(model, second, options.llm_latency, workers)
        outcomes = {"stock": judged.stock} | {name: judged.predict(rule) for name, rule in rules.items()}
    else:
        outcomes = {"stock": [stock for fold in folds for stock in heard.rows(fold).stock]}
        outcomes |= {name: _cross_validated(search, heard, folds) for name, search in rivals.items()}

    about = {
        "scenarios": found.name,
        "synthetic": found.synthetic,
        "n_complete": int(heard.scores.is_end.sum()),
        "n_incomplete": int((~heard.scores.is_end).sum()),
        "method": options.method,
        "max_split": max_split,
        "max_generations": max_generations,
        "llm_latency": options.llm_latency,
        "held_out_on": {
            "scenarios": second and second.name,
            "synthetic": (second or found).synthetic,
            "folds": len(folds) or None,
            "groups": len({silence.group for silence in (second or found).silences}),
        },
    }
    held_out = {name: _figures(each) for name, each in outcomes.items()}
    predicted = {name: held_out["fitted"][name] for name in _FIGURES}
    kept = save_rule(out, rules["fitted"], model, about | {"held_out": predicted})
    over_budget = {name: figures["split_rate"] > max_split for name, figures in held_out.items()}
    return about | {
        "model": model.label,
        "rule_file": str(out),
        "earlier_rule_file": kept and str(kept),
        "rules": {name: rule.model_dump(mode="json") for name, rule in rules.items()},
        "in_sample": in_sample,
        "held_out": held_out,
        "against": {
            name: compare(outcomes["fitted"], each, over_budget["fitted"], over_budget[name])
            for name, each in outcomes.items()
            if name != "fitted"
        },
    }


def _checked_budgets(options: FitOptions) -> tuple[float, float | None]:
    max_split = parse_share("--max-split", (*options.max_split, "10%")[0])
    if options.max_generations is None:
        return max_split, None
    max_generations = parse_share("--max-generations", options.max_generations)
    if max_generations < max_split:
        raise BadInput("every split calls the LLM, so --max-generations must be at least --max-split")
    return max_split, max_generations


def _require_heard_turn_ends(heard: Heard, parts: Sequence[Flags], name: str) -> None:
    if not all(heard.decidable(rows).is_end.any() for rows in parts):
        raise BadInput(
            f"the VAD hears too few of the turn ends in {name} to fit on; "
            "check the manifest's t and channel against the recordings"
        )


def _cross_validated(search: Callable[[Flags], Rule], heard: Heard, folds: Sequence[Flags]) -> list[Outcome]:
    return [outcome for fold in folds for outcome in heard.rows(fold).predict(search(~fold))]


def _figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    measured: dict[str, Any] = dict(measure(outcomes))
    return {name: measured[name] for name in ("n_complete", "n_incomplete", *_FIGURES)} | {
        part: {name: value for name, value in measured[part].items() if name in _FIGURES}
        for part in ("counts", "intervals")
    }


def compare(
    fitted: Sequence[Outcome], rival: Sequence[Outcome], over_budget: bool, rival_over_budget: bool
) -> dict[str, Any]:
    """The fitted rule's mean commit latency and split rate less the rival's, and what they amount to."""
    differences = outcome_differences(rival, fitted)
    latency, splits = differences["commit_s.mean"], differences["split_rate"]
    verdict = standing(splits, latency, over_budget=over_budget, rival_over_budget=rival_over_budget)
    return {"commit_s": latency, "split_rate": splits, "verdict": verdict}


def save_rule(path: Path, rule: Rule, model: Model, fitted: dict[str, Any]) -> Path | None:
    """Write the rule file. If a different one was there, returns where it is now."""
    saved = RuleFile(
        rule=rule,
        model=model.name if model.reference in BUILT_IN else _relative(model.folder, path),
        precision=None if model.precision == model.card.precision else model.precision,
        model_fingerprint=model.fingerprint,
        fitted=fitted,
    )
    return write_output(path, f"{saved.model_dump_json(indent=2)}\n".encode(), keep_earlier=True)


def _relative(folder: Path, rule_file: Path) -> str:
    """Starts with a dot, so that a folder called `frozen` is not taken for the built-in model."""
    relative = os.path.relpath(folder, rule_file.parent.resolve())
    return relative if relative.startswith(".") else f"./{relative}"
