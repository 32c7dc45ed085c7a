"""Downloads: a set that a command names, and `replay fetch`, which also repairs and changes the defaults."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from analyzers import published
from analyzers.files import writing_to_cache
from analyzers.hub import NotFetched
from analyzers.models import load_model
from analyzers.published import CLIP_END, MANIFESTS, PINS, Release
from harness.base.progress import Progress, no_progress, notify
from harness.errors import BadInput
from harness.options import FetchOptions
from harness.sources import lookup
from scenarios.ami.excerpts import Corpus, Excerpt, download_bytes
from scenarios.ami.samples import AMI160, SET_NAMES, AmiSet, parse_ami_set
from scenarios.errors import ScenarioError
from scenarios.sets import ScenarioSet


def fetch_set(
    name: str | Path | None,
    limit: int | None = None,
    progress: Progress = no_progress,
    tags: Sequence[str] = (),
) -> ScenarioSet:
    """As `find_set`, after downloading what a named set lacks. Damage is left for `replay fetch`."""
    if chosen := parse_ami_set(str(name)):
        try:
            Release.in_use().get(MANIFESTS[chosen.split])
            if absent := _lacking_audio(chosen, tags, limit, lookup.excerpt_store().files):
                notify(f"Downloading {_megabytes(download_bytes(absent))} of audio for {chosen.name}")
                _bring_audio(chosen.name, absent, None, progress)
        except (NotFetched, ScenarioError) as error:
            raise BadInput(f"{error}. The bundled set needs no download") from error
    elif str(name).lower() == lookup.EOT_BENCH:
        from harness.sources.eot_bench import fetch_english

        fetch_english(progress)
    return lookup.find_set(name, limit, tags)


def run_fetch(options: FetchOptions, progress: Progress = no_progress) -> list[Path]:
    """Bring whatever is missing or damaged. Returns the model files."""
    if options.pinned and options.unpinned:
        raise BadInput("--pinned and --unpinned contradict each other; give one")
    sets = [_ami_set(name) for name in options.scenarios or [AMI160.name] if name.lower() != "none"]
    if options.ami_dir and not options.ami_dir.expanduser().is_dir():
        raise BadInput(f"--ami-dir {options.ami_dir} is not a folder; name the one that holds the meetings")
    try:
        return _fetch(options, sets, progress)
    except (NotFetched, ScenarioError) as error:
        raise BadInput(f"{error}. Meanwhile {what_runs()}") from error


def what_runs() -> str:
    return f"`replay` runs the {lookup.default_set()} set with the {lookup.default_model()} model"


def _fetch(options: FetchOptions, sets: list[AmiSet], progress: Progress) -> list[Path]:
    choose = Release.unpinned if options.unpinned else Release.pinned if options.pinned else Release.in_use
    release = choose()
    corpus = Corpus(options.ami_dir.expanduser()) if options.ami_dir else None
    models = [*map(release.file, PINS)]
    models += [published.STOCK_FP32] if options.stock_fp32 else []
    models += [release.file(CLIP_END)] if options.clip_end else []

    def lacking_audio() -> set[Excerpt]:
        is_there = lookup.excerpt_store().intact
        return {each for chosen in sets for each in _lacking_audio(chosen, (), options.limit, is_there)}

    for chosen in sets:
        release.file(MANIFESTS[chosen.split]).fetch()
    lacking = lacking_audio()
    if corpus:
        for excerpt in sorted(lacking):
            corpus.find(excerpt.recording)
    of_models = sum(file.size() for file in models if not file.is_intact())
    of_audio = 0 if corpus else download_bytes(lacking)
    if total := of_models + of_audio:
        notify(
            f"Downloading {_megabytes(total)}: "
            f"{_megabytes(of_models)} of models, {_megabytes(of_audio)} of audio"
        )

    release.adopt()
    lookup.make_default("published")
    if not load_model("published").card.commit:
        notify("warning: these heads came with no rules of their own; make one with `replay fit`")
    paths = [file.fetch() for file in models]
    for chosen in sets:
        lookup.warn_if_not_published(chosen)
    # Another commit may have brought other manifests.
    if lacking := lacking_audio():
        _bring_audio(", ".join(chosen.name for chosen in sets), lacking, corpus, progress)
    if AMI160 in sets and not options.limit:
        lookup.make_default(AMI160.name)
    return paths


def _ami_set(name: str) -> AmiSet:
    if chosen := parse_ami_set(name):
        return chosen
    raise BadInput(f"no set {name!r} to fetch; choose from {', '.join(SET_NAMES)} or none")


def _lacking_audio(
    chosen: AmiSet, tags: Sequence[str], limit: int | None, is_there: Callable[[Excerpt], object]
) -> set[Excerpt]:
    excerpts = map(Excerpt.around, lookup.ami_labels(chosen).narrowed(tags, limit).silences)
    return {excerpt for excerpt in excerpts if not is_there(excerpt)}


def _bring_audio(name: str, excerpts: set[Excerpt], corpus: Corpus | None, progress: Progress) -> None:
    from scenarios.ami.mirror import Mirror

    with writing_to_cache(), nullcontext(corpus) if corpus else closing(Mirror(notify)) as headsets:
        advance = progress(f"Fetching silences of {name}", len(excerpts))
        lookup.excerpt_store().fill(excerpts, headsets, advance)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
