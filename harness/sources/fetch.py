"""Brings whatever is missing or damaged, and makes the published benchmark the default."""

import threading
from dataclasses import replace
from pathlib import Path

from analyzers import published
from analyzers.files import cache_dir, writing_to_cache
from analyzers.hub import HubFile, NotFetched
from analyzers.published import release_path
from harness.base.checks import check_limit
from harness.cli import output
from harness.errors import BadInput
from harness.options import FetchOptions
from harness.sources.lookup import default_model, default_set, make_default
from scenarios.ami.download import download, download_bytes
from scenarios.ami.excerpts import Excerpt, ExcerptStore
from scenarios.ami.headsets import Corpus
from scenarios.ami.samples import AMI160, SET_NAMES, AmiSet, how_ami160_differs, parse_ami_set
from scenarios.errors import ScenarioError
from scenarios.manifest import parse_manifest
from scenarios.sets import ScenarioSet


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


def load_ami_set(chosen: AmiSet, limit: int | None, *, may_download: bool) -> ScenarioSet:
    """The set with its audio. Damaged audio is never replaced here, only by `replay fetch`."""
    labels, store = ami_labels(chosen, limit), excerpt_store()
    if may_download and (absent := [each for each in excerpts_of(labels) if not store.has(each)]):
        output.say(f"Downloading {megabytes(download_bytes(absent))} of audio for {chosen.name}")
        bring_audio(chosen.name, absent)
    silences = tuple(filter(None, map(store.with_audio, labels.silences)))
    if lost := len(labels.silences) - len(silences):
        raise BadInput(
            f"the audio of {lost} of {chosen.name}'s silences is damaged or missing in {cache_dir()}; "
            f"run `replay fetch --scenarios {chosen.name}` again"
        )
    return replace(labels, silences=silences)


def ami_labels(chosen: AmiSet, limit: int | None) -> ScenarioSet:
    """The set's silences, whose audio need not be here yet."""
    rows = parse_manifest(release_path(chosen.manifest))
    if chosen == AMI160 and (difference := how_ami160_differs(rows)):
        output.say(f"warning: this ami160 is not the published sample: {difference}")
    labels = ScenarioSet(chosen.name, tuple(chosen.choose(rows)))
    return labels.limited(limit) if limit else labels


def excerpts_of(labels: ScenarioSet) -> list[Excerpt]:
    return sorted(set(map(Excerpt.around, labels.silences)))


def bring_audio(name: str, excerpts: list[Excerpt], corpus: Corpus | None = None) -> None:
    warned = threading.Lock()

    def warn_once(message: str) -> None:
        if warned.acquire(blocking=False):
            output.say(f"warning: {message}")

    with output.progress_bars() as progress, writing_to_cache():
        advance = progress(f"Fetching silences of {name}", len(excerpts))
        download(excerpts, excerpt_store(), corpus, advance, warn_once)


def excerpt_store() -> ExcerptStore:
    return ExcerptStore(cache_dir() / "ami")


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
