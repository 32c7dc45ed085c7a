"""What chance decides in one call."""

from dataclasses import dataclass

import numpy as np

from harness.pipeline.clip import Clip
from harness.plan.grid import AgentSettings, Configuration


@dataclass(frozen=True)
class Draws:
    """Each service's latency in seconds, and whether the transcript changes after a speculation."""

    llm_s: float
    stt_s: float
    voice_s: float
    transcript_changes: bool


def draw(configuration: Configuration, clip: Clip) -> Draws:
    """Once a call, seeded by its silence, so that every analyzer meets the same values."""
    llm, stt, voice, change = np.random.default_rng(list(clip.silence_id.encode())).random(4).tolist()
    agent = configuration.agent or AgentSettings()
    return Draws(
        llm_s=configuration.llm.at(llm),
        stt_s=agent.stt_latency.at(stt),
        voice_s=agent.voice_latency.at(voice),
        transcript_changes=change < agent.transcript_change,
    )
