"""Saving a fitted rule without losing what was there."""

import os
from pathlib import Path
from typing import Any

from analyzers.errors import AnalyzerError
from analyzers.models import BUILT_IN, Model
from analyzers.rules import Rule, RuleFile, read_stored
from harness.destinations import check_writable, replace_keeping_earlier
from harness.errors import BadInput


def check_destination(path: Path) -> None:
    if path.suffix != ".json":
        raise BadInput(f"--out {path} must name a .json file, which is how --analyzer knows a rule file")
    if os.path.lexists(path):
        try:
            read_stored(RuleFile, path, "rule file")
        except AnalyzerError:
            raise BadInput(f"{path} exists and is not a rule file; give another --out") from None
    check_writable(path)


def save_rule(path: Path, rule: Rule, model: Model, fitted: dict[str, Any]) -> Path | None:
    """Write the rule file. If a different one was there, returns where it is now."""
    saved = RuleFile(
        rule=rule,
        model=model.name if model.reference in BUILT_IN else _relative(model.folder, path),
        precision=None if model.precision == model.card.precision else model.precision,
        model_fingerprint=model.fingerprint,
        fitted=fitted,
    )
    return replace_keeping_earlier(path, f"{saved.model_dump_json(indent=2)}\n".encode())


def _relative(folder: Path, rule_file: Path) -> str:
    """Starts with a dot, so that a folder called `frozen` is not taken for the built-in model."""
    relative = os.path.relpath(folder, rule_file.parent.resolve())
    return relative if relative.startswith(".") else f"./{relative}"
