"""AMI meetings as conversations in which every participant is a user."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from scenarios.errors import ScenarioError
from scenarios.labelling.silero import SileroCopy, Track, listen, speech_regions
from scenarios.labelling.speech import Conversation, Span, Speaker, Timeline, User, joined, text_of

MEETINGS_FILE = "corpusResources/meetings.xml"
_SLACK_S = 0.3
_NITE = "{http://nite.sourceforge.net/}"
_TEST = ("ES2004", "IS1009", "TS3003", "EN2002")
_DEV = ("ES2011", "IS1008", "TS3004", "IB4001", "IB4002", "IB4003", "IB4004", "IB4010", "IB4011")

Split = Literal["train", "dev", "test"]


@dataclass(frozen=True)
class Participant:
    """One speaker's transcript. `skipped` counts segments that hold words and made no utterance."""

    agent: str
    headset: int
    words: list[Span]
    utterances: list[Span]
    skipped: int


class Annotations:
    """Reads a meeting at a time."""

    def __init__(self, root: Traversable) -> None:
        self._root = root
        with self._parsed(MEETINGS_FILE) as meetings:
            self.headsets = {
                meeting.attrib["observation"]: dict(
                    sorted((s.attrib["nxt_agent"], int(s.attrib["channel"])) for s in meeting.iter("speaker"))
                )
                for meeting in meetings.iter("meeting")
            }

    def has(self, meeting: str) -> bool:
        """Whether every speaker is transcribed: without one, the others' labels would be wrong."""
        return all(
            self._root.joinpath(_layer(kind, meeting, agent)).is_file()
            for agent in self.headsets[meeting]
            for kind in ("words", "segments")
        )

    def read(self, meeting: str) -> list[Participant]:
        return [self._participant(meeting, *speaker) for speaker in self.headsets[meeting].items()]

    def _participant(self, meeting: str, agent: str, headset: int) -> Participant:
        with self._parsed(_layer("words", meeting, agent)) as elements:
            positions = {element.attrib[f"{_NITE}id"]: i for i, element in enumerate(elements)}
            timed = [_timed_word(element) for element in elements]
        utterances, skipped = [], 0
        with self._parsed(_layer("segments", meeting, agent)) as segments:
            for child in segments.iter(f"{_NITE}child"):
                ids = re.findall(r"id\(([^()]+)\)", child.attrib["href"])
                known = ids and ids[0] in positions and ids[-1] in positions
                members = timed[positions[ids[0]] : positions[ids[-1]] + 1] if known else []
                words = _spoken(members)
                # As in the published labels, a segment that starts or ends with a laugh, say, is passed over.
                if words and members[0] and members[-1]:
                    utterances.append(Span(words[0].start, max(word.end for word in words), text_of(words)))
                elif words or not known:
                    skipped += 1
        return Participant(agent, headset, _spoken(timed), sorted(utterances), skipped)

    @contextmanager
    def _parsed(self, name: str) -> Iterator[ElementTree.Element]:
        try:
            with self._root.joinpath(name).open("rb") as file:
                yield ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
            raise ScenarioError(
                f"can't read {name} of the AMI annotations ({error!r}): download them again"
            ) from error


@contextmanager
def open_annotations(source: Path) -> Iterator[Annotations]:
    with ExitStack() as stack:
        try:
            top: Traversable = (
                source if source.is_dir() else zipfile.Path(stack.enter_context(zipfile.ZipFile(source)))
            )
        except zipfile.BadZipFile as error:
            raise ScenarioError(f"{source} is not a whole zip file: download it again") from error
        if (root := find_root(top)) is None:
            raise ScenarioError(f"{source} has no {MEETINGS_FILE}: give ami_public_manual_1.6.2.zip")
        yield Annotations(root)


def find_root(top: Traversable) -> Traversable | None:
    """Unpacking or zipping again often adds a folder."""
    folders = (top, *(entry for entry in top.iterdir() if entry.is_dir()))
    return next((folder for folder in folders if folder.joinpath(MEETINGS_FILE).is_file()), None)


def _layer(kind: str, meeting: str, agent: str) -> str:
    return f"{kind}/{meeting}.{agent}.{kind}.xml"


def _timed_word(element: ElementTree.Element) -> Span | None:
    start, end = element.get("starttime"), element.get("endtime")
    if element.tag != "w" or not start or not end:
        return None
    return Span(float(start), float(end), "" if element.get("punc") else element.text or "")


def _spoken(words: list[Span | None]) -> list[Span]:
    return sorted(word for word in words if word and word.text and word.end > word.start)


def split_of(meeting: str) -> Split:
    return "test" if meeting.startswith(_TEST) else "dev" if meeting.startswith(_DEV) else "train"


def gate_by_transcript(regions: Iterable[Span], utterances: Iterable[Span]) -> list[Span]:
    """The regions that touch something the speaker is known to have said."""
    own = Timeline(utterances)
    return [region for region in regions if own.overlaps(region.start - _SLACK_S, region.end + _SLACK_S)]


def hear_meeting(
    meeting: str, participants: Sequence[Participant], headsets: Sequence[Path], silero: SileroCopy
) -> Conversation:
    """Speech comes from each headset's recording, or from word times where that is missing."""
    present = [headset for headset in headsets if headset.is_file()]
    heard = listen([Track(headset, 0) for headset in present], silero).probability if present else ()
    probabilities = dict(zip(present, heard, strict=True))
    users = []
    for participant, headset in zip(participants, headsets, strict=True):
        tags: tuple[str, ...] = (split_of(meeting),)
        if headset in probabilities:
            # The published labels are padded, and have times in tenths of a second.
            regions = speech_regions(probabilities[headset], pad_s=0.03, decimals=1)
        else:
            regions = [Span(word.start, word.end) for word in participant.words]
            tags += ("word-times",)
        speaker = Speaker(
            name=participant.agent,
            regions=joined(gate_by_transcript(regions, participant.utterances), 0),
            utterances=participant.utterances,
            words=participant.words,
        )
        users.append(User(speaker, headset, 0, tags))
    return Conversation(meeting, [user.speaker for user in users], users)
