"""Saving a manifest without losing what was there."""

import os
import uuid
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from analyzers.files import write_atomically
from harness.errors import BadInput
from scenarios.errors import ScenarioError
from scenarios.manifest import write_manifest
from scenarios.manifest_table import read_table
from scenarios.silence import Silence


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise BadInput(f"--out {path} must name a .csv file, such as calls.csv")
    if os.path.lexists(path):
        try:
            read_table(path)
        except ScenarioError:
            raise BadInput(f"{path} exists and is not a manifest; give another --out") from None
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BadInput(f"can't write {path}, as {folder} is not a writable folder; give another --out")


def save_manifest(path: Path, silences: Iterable[Silence]) -> Path | None:
    """If a different manifest was there, perhaps with someone's corrections, returns where it is now."""
    draft, kept = path.with_name(f".{uuid.uuid4().hex}.partial"), None
    try:
        write_manifest(draft, silences)
        if path.exists() and (earlier := path.read_bytes()) != draft.read_bytes():
            names = (path.with_suffix(f".{number}.csv") for number in count(1))
            kept = next(name for name in names if not os.path.lexists(name))
            write_atomically(kept, earlier)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return kept
