"""From `--analyzer`, `--eager` and `--baseline` to detectors."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from analyzers.models import BUILT_IN, Model, load_rule_file
from analyzers.network import shared_network
from analyzers.rules import MAX_BACKSTOP_S, Rule
from analyzers.server.model_files import find_clip_model
from harness.base.checks import Range
from harness.errors import BadInput
from harness.options import AnalyzerOptions
from harness.plan.analyzers import Detector, SmartTurn, Streaming, Timer
from harness.plan.plugins import Factory, find_plugin
from harness.sources.lookup import find_model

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
    names: list[str | Factory] = [name if callable(name) else str(name).strip() for name in options.analyzer]
    if options.eager:
        names = _with_eager(names, options.eager.strip().lower())
    baseline = [] if options.baseline.lower() == "none" else [options.baseline]
    detectors: list[Detector] = []
    for name in [*baseline, *(names or COMPARED_BY_DEFAULT)]:
        detector = (
            find_detector(name, options) if isinstance(name, str) else find_plugin(name, options.backstop)
        )
        if detector not in detectors:
            detectors.append(detector)
    # Two files can share a name; two columns must not.
    seen: Counter[str] = Counter()
    for position, detector in enumerate(detectors):
        seen[detector.name] += 1
        if seen[detector.name] > 1:
            detectors[position] = replace(detector, name=f"{detector.name}#{seen[detector.name]}")
    return detectors


def find_detector(name: str, options: AnalyzerOptions) -> Detector:
    """To add a kind of analyzer, subclass `Detector` and recognise its name here."""
    word = name.lower()
    if word.startswith(("http://", "https://", "grace:")) or word == "grace":
        from harness.plan.servers import find_remote

        return find_remote(name, options)
    if word in ("stock", "stock-fp32") or word.endswith(".onnx"):
        return _smart_turn(name, options)
    if word.partition(":")[0] == "timer":
        seconds = Range(0.01, MAX_BACKSTOP_S).parse("timer:SECONDS", word.partition(":")[2])
        return Timer(f"timer:{seconds:g}", seconds)
    if word.endswith(".json"):
        asked = find_model(options) if options.model or options.precision else None
        return _streaming(Path(name).stem, *load_rule_file(Path(name).expanduser(), asked), options)

    word, *variations = word.split(":")
    model = find_model(options)
    commit, _, eager = word.partition("+")
    if commit not in model.rule_names:
        if re.fullmatch(r".+\.py(:\w+)?|[\w.]+:\w+", name):
            return find_plugin(name, options.backstop)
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


def _smart_turn(name: str, options: AnalyzerOptions) -> SmartTurn:
    stop_secs = options.backstop or SmartTurn.stop_secs
    if name.lower() == "stock":
        return SmartTurn("stock", stop_secs=stop_secs)
    path = find_clip_model(name)
    return SmartTurn("stock-fp32" if name.lower() == "stock-fp32" else path.stem, path, stop_secs)


def _streaming(name: str, rule: Rule, model: Model, options: AnalyzerOptions) -> Streaming:
    if model.name not in BUILT_IN:
        # A damaged file is then bad input, found before any run is opened.
        shared_network(*model.paths)
    rule = rule.model_copy(update={"backstop_s": options.backstop or rule.backstop_s})
    return Streaming(name, model, rule, options.cadence)


def _with_eager(names: list[str | Factory], eager: str) -> list[str | Factory]:
    """Give the table to the commit rule it is named after; a bare `gen30` goes to every `far` rule."""
    owner = eager.rpartition("_")[0]
    names = names or ([owner] if owner else [])
    takers = [name for name in names if re.fullmatch(re.escape(owner) or r"far\d+", str(name).lower())]
    if not takers:
        raise BadInput(
            f"--eager {eager} fits none of the analyzers; a table goes with the rule it is named after, "
            "as in --analyzer far15 --eager far15_gen30"
        )
    return [f"{name}+{eager}" if name in takers else name for name in names]
