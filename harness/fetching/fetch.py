"""Brings whatever is missing or damaged, and makes the published benchmark the default."""

from pathlib import Path

from analyzers import published
from analyzers.hub import HubFile, NotFetched
from harness.cli import output
from harness.errors import BadInput
from harness.fetching.ami import ami_labels, bring_audio, excerpt_store, excerpts_of, megabytes
from harness.fetching.defaults import default_model, default_set, make_default
from harness.fetching.options import FetchOptions
from harness.plan.checks import check_limit
from scenarios.ami.corpus import Corpus
from scenarios.ami.download import download_bytes
from scenarios.ami.excerpts import Excerpt
from scenarios.ami.samples import AMI160, SET_NAMES, AmiSet, parse_ami_set
from scenarios.errors import ScenarioError


def run_fetch(options: FetchOptions) -> list[Path]:
    """Returns the model files."""
    check_limit(options.limit)
    if options.pinned and options.unpinned:
        raise BadInput("--pinned and --unpinned contradict each other; give one")
    sets = [_ami_set(name) for name in options.scenarios or [AMI160.name] if name.lower() != "none"]
    if options.ami_dir and not options.ami_dir.expanduser().is_dir():
        raise BadInput(f"--ami-dir {options.ami_dir} is not a folder; name the one that holds the meetings")
    try:
        return _fetch(options, sets, Corpus(options.ami_dir.expanduser()) if options.ami_dir else None)
    except (NotFetched, ScenarioError) as error:
        raise BadInput(f"{error}. Meanwhile {what_runs()}") from error


def what_runs() -> str:
    return f"`replay` runs the {default_set()} set with the {default_model()} model"


def _fetch(options: FetchOptions, sets: list[AmiSet], corpus: Corpus | None) -> list[Path]:
    models = published.choose_model_files(options.unpinned if options.unpinned or options.pinned else None)
    extras = [published.STOCK_FP32] if options.stock_fp32 else []
    extras += [published.release_file(published.CLIP_END)] if options.clip_end else []
    lacking = sorted({excerpt for chosen in sets for excerpt in _lacking_audio(chosen, options.limit)})
    if corpus:
        for excerpt in lacking:
            corpus.find(excerpt.meeting, excerpt.recording)
    _announce(models + extras, [] if corpus else lacking)

    paths = [file.fetch() for file in models]
    published.accept(models)
    published.keep_notices()
    make_default("published")
    paths += [file.fetch() for file in extras]
    if lacking:
        bring_audio(", ".join(chosen.name for chosen in sets), lacking, corpus)
    if AMI160 in sets and not options.limit:
        make_default(AMI160.name)
    return paths


def _ami_set(name: str) -> AmiSet:
    if chosen := parse_ami_set(name):
        return chosen
    raise BadInput(f"no set {name!r} to fetch; choose from {', '.join(SET_NAMES)} or none")


def _lacking_audio(chosen: AmiSet, limit: int | None) -> list[Excerpt]:
    published.release_file(chosen.manifest).fetch()
    store = excerpt_store()
    return [excerpt for excerpt in excerpts_of(ami_labels(chosen, limit)) if not store.intact(excerpt)]


def _announce(files: list[HubFile], excerpts: list[Excerpt]) -> None:
    models, audio = sum(file.size() for file in files if not file.is_intact()), download_bytes(excerpts)
    if total := models + audio:
        output.say(
            f"Downloading {megabytes(total)}: {megabytes(models)} of models, {megabytes(audio)} of audio"
        )
