"""Finds the scenario set and the model that a command was asked for."""

from pathlib import Path

from analyzers import published
from analyzers.files import cache_dir, write_atomically
from analyzers.hub import HubFile, NotFetched
from analyzers.models import Model, load_model
from harness.base.checks import check_limit
from harness.errors import BadInput
from harness.options import DataOptions
from scenarios.ami.samples import SET_NAMES, AmiSet, parse_ami_set
from scenarios.errors import ScenarioError
from scenarios.sets import BUNDLED_SETS, ScenarioSet, load_bundled_set, load_manifest_set


def find_set(name: str | Path | None, limit: int | None = None) -> ScenarioSet:
    """A named set or a manifest; None is the default set, which never opens a connection."""
    check_limit(limit)
    named, name = bool(name), str(name or default_set())
    if chosen := parse_ami_set(name):
        return _find_ami_set(chosen, limit, named)
    if name.lower() in BUNDLED_SETS:
        found = load_bundled_set(name.lower())
    elif name.lower() == "eot-bench":
        from harness.sources.eot_bench import fetch_eot_bench

        found = fetch_eot_bench()
    elif Path(name).expanduser().exists():
        found = load_manifest_set(Path(name).expanduser())
    else:
        known = ", ".join([*BUNDLED_SETS, *SET_NAMES, "eot-bench"])
        raise BadInput(f"no scenario set or file {name!r}; give a manifest CSV or one of {known}")
    return found.limited(limit) if limit else found


def find_model(options: DataOptions) -> Model:
    model = load_model(options.model or default_model(), options.precision)
    if model.uses_published_files and not options.model:
        _require_fetched(*published.model_files())
    return model


def _find_ami_set(chosen: AmiSet, limit: int | None, named: bool) -> ScenarioSet:
    from harness.sources.fetch import load_ami_set

    if not named:
        _require_fetched(HubFile(published.REPO, chosen.manifest))
    try:
        return load_ami_set(chosen, limit, may_download=named)
    except (NotFetched, ScenarioError) as error:
        raise BadInput(f"{error}. The bundled set needs no download") from error


def _require_fetched(*files: HubFile) -> None:
    for file in files:
        if not file.path.exists():
            raise BadInput(f"{file.name} is gone from {cache_dir()}; run `replay fetch` again")


def default_set() -> str:
    return "ami160" if _marker("ami160").exists() else "bundled"


def default_model() -> str:
    return "published" if _marker("published").exists() else "bundled"


def make_default(name: str) -> None:
    """Recorded apart from the files, so that losing one is an error and not a change of default."""
    write_atomically(_marker(name), b"")


def _marker(name: str) -> Path:
    return cache_dir() / "defaults" / name
