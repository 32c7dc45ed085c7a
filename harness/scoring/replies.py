"""What became of each LLM call in a log: observed in the agent pipeline, worked out in the default one."""

from dataclasses import dataclass

from harness.events import Event


@dataclass
class Reply:
    """One LLM call. What did not happen is None."""

    started_s: float
    heard_s: float | None = None
    interrupted_s: float | None = None


def observed_replies(events: list[Event]) -> list[Reply]:
    replies: dict[int, Reply] = {}
    for event in events:
        match event:
            case {"event": "llm_call", "call": call, "at": at}:
                replies[call] = Reply(at)
            case {"event": "reply_heard", "call": call, "at": at}:
                replies[call].heard_s = at
            case {"event": "reply_interrupted", "call": call, "at": at}:
                replies[call].interrupted_s = at
    return list(replies.values())


def computed_replies(events: list[Event], llm_latency: float) -> list[Reply]:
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
            committed.heard_s = heard_at(committed.started_s, at, llm_latency)
        elif event["event"] == "turn_start" and committed:
            if committed.heard_s is not None and committed.heard_s <= at:
                committed.interrupted_s = at
            else:
                committed.heard_s = None
            committed = None
    return replies


def heard_at(started_s: float, commit_s: float, llm_latency: float) -> float:
    """A reply waits for both the LLM and the commit."""
    return round(max(commit_s, started_s + llm_latency), 4)
