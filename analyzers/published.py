"""The authors' release on Hugging Face, and the stock model that they compare with.

The authors name no revision, so the release is whichever commit holds the pinned encoder and heads.
"""

import csv
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from analyzers.errors import AnalyzerError
from analyzers.files import cache_dir, write_atomically, writing_to_cache
from analyzers.hub import HubFile, NotFetched, NotOnHub, ask_hub, hub_host
from analyzers.rules import Rule, Thresholds

REPO = "OpenHRI/smart-turn-streaming"
ENCODER = "smart-turn-v3.2-encoder-pooled.onnx"
HEADS = "eot-heads-v32.onnx"
CLIP_END = "smart-turn-streaming-clipend.onnx"
MANIFESTS = {"test": "eval/ami_test.csv", "dev": "eval/ami_dev.csv"}
COMMIT_TABLES, EAGER_TABLES = "rules/theta_tables.csv", "rules/eager_tables.csv"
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

# The release in use is kept here, whichever commit it came from.
_FOLDER = "main"
_CREDITS = f"""# Licences and credit

Keep this file with any copy of the cache.

- Heads and rule tables: BSD-2-Clause, copyright 2026 Maxim Makatchev, from {REPO}.
- Encoder and stock model: Pipecat's Smart Turn v3.2, BSD-2-Clause, copyright 2024-2025 Daily.
- Audio under ami/, and the manifests: CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/).
  The audio is excerpts of the AMI Meeting Corpus, saved as FLAC. Cite Carletta et al.,
  "The AMI Meeting Corpus: A Pre-announcement", MLMI 2005, LNCS 3869.

The full texts are {", ".join(NOTICES)} in hub/models/{REPO}/{_FOLDER}/.
"""


@dataclass(frozen=True)
class Release:
    """An encoder and heads, by hash, and the files of their commit. Asks the hub only for what it lacks.

    Attributes:
        hashes: By file name. An unpinned release also lists its rule tables.
        named: The revision to take it from. Without one, the repository's history is searched.
    """

    hashes: dict[str, str]
    named: str | None = field(default_factory=lambda: os.environ.get("REPLAY_REVISION") or None)

    @classmethod
    def pinned(cls) -> "Release":
        return cls(PINS)

    @classmethod
    def in_use(cls) -> "Release":
        """The pinned release, unless another was accepted."""
        return cls(PINS | (_read_sums(_record("unpinned.sha256")) if is_unpinned() else {}))

    @classmethod
    def unpinned(cls) -> "Release":
        """Whatever `SHA256SUMS` lists at the named revision, or on the main branch."""
        commit = _commit_of(cls.pinned().named or "main")
        listed = _listed_at(commit)
        if unlisted := [name for name in PINS if name not in listed]:
            raise NotFetched(f"SHA256SUMS on {hub_host()} doesn't list {unlisted[0]}; add it there")
        wanted = (*PINS, COMMIT_TABLES, EAGER_TABLES)
        return cls({name: listed[name] for name in wanted if name in listed}, commit)

    def cached(self, name: str) -> HubFile:
        """Where a file is kept. Opens no connection."""
        return HubFile(REPO, name, sha256=self.hashes.get(name), folder=_FOLDER)

    def file(self, name: str) -> HubFile:
        """The cached file if it is intact, or else the one to download."""
        return self.cached(name) if self.cached(name).is_intact() else self._on_hub(name)

    def get(self, name: str) -> Path:
        """A file, downloaded on first use."""
        if self.cached(name).is_cached():
            return self.cached(name).get()
        path = self._on_hub(name).fetch()
        self._keep_notices()
        return path

    def adopt(self) -> None:
        """Make this the release in use, replacing any cached file that another commit may have left."""
        for name in self.hashes:
            self.file(name).fetch()
        if self.named or self.hashes != Release.in_use().hashes:
            for name in (*MANIFESTS.values(), CLIP_END):
                if self.cached(name).is_cached():
                    self._on_hub(name).fetch(refresh=name not in self._listed)
        if PINS.items() <= self.hashes.items():
            _record("unpinned.sha256").unlink(missing_ok=True)
        else:
            sums = "".join(f"{sha256}  {name}\n" for name, sha256 in self.hashes.items())
            write_atomically(_record("unpinned.sha256"), sums.encode())
        self._keep_notices()

    @cached_property
    def revision(self) -> str:
        """The commit that holds this encoder and these heads."""
        if found := next(filter(self._is_at, self._candidates()), None):
            with writing_to_cache():
                write_atomically(_record("revision"), found.encode())
            return found
        where = f"revision {self.named}" if self.named else "any commit"
        raise NotFetched(
            f"{hub_host()} doesn't have the expected encoder and heads (by SHA-256) in {where} of {REPO}; "
            "change HF_ENDPOINT or REPLAY_REVISION, or take its own with `replay fetch --unpinned`"
        )

    def _candidates(self) -> Iterator[str]:
        if self.named:
            yield _commit_of(self.named)
            return
        if _record("revision").is_file():
            yield _record("revision").read_text("utf-8", "replace")
        with suppress(NotOnHub):
            yield _commit_of("main")
        with suppress(NotOnHub):
            commits = ask_hub(f"the history of {REPO}", lambda api: api.list_repo_commits(REPO))
            yield from (commit.commit_id for commit in commits)

    def _is_at(self, revision: str) -> bool:
        files = (HubFile(REPO, name, revision=revision) for name in (HEADS, ENCODER))
        with suppress(NotOnHub):
            return all(file.hash_on_hub() == self.hashes[file.name] for file in files)
        return False

    def _keep_notices(self) -> None:
        """Put the credits and licences in the cache. A mirror that lacks the full texts is still usable."""
        _write_credits()
        with suppress(NotFetched):
            for file in map(self.cached, NOTICES):
                if not file.is_intact():
                    with suppress(NotOnHub):
                        replace(file, revision=self.revision).fetch()

    def _on_hub(self, name: str) -> HubFile:
        sha256 = self.hashes.get(name) or self._listed.get(name)
        return replace(self.cached(name), revision=self.revision, sha256=sha256)

    @cached_property
    def _listed(self) -> dict[str, str]:
        return _listed_at(self.revision)


def model_paths() -> tuple[str, str]:
    """The published encoder and heads, downloaded on first use."""
    release = Release.in_use()
    try:
        return str(release.get(ENCODER)), str(release.get(HEADS))
    except NotFetched as error:
        raise NotFetched(f"{error}. The bundled model needs no download") from error


def stock_fp32_path() -> Path:
    """Smart Turn v3.2 before quantisation, downloaded on first use."""
    try:
        if not STOCK_FP32.is_cached():
            STOCK_FP32.fetch()
            _write_credits()
        return STOCK_FP32.get()
    except NotFetched as error:
        raise NotFetched(f"{error}. Pipecat's int8 model, `stock`, needs no download") from error


def clip_end_path() -> Path:
    """The authors' single-file model, downloaded on first use."""
    return Release.in_use().get(CLIP_END)


def is_unpinned() -> bool:
    return _record("unpinned.sha256").exists()


def unpinned_tables(pinned: dict[str, Thresholds]) -> dict[str, dict[str, Thresholds]]:
    """The `commit` and `eager` tables that came with unpinned files.

    There are none if the commit tables are still the `pinned` ones, which were fitted on other scores.
    """
    try:
        commit = {
            f"far{_percent(row['far_budget'])}": _thresholds(row["theta"])
            for row in _table(COMMIT_TABLES)
            if row["model"] == "heads"
        }
        if commit.items() <= pinned.items():
            commit = {}
        eager = {
            f"{row['commit']}_gen{_percent(row['budget'])}": _thresholds(row["theta_e"])
            for row in _table(EAGER_TABLES)
            if commit.get(row["commit"]) == _thresholds(row["theta_c"])
        }
    except AnalyzerError:
        raise
    except (KeyError, TypeError, ValueError):
        return {"commit": {}, "eager": {}}
    return {"commit": commit, "eager": eager}


def _table(name: str) -> list[dict[str, str]]:
    release = Release.in_use()
    lines = release.get(name).read_text("utf-8-sig").splitlines() if name in release.hashes else []
    return list(csv.DictReader(lines))


def _percent(fraction: str) -> int:
    return round(100 * float(fraction))


def _thresholds(cell: str) -> Thresholds:
    thresholds = tuple(map(float, cell.strip("()").split(",")))
    return Rule(commit=thresholds).commit


def _commit_of(revision: str) -> str:
    """The commit that a revision stands for, or the revision itself where a mirror serves only by name."""
    heads = HubFile(REPO, HEADS, revision=revision)
    commit = heads.describe().commit_hash or revision
    with suppress(NotOnHub):
        replace(heads, revision=commit).describe()
        return commit
    return revision


def _listed_at(revision: str) -> dict[str, str]:
    with suppress(NotOnHub):
        return _read_sums(HubFile(REPO, "SHA256SUMS", revision=revision, folder=_FOLDER).fetch(refresh=True))
    return {}


def _read_sums(path: Path) -> dict[str, str]:
    lines = re.findall(r"^([0-9a-f]{64}) [ *](?:\./)?(.+)$", path.read_text("utf-8-sig", "replace"), re.M)
    return {name: sha256 for sha256, name in lines}


def _write_credits() -> None:
    write_atomically(cache_dir() / "CREDITS.md", _CREDITS.encode())


def _record(name: str) -> Path:
    return cache_dir() / "hub" / name
