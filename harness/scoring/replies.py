"""What became of each LLM call in a block: observed in the agent pipeline, worked out in the default one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.base.events import AudioStart, Block, Event


@dataclass
class Reply:
    """One LLM call. What did not happen is None."""

    started_s: float
    heard_s: float | None = None
    interrupted_s: float | None = None

    @property
    def lasted_s(self) -> float | None:
        if self.heard_s is None or self.interrupted_s is None:
            return None
        return round(self.interrupted_s - self.heard_s, 4)


def heard_at(started_s: Any, commit_s: Any, llm_latency: float) -> Any:
    """When a reply is heard: it waits for both the LLM and the commit. Takes floats or arrays."""
    if isinstance(commit_s, np.ndarray):
        return np.maximum(commit_s, started_s + llm_latency).round(4)
    return round(max(commit_s, started_s + llm_latency), 4)


def replies_of(block: Block, llm_latency: float) -> list[Reply]:
    if is_observed(block):
        return _observed(block.events)
    return _computed(block.events, reply_latency(block, llm_latency), voice_latency(block))


def is_observed(block: Block) -> bool:
    return "pipeline" in _audio_start(block)


def reply_latency(block: Block, llm_latency: float) -> float:
    """From starting a reply to its first sound. A draw stands unless the run is scored at another latency."""
    drawn = _audio_start(block)
    if "pipeline" in drawn or drawn.get("llm_mean_s") == llm_latency:
        return drawn.get("llm_s", llm_latency) + drawn.get("voice_s", 0)
    return llm_latency


def voice_latency(block: Block) -> float:
    """The part of that which can't begin before the commit."""
    return _audio_start(block).get("voice_s", 0)


def _audio_start(block: Block) -> AudioStart:
    starts = (event for event in block.events if event["event"] == "audio_start")
    return next(starts, AudioStart(event="audio_start", at=0, peaks=[]))


def _observed(events: list[Event]) -> list[Reply]:
    replies: dict[int, Reply] = {}
    for event in events:
        if event["event"] == "llm_call":
            replies[event["call"]] = Reply(event["at"])
        elif event["event"] == "reply_heard" and (reply := replies.get(event.get("call", 0))):
            reply.heard_s = event["at"]
        elif event["event"] == "reply_interrupted" and (reply := replies.get(event.get("call", 0))):
            reply.interrupted_s = event["at"]
    return list(replies.values())


def _computed(events: list[Event], reply_s: float, voice_s: float) -> list[Reply]:
    """From the turn events alone, so that a log can be scored at any latency."""
    replies: list[Reply] = []
    committed = None
    for event in events:
        at = event["at"]
        if event["event"] == "eager":
            replies.append(Reply(at))
        elif event["event"] == "commit":
            if not (event["confirmed"] and replies):
                replies.append(Reply(at))
            committed = replies[-1]
            committed.heard_s = heard_at(committed.started_s, at + voice_s, reply_s)
        elif event["event"] == "turn_start" and committed:
            if committed.heard_s is not None and committed.heard_s <= at:
                committed.interrupted_s = at
            else:
                committed.heard_s = None
            committed = None
    return replies
