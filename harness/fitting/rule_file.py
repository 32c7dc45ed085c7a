"""Saving a fitted rule without losing what was there."""

import os
from itertools import count
from pathlib import Path
from typing import Any

from analyzers.errors import AnalyzerError
from analyzers.files import write_atomically
from analyzers.models import BUILT_IN, Model
from analyzers.rules import Rule, RuleFile, read_stored
from harness.errors import BadInput


def check_destination(path: Path) -> None:
    if path.suffix != ".json":
        raise BadInput(f"--out {path} must name a .json file, which is how --analyzer knows a rule file")
    if os.path.lexists(path):
        try:
            read_stored(RuleFile, path, "rule file")
        except AnalyzerError:
            raise BadInput(f"{path} exists and is not a rule file; give another --out") from None
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"can't write {path}, as {folder} is not a writable folder; give another --out")


def save_rule(path: Path, rule: Rule, model: Model, fitted: dict[str, Any]) -> Path | None:
    """Write the rule file. If a different one was there, returns where it is now."""
    saved = RuleFile(
        rule=rule,
        model=model.name if model.reference in BUILT_IN else _relative(model.folder, path),
        precision=None if model.precision == model.card.precision else model.precision,
        model_fingerprint=model.fingerprint,
        fitted=fitted,
    )
    content, kept = f"{saved.model_dump_json(indent=2)}\n".encode(), None
    if path.exists() and (earlier := path.read_bytes()) != content:
        names = (path.with_suffix(f".{number}.json") for number in count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        write_atomically(kept, earlier)
    write_atomically(path, content)
    return kept


def _relative(folder: Path, rule_file: Path) -> str:
    """Starts with a dot, so that a folder called `frozen` is not taken for the built-in model."""
    relative = os.path.relpath(folder, rule_file.parent.resolve())
    return relative if relative.startswith(".") else f"./{relative}"
