"""An AMI set in the cache: its manifest comes from the hub, its audio from the mirror."""

import threading
from dataclasses import replace

from analyzers.files import cache_dir, writing_to_cache
from analyzers.published import release_path
from harness.cli import output
from harness.errors import BadInput
from scenarios.ami.corpus import Corpus
from scenarios.ami.download import download, download_bytes
from scenarios.ami.excerpts import Excerpt, ExcerptStore
from scenarios.ami.samples import AMI160, AmiSet, how_ami160_differs
from scenarios.manifest import parse_manifest
from scenarios.sets import ScenarioSet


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
