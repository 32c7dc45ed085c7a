"""What happened in one silence, from its events alone.

Times are seconds from the labelled end of speech. A decision up to 50 ms before it still counts as made in
this silence, since labels are not exact; earlier ones are premature.
"""

import math
from dataclasses import dataclass
from typing import Literal

from harness.base.events import Block, Commit, Event
from harness.scoring.replies import Reply, heard_at, is_observed, replies_of, reply_latency
from scenarios.silence import Label

EndedBy = Literal["model", "backstop", "never_opened", "closed_early", "never_ended"]

EARLIEST_S = -0.05
# The VAD needs about 0.2 s of speech, so a turn that opens this soon after a pause began before it.
_OPENING_LAG_S = 0.1
# How long after a pause the VAD takes to hear the resumed speech and interrupt the reply.
_INTERRUPTION_S = 0.2


@dataclass(frozen=True, slots=True)
class Outcome:
    """One silence's labels and decisions. What did not happen is None.

    Attributes:
        commit_s: The first turn stop in or after this silence.
        eager_s: The first speculation in or after this silence.
        cancel_s: The first withdrawal after that.
        response_s: When the reply to that stop is heard, or would be if nothing interrupted it. In the
            agent pipeline, when the first reply after that stop was heard.
        ended_by: What made that stop; or why there was no turn to stop, or no stop.
        vad_offset_s: Where the VAD put the end of speech: its nearest stop, less its `stop_secs`.
        latency_s: `commit_s`, or the run's cost of a miss.
        wait_s: `response_s`, or that cost plus the LLM's and the voice's latency.
        premature: Turn stops before this silence, in the audio that leads up to it.
        stale: Decisions made on an earlier window than their own.
        late_ms: On the real clock, the 99th percentile of frame lateness.
        server_failures: Requests that a remote analyzer's server did not answer in time, or at all.
        llm_calls: Calls started in this silence, up to the end of a pause.
        llm_calls_used: Those of them whose reply was heard.
        talk_over_s: How long a reply that began during a pause was heard before it was interrupted.
    """

    id: str
    index: int
    label: Label
    t: float
    gap_s: float | None
    turn_s: float | None
    group: str
    text: str
    tags: tuple[str, ...]
    commit_s: float | None
    eager_s: float | None
    cancel_s: float | None
    response_s: float | None
    ended_by: EndedBy
    vad_offset_s: float | None
    latency_s: float
    wait_s: float
    premature: int
    stale: int
    late_ms: float | None
    server_failures: int = 0
    llm_calls: int = 0
    llm_calls_used: int = 0
    talk_over_s: float | None = None

    @property
    def is_turn_end(self) -> bool:
        return self.label == "complete"

    @property
    def split(self) -> bool | None:
        """The turn was ended during a pause. None for a turn end, as are the next three."""
        return self._within_pause(self.commit_s)

    @property
    def effective_split(self) -> bool | None:
        """The turn was ended before the VAD could hear the user resume."""
        return self._within_pause(self.commit_s, _INTERRUPTION_S)

    @property
    def talk_over(self) -> bool | None:
        """The reply began during a pause."""
        return self._within_pause(self.response_s)

    @property
    def generation(self) -> bool | None:
        """The LLM was called during a pause."""
        return self._within_pause(self.commit_s) or self._within_pause(self.eager_s)

    def _within_pause(self, at: float | None, grace_s: float = 0.0) -> bool | None:
        if self.is_turn_end or self.gap_s is None:
            return None
        return at is not None and at < self.gap_s + grace_s


def score_silence(block: Block, llm_latency: float, miss_s: float) -> Outcome:
    """A turn end with no stop costs `miss_s`."""
    labels, events = block
    commit = next((each for each in events if each["event"] == "commit" and each["at"] >= EARLIEST_S), None)
    before = events[: events.index(commit)] if commit else events
    eager_s = _first(events, "eager", EARLIEST_S)
    replies, reply_s = replies_of(block, llm_latency), reply_latency(block, llm_latency)
    response_s = _response_s(block, commit, before, reply_s) if commit else None
    pause_s = None if labels["label"] == "complete" else labels["gap_s"]
    own = [reply for reply in replies if EARLIEST_S <= reply.started_s < (pause_s or math.inf)]
    vad_offsets = (round(each["at"] - each["stop_secs"], 4) for each in events if each["event"] == "vad_stop")
    return Outcome(
        id=labels["id"],
        index=labels["index"],
        label=labels["label"],
        t=labels["t"],
        gap_s=labels["gap_s"],
        turn_s=labels["turn_s"],
        group=labels["group"],
        text=labels["text"],
        tags=tuple(labels["tags"]),
        commit_s=commit["at"] if commit else None,
        eager_s=eager_s,
        cancel_s=None if eager_s is None else _first(events, "cancel", eager_s),
        response_s=response_s,
        ended_by=_ended_by(pause_s, commit, before),
        vad_offset_s=min(vad_offsets, key=abs, default=None),
        latency_s=commit["at"] if commit else miss_s,
        wait_s=miss_s + reply_s if response_s is None else response_s,
        premature=len(_named(before, "commit")),
        stale=sum(each.get("stale", False) for each in events if each["event"] == "score"),
        late_ms=next((each.get("late_ms_p99") for each in events if each["event"] == "end"), None),
        server_failures=len(_named(events, "server_failure")),
        llm_calls=len(own),
        llm_calls_used=sum(reply.heard_s is not None for reply in own),
        talk_over_s=_talk_over_s(replies, response_s, pause_s),
    )


def _response_s(block: Block, commit: Commit, before: list[Event], reply_s: float) -> float | None:
    if is_observed(block):
        return _first(block.events, "reply_heard", commit["at"])
    speculations = _named(before, "eager") if commit["confirmed"] else []
    return heard_at([commit, *speculations][-1]["at"], commit["at"], reply_s)


def _talk_over_s(replies: list[Reply], response_s: float | None, pause_s: float | None) -> float | None:
    if response_s is None or pause_s is None or response_s >= pause_s:
        return None
    stopped = next((reply.interrupted_s for reply in replies if reply.heard_s == response_s), None)
    return None if stopped is None else round(stopped - response_s, 4)


def _ended_by(pause_s: float | None, commit: Commit | None, before: list[Event]) -> EndedBy:
    resumed_at = math.inf if pause_s is None else pause_s + _OPENING_LAG_S
    edges = [event["event"] for event in _named(before, "turn_start", "commit") if event["at"] < resumed_at]
    if not edges:
        return "never_opened"
    if edges[-1] == "commit":
        return "closed_early"
    if commit is None:
        return "never_ended"
    # The score that stands is the last since the user last spoke; a transcript may have delayed its stop.
    scores = _named(before, "score", "vad_start")
    return "model" if scores and scores[-1].get("positive") else "backstop"


def _named(events: list[Event], *names: str) -> list[Event]:
    return [event for event in events if event["event"] in names]


def _first(events: list[Event], name: str, since: float) -> float | None:
    return next((event["at"] for event in events if event["event"] == name and event["at"] >= since), None)
