"""Finds the scenario set and the model that a command was asked for, and never opens a connection."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from analyzers.files import cache_dir, write_atomically
from analyzers.hub import HubFile
from analyzers.models import Model, load_model
from analyzers.published import MANIFESTS, PINS, Release
from harness.base.progress import notify
from harness.errors import BadInput
from harness.options import DataOptions
from scenarios.ami.excerpts import ExcerptStore
from scenarios.ami.samples import AMI160, SET_NAMES, AmiSet, doubt_about_ami160, parse_ami_set
from scenarios.manifest import parse_manifest, read_manifest
from scenarios.sets import BUNDLED_SETS, ScenarioSet, load_bundled_set, load_manifest_set
from scenarios.silence import Silence

EOT_BENCH = "eot-bench"


def find_set(name: str | Path | None, limit: int | None = None, tags: Sequence[str] = ()) -> ScenarioSet:
    """A bundled set, a fetched one or a manifest. None is the default set."""
    name = str(name or default_set())
    if chosen := parse_ami_set(name):
        return _with_audio(chosen, ami_labels(chosen).narrowed(tags, limit))
    if name.lower() in BUNDLED_SETS:
        found = load_bundled_set(name.lower())
    elif name.lower() == EOT_BENCH:
        from harness.sources.eot_bench import cached_manifest

        found = ScenarioSet(EOT_BENCH, tuple(read_manifest(cached_manifest())))
    elif Path(name).expanduser().exists():
        found = load_manifest_set(Path(name).expanduser())
    else:
        known = ", ".join([*BUNDLED_SETS, *SET_NAMES, EOT_BENCH])
        raise BadInput(f"no scenario set or file {name!r}; give a manifest CSV or one of {known}")
    return found.narrowed(tags, limit)


def find_model(options: DataOptions) -> Model:
    """A named model downloads its files when they are first used. The default one must have them."""
    model = load_model(options.model or default_model(), options.precision)
    if model.uses_published_files and not options.model:
        _require_fetched(*map(Release.in_use().cached, PINS))
    return model


def ami_labels(chosen: AmiSet) -> ScenarioSet:
    """The set's silences, whose audio need not be here yet."""
    return ScenarioSet(chosen.name, tuple(chosen.choose(_ami_rows(chosen))))


def doubt_about_sample() -> str | None:
    """How the ami160 that was fetched differs from the published one, if it does."""
    return doubt_about_ami160(_ami_rows(AMI160))


def warn_if_not_published(chosen: AmiSet) -> None:
    if chosen == AMI160 and (doubt := doubt_about_sample()):
        notify(f"warning: {doubt}")


def excerpt_store() -> ExcerptStore:
    return ExcerptStore(cache_dir() / "ami")


def default_set() -> str:
    return "ami160" if _marker("ami160").exists() else "bundled"


def default_model() -> str:
    return "published" if _marker("published").exists() else "conversation"


def make_default(name: str) -> None:
    """Recorded apart from the files, so that losing one is an error and not a change of default."""
    write_atomically(_marker(name), b"")


def _marker(name: str) -> Path:
    return cache_dir() / "defaults" / name


def _ami_rows(chosen: AmiSet) -> list[Silence]:
    manifest = Release.in_use().cached(MANIFESTS[chosen.split])
    _require_fetched(manifest)
    return parse_manifest(manifest.get())


def _with_audio(chosen: AmiSet, labels: ScenarioSet) -> ScenarioSet:
    silences = tuple(filter(None, map(excerpt_store().with_audio, labels.silences)))
    if lost := len(labels.silences) - len(silences):
        raise BadInput(
            f"the audio of {lost} of {chosen.name}'s silences is damaged or missing in {cache_dir()}; "
            f"run `replay fetch --scenarios {chosen.name}` again"
        )
    warn_if_not_published(chosen)
    return replace(labels, silences=silences)


def _require_fetched(*files: HubFile) -> None:
    for file in files:
        if not file.is_cached():
            raise BadInput(f"{file.name} is missing from {cache_dir()}; run `replay fetch`")
