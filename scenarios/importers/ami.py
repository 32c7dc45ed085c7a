"""AMI meetings as conversations in which every participant is a user."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from scenarios.importers.nxt import Participant
from scenarios.labelling.crosstalk import gate_by_transcript
from scenarios.labelling.regions import speech_regions
from scenarios.labelling.silero import SileroCopy, listen
from scenarios.labelling.speech import Conversation, Span, Speaker, User, joined

Split = Literal["train", "dev", "test"]
_TEST = ("ES2004", "IS1009", "TS3003", "EN2002")
_DEV = ("ES2011", "IS1008", "TS3004", "IB4001", "IB4002", "IB4003", "IB4004", "IB4010", "IB4011")


def split_of(meeting: str) -> Split:
    return "test" if meeting.startswith(_TEST) else "dev" if meeting.startswith(_DEV) else "train"


def hear_meeting(
    meeting: str, participants: Sequence[Participant], headsets: Sequence[Path], silero: SileroCopy
) -> Conversation:
    """Speech comes from each headset's recording, or from word times where that is missing."""
    present = [headset for headset in headsets if headset.is_file()]
    heard = listen([(headset, 0) for headset in present], silero).probability if present else ()
    probabilities = dict(zip(present, heard, strict=True))
    users = []
    for participant, headset in zip(participants, headsets, strict=True):
        tags: tuple[str, ...] = (split_of(meeting),)
        if headset in probabilities:
            # The published labels have times in tenths of a second.
            regions = speech_regions(probabilities[headset], decimals=1)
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
