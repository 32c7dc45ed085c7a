"""From `--analyzer`, `--eager` and `--baseline` to detectors."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from analyzers.models import Model, load_rule_file
from analyzers.rules import MAX_BACKSTOP_S, Rule
from harness.errors import BadInput
from harness.plan.checks import parse_number
from harness.plan.data import find_model
from harness.plan.detectors import Detector, SmartTurn, Streaming, Timer
from harness.plan.options import AnalyzerOptions

COMPARED_BY_DEFAULT = ("timer:1.2", "far10", "far15", "far15+far15_gen30")
# After a rule's name, as in far15:continuous:fp32, these set a flag for that analyzer alone.
_VARIATIONS: dict[str, dict[str, Any]] = {
    "decisions": {"cadence": "decisions"},
    "continuous": {"cadence": "continuous"},
    "int8": {"precision": "int8"},
    "fp32": {"precision": "fp32"},
}


def choose_detectors(options: AnalyzerOptions) -> list[Detector]:
    """The baseline first, and each analyzer once."""
    names = [name.strip() for name in options.analyzer]
    if options.eager:
        names = _with_eager(names, options.eager.strip().lower())
    baseline = [] if options.baseline.lower() == "none" else [options.baseline]
    detectors: list[Detector] = []
    for name in baseline + (names or list(COMPARED_BY_DEFAULT)):
        detector = find_detector(name, options)
        if detector not in detectors:
            detectors.append(detector)
    return detectors


def find_detector(name: str, options: AnalyzerOptions) -> Detector:
    """To add a kind of analyzer, subclass `Detector` and recognise its name here."""
    word = name.lower()
    if word == "stock":
        return SmartTurn(word, stop_secs=options.backstop or SmartTurn.stop_secs)
    if word.partition(":")[0] == "timer":
        seconds = parse_number("timer:SECONDS", word.partition(":")[2], 0.01, MAX_BACKSTOP_S)
        return Timer(f"timer:{seconds:g}", seconds)
    if word.endswith(".json"):
        asked = find_model(options) if options.model or options.precision else None
        return _streaming(Path(name).stem, *load_rule_file(Path(name).expanduser(), asked), options)

    word, *variations = word.split(":")
    model = find_model(options)
    commit, _, eager = word.partition("+")
    if commit not in model.rule_names:
        known = ", ".join(["stock", "timer:SECONDS", *model.rule_names])
        raise BadInput(
            f"no analyzer {name!r}; choose from {known}, or see `replay --help` for files and addresses"
        )
    for variation in variations:
        if variation not in _VARIATIONS:
            raise BadInput(f"no :{variation} for {word}; choose from {', '.join(_VARIATIONS)}")
        options = replace(options, **_VARIATIONS[variation])
    rule = model.rule(commit, eager or None)
    full_name = f"{commit}+{commit}_{eager.removeprefix(f'{commit}_')}" if eager else commit
    return _streaming(":".join([full_name, *variations]), rule, find_model(options), options)


def _streaming(name: str, rule: Rule, model: Model, options: AnalyzerOptions) -> Streaming:
    rule = rule.model_copy(update={"backstop_s": options.backstop or rule.backstop_s})
    return Streaming(name, model, rule, options.cadence)


def _with_eager(names: list[str], eager: str) -> list[str]:
    """Give the table to the commit rule it is named after; a bare `gen30` goes to every `far` rule."""
    owner = eager.rpartition("_")[0]
    names = names or ([owner] if owner else [])
    takers = [name for name in names if re.fullmatch(re.escape(owner) or r"far\d+", name.lower())]
    if not takers:
        raise BadInput(
            f"--eager {eager} fits none of the analyzers; a table goes with the rule it is named after, "
            "as in --analyzer far15 --eager far15_gen30"
        )
    return [f"{name}+{eager}" if name in takers else name for name in names]
