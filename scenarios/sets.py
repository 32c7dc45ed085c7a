"""Named sets of silences."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import msgspec

from scenarios.errors import ScenarioError
from scenarios.manifest import read_manifest
from scenarios.silence import Silence
from scenarios.words import with_words

_BUNDLED_DIR = Path(__file__).parent / "bundled"
BUNDLED_SETS = {"bundled": _BUNDLED_DIR / "test.csv", "bundled-dev": _BUNDLED_DIR / "dev.csv"}


@dataclass(frozen=True)
class ScenarioSet:
    """The silences of a run, under the name that tables and reports show.

    `as_recorded` sets are a user's own, which are heard at their own level and rate unless asked otherwise.
    """

    name: str
    silences: tuple[Silence, ...]
    synthetic: bool = False
    as_recorded: bool = False

    @property
    def word_sources(self) -> dict[str, int]:
        return dict(Counter(silence.words_from or "placeholders" for silence in self.silences))

    def narrowed(self, tags: Sequence[str], limit: int | None) -> "ScenarioSet":
        """What `--tag` and `--limit` leave, if they are given."""
        found = self.tagged(tags) if tags else self
        return found.limited(limit) if limit else found

    def limited(self, n: int) -> "ScenarioSet":
        """`n` silences at even steps through the set: half of each label, as far as both last."""
        if n < 1:
            raise ScenarioError(f"a limit of {n} leaves nothing to replay: give 1 or more")
        if n >= len(self.silences):
            return self
        ends = [i for i, silence in enumerate(self.silences) if silence.is_turn_end]
        pauses = [i for i, silence in enumerate(self.silences) if not silence.is_turn_end]
        n_ends = turn_ends_among(n, len(ends), len(pauses))
        kept = sorted(_spread(ends, n_ends) + _spread(pauses, n - n_ends))
        return replace(self, silences=tuple(self.silences[i] for i in kept))

    def tagged(self, tags: Sequence[str]) -> "ScenarioSet":
        """The silences that have any of these tags, whatever their case."""
        known = {tag.lower() for silence in self.silences for tag in silence.all_tags}
        wanted = {tag.lower() for tag in tags}
        if missing := sorted(wanted - known):
            advice = f"choose from {', '.join(sorted(known)[:30])}" if known else "add a tags or text column"
            raise ScenarioError(f"no silence of {self.name} has the tag {missing[0]!r}; {advice}")
        kept = (each for each in self.silences if wanted.intersection(map(str.lower, each.all_tags)))
        return replace(self, silences=tuple(kept))

    def words_fingerprint(self) -> str:
        """SHA-256 of the words. `fingerprint` leaves them out, so that adding words makes no other set."""
        digest = hashlib.sha256()
        for silence in self.silences:
            digest.update(msgspec.json.encode([silence.words, silence.words_from, silence.word_tags]))
        return digest.hexdigest()

    def fingerprint(self, hash_of: Callable[[Path], str]) -> str:
        """SHA-256 of the labels and the recordings' contents. It doesn't depend on where the files are."""
        recordings = {path: hash_of(path) for path in {silence.audio for silence in self.silences}}
        labels = [field.name for field in fields(Silence) if field.compare and field.name != "audio"]
        digest = hashlib.sha256()
        for silence in self.silences:
            row = [recordings[silence.audio], *(getattr(silence, name) for name in labels)]
            digest.update(json.dumps(row).encode())
        return digest.hexdigest()


def load_manifest_set(path: Path) -> ScenarioSet:
    """A manifest's silences, named after its folder and file."""
    silences = with_words(read_manifest(path))
    folder = Path(os.path.normpath(path.absolute())).parent.name
    synthetic = all("synthetic" in map(str.lower, silence.tags) for silence in silences)
    return ScenarioSet(Path(folder, path.name).as_posix(), silences, synthetic, as_recorded=True)


def load_bundled_set(name: str) -> ScenarioSet:
    """One of the sets of synthetic speech that ship with the package."""
    if name not in BUNDLED_SETS:
        raise ScenarioError(f"no bundled set is called {name!r}: use {' or '.join(BUNDLED_SETS)}")
    return ScenarioSet(name, with_words(read_manifest(BUNDLED_SETS[name])), synthetic=True)


def turn_ends_among(n: int, ends: int, pauses: int) -> int:
    """How many of a sample of `n` are turn ends: half, as far as both labels last."""
    return min(ends, n - min(pauses, n // 2))


def _spread(items: list[int], n: int) -> list[int]:
    """The middle item of each of `n` equal stretches."""
    return [items[(2 * i + 1) * len(items) // (2 * n)] for i in range(n)]
