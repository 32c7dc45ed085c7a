"""One manifest under review: which silences come first, and each verdict saved as it is given."""

import heapq
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypedDict

from filelock import FileLock, Timeout

from harness.base.outputs import writing_to
from harness.errors import BadInput
from harness.reviewing.editor import ManifestEditor
from scenarios import corrections as stored
from scenarios.audio import SAMPLE_RATE, probe, read_audio, to_samples
from scenarios.corrections import Candidate, Correction, Corrections, ImportNotes, Row, Track, Verdict
from scenarios.files import relative_to, remove_drafts
from scenarios.manifest import MAX_PAUSE_S, read_manifest
from scenarios.silence import Silence
from scenarios.table import read_table

# Why a silence is where it is in the queue, first to last.
Kind = Literal["cut-off", "left-out", "labelled", "reviewed"]
_KINDS: tuple[Kind, ...] = ("cut-off", "left-out", "labelled", "reviewed")


@dataclass(frozen=True)
class Item:
    """A silence as it stands, or as it last stood if it has no row.

    Attributes:
        left_out: Why import gave it no row, if so.
        verdict: The review's, unless the manifest has been changed since to say otherwise.
    """

    silence: Silence
    left_out: str = ""
    verdict: Verdict | None = None

    @property
    def kind(self) -> Kind:
        if self.verdict:
            return "reviewed"
        return (
            "left-out" if self.left_out else "cut-off" if stored.CUT_OFF in self.silence.tags else "labelled"
        )


class Queue(TypedDict):
    ids: list[str]
    counts: dict[Kind, int]


class Review:
    """`scores` takes the model's chance that each turn is over, by id, whenever it becomes known."""

    def __init__(self, manifest: Path) -> None:
        self.manifest = manifest
        self.scores: dict[str, float] = {}
        self.length_of, self._probe = cache(stored.length_of), cache(probe)
        self._load()

    def item(self, name: str) -> Item:
        if name not in self.items:
            raise BadInput(f"{self.manifest.name} has no silence {name!r} any more; reload the page")
        return self.items[name]

    def queue(self, kind: Kind | None, length: int) -> Queue:
        """The first silences of one kind, or of all that are unreviewed: the most doubtful first."""
        self._follow_outside_changes()

        def place(item: Item) -> tuple[int, float]:
            # One that has no score yet goes between those that the model is for and against.
            against = abs(self.scores.get(item.silence.id, 0.5) - item.silence.is_turn_end)
            return _KINDS.index(item.kind), -against

        wanted = (item for item in self.items.values() if item.kind == kind or not (kind or item.verdict))
        counts = Counter(item.kind for item in self.items.values())
        return {
            "ids": [item.silence.id for item in heapq.nsmallest(length, wanted, key=place)],
            "counts": {kind: counts[kind] for kind in _KINDS},
        }

    def decide(self, name: str, verdict: Verdict) -> Item:
        self._follow_outside_changes()
        item = self.item(name)
        if verdict == "drop" and [silence.id for silence in self._editor.silences()[:2]] == [name]:
            raise BadInput("a manifest needs one row at least; to drop them all, delete the file")
        recording_s = self.length_of(item.silence.audio)
        if verdict != "drop" and item.left_out and item.silence.t > (recording_s or 0):
            raise BadInput("this silence is not in its recording, so it can't be kept")
        earlier = self._last_correction(name) if item.verdict else None
        before = earlier.before if earlier else Candidate(Row.of(item.silence, self.manifest), item.left_out)
        correction = Correction(
            before,
            verdict,
            gap_s=_gap_of(item.silence) if verdict == "incomplete" else None,
            recording_s=recording_s,
            cells=earlier.cells if earlier else self._editor.cells(name),
        )
        # Verdicts that the manifest has since been changed against are not brought back by an undo.
        kept = [each for each in self._made if earlier or each.before.row.id != name]
        return self._save([*kept, correction], correction)

    def undo(self) -> Item:
        """Take back the last verdict, of this sitting or an earlier one."""
        self._follow_outside_changes()
        for correction in reversed(self._made):
            item = self.items.get(correction.before.row.id)
            if item and item.verdict:
                return self._save([each for each in self._made if each is not correction], correction)
        raise BadInput("there is nothing to undo")

    def other_party(self, silence: Silence) -> list[Track]:
        """Where import said that the other side is heard, or else the recording's other channels."""
        if track := self._notes.other_party.get(relative_to(self.manifest, silence.audio)):
            return [(self.manifest.parent / track[0], track[1])]
        channels = range(self._probe(silence.audio).channels)
        return [(silence.audio, channel) for channel in channels if channel != (silence.channel or 0)]

    def _load(self) -> None:
        seen = self._files_as_they_are()
        self._editor = ManifestEditor(self.manifest)
        self._notes, saved = stored.load(ImportNotes, self.manifest), stored.load(Corrections, self.manifest)
        self._made = [each for each in saved.made if not each.is_waiting]
        self._waiting = [each for each in saved.made if each.is_waiting]
        if saved.latest and saved.latest_on == self._editor.sha256:
            self._write_row(saved.latest)
            seen = self._files_as_they_are()
        self.items = {silence.id: Item(silence) for silence in self._editor.silences()}
        for candidate in self._notes.left_out:
            item = Item(candidate.row.silence(self.manifest), candidate.left_out)
            self.items.setdefault(item.silence.id, item)
        for name, correction in {each.before.row.id: each for each in self._made}.items():
            row = self._editor.get(name)
            if correction.verdict == (row.label if row else "drop"):
                self.items[name] = self._item_after(correction, correction.verdict)
        self._seen = seen

    def _save(self, made: list[Correction], latest: Correction) -> Item:
        # Whatever fails from here on, the next request starts again from what is on disk.
        self._seen, self._made = [], made
        record = Corrections(made=self._waiting + made, latest=latest, latest_on=self._editor.sha256)
        with writing_to(self.manifest):
            stored.save(record, self.manifest)
            verdict = self._write_row(latest)
        item = self.items[latest.before.row.id] = self._item_after(latest, verdict)
        self._seen = self._files_as_they_are()
        return item

    def _write_row(self, of: Correction) -> Verdict | None:
        """Make a silence's row say what its last verdict does, or what it said before any."""
        before, last = of.before.row.silence(self.manifest), self._last_correction(of.before.row.id)
        unreviewed = None if of.before.left_out else before
        if after := last.applied_to(before) if last else unreviewed:
            self._editor.put(after, of.cells)
        else:
            self._editor.remove(before.id)
        self._editor.save()
        return last.verdict if last else None

    def _item_after(self, correction: Correction, verdict: Verdict | None) -> Item:
        row, left_out = correction.before.row, correction.before.left_out
        return Item(self._editor.get(row.id) or row.silence(self.manifest), left_out, verdict)

    def _last_correction(self, name: str) -> Correction | None:
        return next((each for each in reversed(self._made) if each.before.row.id == name), None)

    def _follow_outside_changes(self) -> None:
        """A spreadsheet or an import may have saved the manifest. Their work is built on, not overwritten."""
        if self._seen != self._files_as_they_are():
            self._load()

    def _files_as_they_are(self) -> list[tuple[int, int]]:
        paths = (self.manifest, *map(stored.folder_of(self.manifest).joinpath, stored.FILE_NAMES.values()))
        return [(path.stat().st_mtime_ns, path.stat().st_size) for path in paths if path.exists()]


@contextmanager
def open_review(manifest: Path) -> Iterator[Review]:
    """Recordings are opened only as they are reached, so that a large manifest opens at once."""
    read_table(manifest)
    lock = stored.folder_of(manifest) / ".lock"
    try:
        lock.parent.mkdir(exist_ok=True)
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise BadInput(f"{manifest} is open in another review; use that page, or stop it") from None
    except OSError as error:
        raise BadInput(f"can't save corrections beside {manifest} ({error.strerror}); copy it") from error
    with held:
        for written in (manifest.resolve(), lock.with_name(stored.FILE_NAMES[Corrections])):
            remove_drafts(written)
        review = Review(manifest)
        if not any(item.silence.audio.is_file() for item in review.items.values()):
            read_manifest(manifest)
        yield review


def _gap_of(silence: Silence) -> float | None:
    """A pause needs to know when the user goes on. Where the labels don't say, the VAD finds out."""
    if stored.can_be_pause(silence):
        return silence.gap_s
    import soundfile

    from scenarios.labelling.silero import Track as Channel
    from scenarios.labelling.silero import listen, speech_regions

    start = to_samples(silence.t)
    samples = read_audio(silence.audio, start, start + to_samples(MAX_PAUSE_S), channel=silence.channel)
    with TemporaryDirectory() as folder:
        soundfile.write(after := Path(folder, "after.wav"), samples, SAMPLE_RATE)
        regions = speech_regions(listen([Channel(after, 0)], "pipecat").probability[0], decimals=2)
    # Speech that is there from the start is the tail of the last word.
    if gap_s := next((region.start for region in regions if region.start >= 0.1), None):
        return gap_s
    raise BadInput(f"this can't be a pause: the user doesn't speak again within {MAX_PAUSE_S} s")
