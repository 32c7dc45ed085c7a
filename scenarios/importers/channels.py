"""Calls with a channel for each party, and no labels."""

from pathlib import Path

from scenarios.labelling.crosstalk import gate_by_level
from scenarios.labelling.silero import SileroCopy, listen, speech_regions
from scenarios.labelling.speech import Conversation, Speaker, User


def hear_call(name: str, audio: Path, channels: int, user_channel: int, silero: SileroCopy) -> Conversation:
    frames = listen([(audio, channel) for channel in range(channels)], silero, twice=True)
    speakers = [
        Speaker.from_spans(str(channel), speech_regions(probability, decimals=3))
        for channel, probability in enumerate(gate_by_level(frames))
    ]
    return Conversation(name, speakers, [User(speakers[user_channel], audio, user_channel)])
