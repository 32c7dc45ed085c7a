"""Saving a manifest without losing what was there."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from harness.destinations import check_writable, replace_keeping_earlier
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
    check_writable(path)


def save_manifest(path: Path, silences: Iterable[Silence]) -> Path | None:
    """If a different manifest was there, perhaps with someone's corrections, returns where it is now."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        write_manifest(draft, silences)
        return replace_keeping_earlier(path, draft.read_bytes())
    finally:
        draft.unlink(missing_ok=True)
