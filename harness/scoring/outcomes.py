"""What happened to the caller in one silence, from its events alone.

Times are seconds from the labelled end of speech. A decision up to 50 ms before it still counts as made in
this silence, since labels are not exact; earlier ones are premature.
"""

import math
from dataclasses import dataclass
from typing import Literal

from harness.base.events import Block, Commit, Event, Labels
from harness.scoring.replies import heard_at, is_observed, replies_of, reply_latency, voice_latency
from scenarios.silence import Label

EndedBy = Literal["model", "backstop", "never_opened", "closed_early", "never_ended"]

EARLIEST_S = -0.05
# The VAD needs about 0.2 s of speech, so a turn that opens this soon after a pause began before it.
OPENING_LAG_S = 0.1
_EFFECTIVE_LAG_S = 0.2
# A VAD can miss a word or two, so this near the label the user may be speaking though it hears nothing.
_MOST_MISSED_S = 1.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """One silence's labels and decisions. What did not happen, or does not apply to its label, is None.

    Attributes:
        commit_s: The first turn stop in or after this silence.
        eager_s: The first speculation in or after this silence.
        cancel_s: The first withdrawal after that.
        response_s: When the reply to that stop is heard, or would be if nothing interrupted it. In the
            agent pipeline, when the first reply after that stop was heard.
        ended_by: What made that stop; or why there was no turn to stop, or no stop.
        vad_offset_s: Where the VAD put the end of speech: its nearest stop, less its `stop_secs`.
        timed_out: Pipecat's stop timeout ended the turn, as no strategy had.
        cut_short: The turn was closed while the user was still speaking, and no other opened.
        wait_s: When the user heard a reply to a turn end.
        heard_again_s: When the pipeline heard the user go on after a pause.
        split: The turn was ended before that, or cut short. None if no turn was open, as are the next two.
        talk_over: A reply to that part of the turn was heard.
        generation: The LLM was called for it.
        talk_over_s: How long that reply was heard before it was interrupted.
        published_commit_s: `commit_s` or, as the authors count it, the run's cost of a miss.
        published_response_s: `response_s`, or that cost plus the LLM's and the voice's latency.
        premature: Turn stops before this silence, in the audio that leads up to it.
        stale: Decisions made on an earlier window than their own.
        late_ms: On the real clock, the 99th percentile of frame lateness.
        server_failures: Requests that a remote analyzer's server did not answer in time, or at all.
        llm_calls: Calls started in this silence, until the pipeline heard the user go on.
        llm_calls_used: Those of them whose reply was heard.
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
    timed_out: bool
    cut_short: bool
    wait_s: float | None
    heard_again_s: float | None
    split: bool | None
    talk_over: bool | None
    generation: bool | None
    talk_over_s: float | None
    published_commit_s: float
    published_response_s: float
    premature: int
    stale: int
    late_ms: float | None
    server_failures: int
    llm_calls: int
    llm_calls_used: int

    @property
    def is_turn_end(self) -> bool:
        return self.label == "complete"

    @property
    def no_turn_open(self) -> bool:
        """The pipeline did not hear the speech before this silence, so there was nothing to decide."""
        return self.ended_by in ("never_opened", "closed_early") and not self.cut_short

    @property
    def unanswered(self) -> bool | None:
        return self.wait_s is None if self.is_turn_end else None

    @property
    def published_split(self) -> bool | None:
        """This and the next two are the authors' definitions, which stop at the end of the labelled pause."""
        return self._within_pause(self.commit_s)

    @property
    def published_talk_over(self) -> bool | None:
        return self._within_pause(self.response_s)

    @property
    def published_generation(self) -> bool | None:
        return self._within_pause(self.commit_s) or self._within_pause(self.eager_s)

    @property
    def effective_split(self) -> bool | None:
        """The authors' split, with an assumed lag for the VAD."""
        return self._within_pause(self.commit_s, _EFFECTIVE_LAG_S)

    def _within_pause(self, at: float | None, grace_s: float = 0.0) -> bool | None:
        if self.is_turn_end or self.gap_s is None:
            return None
        return at is not None and at < self.gap_s + grace_s


def score_silence(block: Block, llm_latency: float, miss_s: float) -> Outcome:
    """`miss_s` is what the authors' figures charge for a turn end with no stop."""
    labels, events = block
    is_end = labels["label"] == "complete"
    pause_s = math.inf if is_end or labels["gap_s"] is None else labels["gap_s"]
    commit = next((each for each in events if each["event"] == "commit" and each["at"] >= EARLIEST_S), None)
    before = events[: events.index(commit)] if commit else events
    eager_s = _first(events, "eager", EARLIEST_S)
    ended_by = _ended_by(pause_s, commit, before)
    closed_s = _named(before, "commit")[-1]["at"] if ended_by == "closed_early" else -math.inf
    edges = [
        each["event"]
        for each in _named(events, "vad_start", "turn_start", "vad_stop")
        if each["at"] <= closed_s
    ]
    cut_short = closed_s > last_words_s(labels) or (bool(edges) and edges[-1] != "vad_stop")
    judged = not is_end and (cut_short or ended_by not in ("never_opened", "closed_early"))

    # The stop that cut this turn off or finished it, and what was started before the user was heard again.
    until_s = _heard_again_s(events, pause_s)
    stop_s = commit["at"] if commit and _precedes_hearing(events, commit["at"], until_s) else None
    if cut_short and not (is_end and commit):
        stop_s = closed_s
    replies, reply_s = replies_of(block, llm_latency), reply_latency(block, llm_latency)
    started = [reply for reply in replies if reply.started_s < until_s or reply.started_s == stop_s]
    own = [reply for reply in started if reply.started_s >= EARLIEST_S]
    since_s = math.inf if stop_s is None else max(stop_s, EARLIEST_S) if is_end else stop_s
    heard = next((each for each in started if each.heard_s is not None and each.heard_s >= since_s), None)

    response_s = _response_s(block, commit, before, reply_s) if commit else None
    speculated = eager_s is not None and eager_s < until_s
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
        ended_by=ended_by,
        vad_offset_s=min(vad_offsets, key=abs, default=None),
        timed_out=_first(events, "stop_timeout", EARLIEST_S) is not None,
        cut_short=cut_short,
        wait_s=heard.heard_s if heard and is_end else None,
        heard_again_s=until_s if until_s < math.inf else None,
        split=stop_s is not None if judged else None,
        talk_over=heard is not None if judged else None,
        generation=(stop_s is not None or speculated or bool(own)) if judged else None,
        talk_over_s=heard.lasted_s if heard and judged else None,
        published_commit_s=commit["at"] if commit else miss_s,
        published_response_s=miss_s + reply_s if response_s is None else response_s,
        premature=len(_named(before, "commit")),
        stale=sum(each.get("stale", False) for each in events if each["event"] == "score"),
        late_ms=next((each.get("late_ms_p99") for each in events if each["event"] == "end"), None),
        server_failures=len(_named(events, "server_failure")),
        llm_calls=len(own),
        llm_calls_used=sum(reply.heard_s is not None for reply in own),
    )


def last_words_s(labels: Labels) -> float:
    """A stop that the VAD heard as silence, and that came before this, belongs to an earlier silence."""
    return -min(_MOST_MISSED_S, labels["turn_s"] or math.inf)


def _heard_again_s(events: list[Event], pause_s: float) -> float:
    """The pause's end, if the VAD was hearing speech then; otherwise when the pipeline next did, or never."""
    quiet = True
    for event in events:
        if event["event"] == "vad_stop":
            if not quiet and event["at"] - event["stop_secs"] >= pause_s:
                break
            quiet = True
        elif event["event"] in ("vad_start", "turn_start"):
            if event["at"] >= pause_s and quiet:
                return event["at"]
            quiet = False
    return math.inf if quiet else pause_s


def _precedes_hearing(events: list[Event], commit_s: float, heard_again_s: float) -> bool:
    """A stop that was on its way as the VAD heard speech counts too: that speech then opens a new turn."""
    if commit_s < heard_again_s:
        return True
    reopened_s, stopped_s = _first(events, "turn_start", commit_s), _first(events, "vad_stop", heard_again_s)
    return reopened_s is not None and (stopped_s is None or reopened_s < stopped_s)


def _response_s(block: Block, commit: Commit, before: list[Event], reply_s: float) -> float | None:
    if is_observed(block):
        return _first(block.events, "reply_heard", commit["at"])
    speculations = _named(before, "eager") if commit["confirmed"] else []
    return heard_at([commit, *speculations][-1]["at"], commit["at"] + voice_latency(block), reply_s)


def _ended_by(pause_s: float, commit: Commit | None, before: list[Event]) -> EndedBy:
    resumed_at = pause_s + OPENING_LAG_S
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
