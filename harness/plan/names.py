"""From `--analyzer`, `--eager` and `--baseline` to the analyzers that they name."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from analyzers.compat import STOP_TIMEOUT_S
from analyzers.models import Model, read_rule_file
from analyzers.rules import MAX_BACKSTOP_S, Rule
from harness.base.settings import AskedAs
from harness.errors import BadInput
from harness.options import AnalyzerOptions, PipelineOptions, Range
from harness.plan.analyzers import (
    SMART_TURN_STOP_SECS,
    Analyzer,
    LocalGrace,
    Remote,
    SmartTurn,
    SpeechTimeout,
    Streaming,
    Timer,
    storable,
)
from harness.plan.plugins import Factory, Plugin, find_plugin
from harness.sources.lookup import find_model

COMPARED_BY_DEFAULT = ("timer:1.2", "far10", "far15", "far15+far15_gen30")
# After a rule's name, as in far15:continuous:fp32, these set a flag for that analyzer alone.
_VARIATIONS: dict[str, dict[str, Any]] = {
    "decisions": {"cadence": "decisions"},
    "continuous": {"cadence": "continuous"},
    "int8": {"precision": "int8"},
    "fp32": {"precision": "fp32"},
}


def choose_analyzers(options: AnalyzerOptions) -> list[Analyzer]:
    """The baseline first, and each analyzer once."""
    names = [_name_or_factory(each) for each in options.analyzer]
    if options.eager:
        names = _with_eager(names, options.eager.strip().lower())
    baseline = [_name_or_factory(options.baseline)] if options.has_baseline else []
    analyzers: list[Analyzer] = []
    for name in [*baseline, *(names or COMPARED_BY_DEFAULT)]:
        if (analyzer := find_analyzer(name, options)) not in analyzers:
            analyzers.append(analyzer)
    # Two files can share a name; two columns must not.
    seen: Counter[str] = Counter()
    for position, analyzer in enumerate(analyzers):
        seen[analyzer.name] += 1
        if seen[analyzer.name] > 1:
            analyzers[position] = replace(analyzer, name=f"{analyzer.name}#{seen[analyzer.name]}")
    return analyzers


def choose_filters(options: PipelineOptions) -> list[Plugin | None]:
    names = dict.fromkeys(map(_name_or_factory, options.audio_filter or ["none"]))
    return [None if str(name).lower() == "none" else find_plugin(name) for name in names]


def find_analyzer(name: str | Factory, options: AnalyzerOptions) -> Analyzer:
    """To add a kind of analyzer, subclass `Analyzer` and recognise its name here."""
    if not isinstance(name, str):
        return find_plugin(name, options.backstop)
    word = name.lower()
    if word.startswith(("http://", "https://", "grace:")) or word == "grace":
        return _asking(name, options)
    if word in ("stock", "stock-fp32") or word.endswith(".onnx"):
        return _on_clip_model(SmartTurn, name, options.backstop or SMART_TURN_STOP_SECS)
    if word.partition(":")[0] == "timer":
        seconds = Range(0.01, MAX_BACKSTOP_S).parse("timer:SECONDS", word.partition(":")[2])
        return Timer(f"timer:{seconds:g}", seconds)
    if word.partition(":")[0].replace("_", "-") == "speech-timeout":
        seconds = Range(0, STOP_TIMEOUT_S).parse("speech-timeout:SECONDS", word.partition(":")[2])
        return SpeechTimeout(f"speech-timeout:{seconds:g}", seconds)
    if word.endswith(".json"):
        asked = find_model(options) if options.model or options.precision else None
        path = Path(name).expanduser()
        saved, model = read_rule_file(path, asked)
        return replace(_streaming(path.stem, saved.rule, model, options, path), rule_file=saved)

    word, *variations = word.split(":")
    model = find_model(options)
    commit, _, eager = word.partition("+")
    if commit not in model.rule_names:
        if re.fullmatch(r".+\.py(:\w+)?|[\w.]+:\w+", name):
            return find_plugin(name, options.backstop)
        if not model.card.commit:
            raise BadInput(f"model {model.label} has no rule {name!r}; make one with `replay fit`")
        known = ", ".join(["stock", "timer:SECONDS", "speech-timeout:SECONDS", *model.rule_names])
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


def _name_or_factory(given: object) -> str | Factory:
    if isinstance(given, str | Path):
        return str(given).strip()
    if not callable(given):
        raise BadInput(f"calls can't share one {type(given).__name__}; give a function that makes a new one")
    return given


def _on_clip_model(kind: type[SmartTurn | LocalGrace], name: str, stop_secs: float) -> Analyzer:
    if name.lower().endswith(".onnx"):
        return kind(Path(name).stem, stop_secs, str(Path(name).expanduser().absolute()))
    return kind(name.lower(), stop_secs, name.lower())


def _asking(name: str, options: AnalyzerOptions) -> Analyzer:
    from analyzers.server.client import parse_address
    from analyzers.server.wire import GRACE_CEILING_S, SILENCE_FLOOR_S

    grace = name.lower().startswith("grace")
    target = (name.partition(":")[2] or "stock") if grace else name
    stop_secs = options.backstop or (GRACE_CEILING_S if grace else SILENCE_FLOOR_S)
    if "://" not in target:
        local = _on_clip_model(LocalGrace, target, stop_secs)
        return replace(local, name=f"grace:{local.name}".removesuffix(":stock"))
    root = parse_address(target)
    return Remote("grace:" * grace + storable(root), root, grace, stop_secs=stop_secs)


def _streaming(
    name: str, rule: Rule, model: Model, options: AnalyzerOptions, file: Path | None = None
) -> Streaming:
    rule = rule.model_copy(update={"backstop_s": options.backstop or rule.backstop_s})
    # A rule file names its own model. A rule's name means nothing without one.
    named_model = options.model or (None if file else model.name)
    asked_as = AskedAs(
        analyzer=_relative(file) if file else name,
        model=_relative(Path(named_model)) if named_model else None,
        precision=options.precision,
        backstop=options.backstop,
    )
    return Streaming(name, model, rule, options.cadence, asked_as=asked_as)


def _relative(path: Path) -> str:
    """From the working folder; or only its name, since a run's files keep no user's folders."""
    if not path.is_absolute():
        return str(path)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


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
