"""The authors' release on Hugging Face, and the stock model that they compare with."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from analyzers.files import cache_dir, write_atomically
from analyzers.hub import HubFile, NotFetched, hub_host

REPO = "OpenHRI/smart-turn-streaming"
ENCODER = "smart-turn-v3.2-encoder-pooled.onnx"
HEADS = "eot-heads-v32.onnx"
CLIP_END = "smart-turn-streaming-clipend.onnx"
NOTICES = ("LICENSE", "ATTRIBUTION.md", "AMI_LICENCE.txt")
PINS = {
    ENCODER: "37e2a4fe22e1c4efaeba4df40141e422a3b96519db9160ae9134962a936ba4ea",
    HEADS: "8d5b4039c9d7c27e22e84d372c343077489f2fe291ccd67caeeb5ce45b05ce1a",
}
STOCK_FP32 = HubFile(
    "pipecat-ai/smart-turn-v3",
    "smart-turn-v3.2-gpu.onnx",
    revision="f766f81d3cfdf7737ac64aad813d91bbfd56bf93",
    sha256="ab8dc64b88713f90b571c15b714bd1330e6c883cad8763dacf65c9376dc539be",
)

_CREDITS = f"""# Licences and credit

Keep this file with any copy of the cache.

- Heads and rule tables: BSD-2-Clause, copyright 2026 Maxim Makatchev, from {REPO}.
- Encoder and stock model: Pipecat's Smart Turn v3.2, BSD-2-Clause, copyright 2024-2025 Daily.
- Audio under ami/, and the manifests: CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/).
  The audio is excerpts of the AMI Meeting Corpus, saved as FLAC. Cite Carletta et al.,
  "The AMI Meeting Corpus: A Pre-announcement", MLMI 2005, LNCS 3869.

The full texts are {", ".join(NOTICES)} in hub/models/{REPO}/main/.
"""


def model_paths() -> tuple[str, str]:
    """The published encoder and heads, downloaded on first use."""
    try:
        encoder, heads = (str(_get(file)) for file in model_files())
    except NotFetched as error:
        raise NotFetched(f"{error}. The bundled model needs no download") from error
    return encoder, heads


def stock_fp32_path() -> Path:
    """Smart Turn v3.2 before quantisation, downloaded on first use."""
    try:
        return _get(STOCK_FP32)
    except NotFetched as error:
        raise NotFetched(f"{error}. Pipecat's int8 model, `stock`, needs no download") from error


def clip_end_path() -> Path:
    """The authors' single-file model, downloaded on first use."""
    return release_path(CLIP_END)


def release_path(name: str) -> Path:
    """A file of the release that has no pinned hash, downloaded on first use."""
    file = HubFile(REPO, name)
    return _get(file if file.path.exists() else release_file(name))


def release_file(name: str) -> HubFile:
    """A file that has no pinned hash. If it has to be downloaded, it must match the host's list."""
    file = HubFile(REPO, name)
    return file if file.is_intact() else replace(file, sha256=_listed_by_host().get(name))


def model_files() -> list[HubFile]:
    """The encoder and heads that are in use: the pinned ones, unless others were accepted."""
    accepted = _read_sums(_accepted_path()) if is_unpinned() else {}
    return [HubFile(REPO, name, sha256=accepted.get(name, pin)) for name, pin in PINS.items()]


def choose_model_files(unpinned: bool | None) -> list[HubFile]:
    """The encoder and heads to fetch: those the host lists, the pinned ones, or (None) those in use."""
    pinned = [HubFile(REPO, name, sha256=pin) for name, pin in PINS.items()]
    files = model_files() if unpinned is None else pinned
    if not unpinned and all(file.is_intact() for file in files):
        return files
    listed = _listed_by_host()
    if unpinned:
        if unlisted := [name for name in PINS if name not in listed]:
            raise NotFetched(f"SHA256SUMS on {hub_host()} doesn't list {unlisted[0]}; add it there")
        return [replace(file, sha256=listed[file.name]) for file in files]
    for file in files:
        if listed.get(file.name, file.sha256) != file.sha256:
            raise NotFetched(
                f"SHA256SUMS on {hub_host()} lists another {file.name} than the pinned one; "
                "use a host with the original, or accept this one with `replay fetch --unpinned`"
            )
    return files


def accept(files: list[HubFile]) -> None:
    """Make these the files in use, and remember if they are not the pinned ones."""
    if all(file.sha256 == PINS[file.name] for file in files):
        _accepted_path().unlink(missing_ok=True)
    else:
        write_atomically(_accepted_path(), "".join(f"{f.sha256}  {f.name}\n" for f in files).encode())


def is_unpinned() -> bool:
    return _accepted_path().exists()


def keep_notices() -> None:
    """Put the credits and licences in the cache. A mirror that lacks the full texts is still usable."""
    _write_credits()
    for name in NOTICES:
        with suppress(NotFetched):
            HubFile(REPO, name).fetch()


def _get(file: HubFile) -> Path:
    first_use = not file.path.exists()
    path = file.get()
    if first_use and file.repo == REPO:
        keep_notices()
    elif first_use:
        _write_credits()
    return path


def _write_credits() -> None:
    write_atomically(cache_dir() / "CREDITS.md", _CREDITS.encode())


def _listed_by_host() -> dict[str, str]:
    return _read_sums(HubFile(REPO, "SHA256SUMS").fetch(refresh=True))


def _read_sums(path: Path) -> dict[str, str]:
    lines = re.findall(r"^([0-9a-f]{64}) [ *](?:\./)?(.+)$", path.read_text("utf-8-sig", "replace"), re.M)
    return {name: sha256 for sha256, name in lines}


def _accepted_path() -> Path:
    return cache_dir() / "hub" / "unpinned.sha256"
