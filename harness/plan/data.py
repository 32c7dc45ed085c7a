"""Finds the scenario set and the model that a command was asked for."""

from pathlib import Path

from analyzers.models import Model, load_model
from harness.errors import BadInput
from harness.plan.checks import check_range
from harness.plan.options import DataOptions
from scenarios.sets import BUNDLED_SETS, ScenarioSet, load_bundled_set, load_manifest_set


def find_set(name: str | Path | None, limit: int | None = None) -> ScenarioSet:
    """A named set or a manifest; None is the default set."""
    check_range("--limit", limit, 1, 10_000_000)
    name = str(name or "bundled")
    if name.lower() in BUNDLED_SETS:
        found = load_bundled_set(name.lower())
    elif Path(name).expanduser().exists():
        found = load_manifest_set(Path(name).expanduser())
    else:
        raise BadInput(
            f"no scenario set or file {name!r}; give a manifest CSV or one of {', '.join(BUNDLED_SETS)}"
        )
    return found.limited(limit) if limit else found


def find_model(options: DataOptions) -> Model:
    return load_model(options.model or "frozen", options.precision)
