"""One silence's events as things to draw and as words, for the terminal and the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from harness.base.events import PEAK_STEP_S, Block, Event, Score
from harness.scoring.outcomes import EARLIEST_S, Outcome

# How much of the speech before a silence is drawn and played.
LEAD_IN_S = 4.0

Span = tuple[float, float]


@dataclass(frozen=True)
class Timeline:
    """What happened from `start` to `end`, in seconds from the labelled end of speech.

    Attributes:
        peaks: The waveform's outline from `start` on.
        vad: Where the VAD reported speech.
        llm: Where a reply was being made or held, until it was heard or dropped.
        events: Everything logged in that time.
        why: Why the silence ended as it did, and what the user made of that.
    """

    outcome: Outcome
    start: float
    end: float
    peaks: list[int]
    vad: list[Span]
    llm: list[Span]
    events: list[Event]
    why: str

    @classmethod
    def of(cls, outcome: Outcome, block: Block) -> Self:
        opening = next(event for event in block.events if event["event"] == "audio_start")
        events = block.events[block.events.index(opening) + 1 :]
        skipped = max(0, round((-LEAD_IN_S - opening["at"]) / PEAK_STEP_S))
        start = round(opening["at"] + skipped * PEAK_STEP_S, 4)
        vad = _spans(events, ("vad_start",), ("vad_stop", "audio_end"))
        llm = _spans(events, ("eager", "commit"), ("reply_heard", "cancel", "turn_start", "end"))
        return cls(
            outcome=outcome,
            start=start,
            end=events[-1]["at"],
            peaks=opening["peaks"][skipped:],
            vad=[(max(start, begin), end) for begin, end in vad if end > start],
            llm=[(max(start, begin), end) for begin, end in llm if end > start],
            events=[event for event in events if event["at"] >= start],
            why=_explain(outcome, events),
        )

    def times(self, name: str) -> list[float]:
        return [event["at"] for event in self.events if event["event"] == name]

    @property
    def scores(self) -> list[Score]:
        return [event for event in self.events if event["event"] == "score"]


def _spans(events: list[Event], openers: tuple[str, ...], closers: tuple[str, ...]) -> Iterator[Span]:
    opened = None
    for event in events:
        if opened is None and event["event"] in openers:
            opened = event["at"]
        elif opened is not None and event["event"] in closers:
            yield opened, event["at"]
            opened = None


def own_scores(outcome: Outcome, events: list[Event]) -> list[Score]:
    """The scores of this silence itself: none from before it, after its commit or after the user resumed."""
    ends = [outcome.commit_s, None if outcome.is_turn_end else outcome.gap_s]
    until = min((end for end in ends if end is not None), default=events[-1]["at"])
    return [event for event in events if event["event"] == "score" and EARLIEST_S <= event["at"] <= until]


def kind_of(outcome: Outcome) -> str:
    return "turn end" if outcome.is_turn_end else f"pause of {outcome.gap_s:.2f} s"


def result_of(outcome: Outcome) -> str:
    """What the silence came to, in a word or two."""
    if outcome.is_turn_end:
        return outcome.ended_by.replace("_", " ")
    if outcome.generation:
        return "talk-over" if outcome.talk_over else "split" if outcome.split else "wasted call"
    return "no turn open" if outcome.ended_by in ("never_opened", "closed_early") else "held"


def harm(outcome: Outcome) -> float:
    """Orders silences of one label: a turn end by its wait; a pause by talk-over, split, wasted call."""
    if outcome.is_turn_end:
        return outcome.wait_s
    return sum(map(bool, (outcome.talk_over, outcome.split, outcome.generation)))


def _explain(outcome: Outcome, log: list[Event]) -> str:
    consequence = _for_turn_end if outcome.is_turn_end else _for_pause
    failures = (
        [f"Failed requests to the server: {outcome.server_failures}."] if outcome.server_failures else []
    )
    return " ".join([_cause(outcome, log), *failures, *consequence(outcome)])


def describe_vad_offset(outcome: Outcome) -> str:
    if (offset := outcome.vad_offset_s) is None:
        return "The VAD reported no end of speech."
    side = "before" if offset < 0 else "after"
    return f"The VAD's nearest end of speech was {abs(offset) * 1000:.0f} ms {side} the label's."


def describe_score(score: Score) -> str:
    """Such as `0.720, under the threshold of 0.92`."""
    if (threshold := score["threshold"]) is None:
        return f"{score['p']:.3f}, {'a' if score['positive'] else 'no'} turn end to the analyzer"
    if threshold > 1:
        return f"{score['p']:.3f}, at a point that never commits"
    return f"{score['p']:.3f}, {'reaching' if score['positive'] else 'under'} the threshold of {threshold:g}"


def _cause(outcome: Outcome, log: list[Event]) -> str:
    if outcome.ended_by == "never_opened":
        return "The VAD opened no turn on this speech, so there was none to end."
    if outcome.ended_by == "closed_early":
        closed = max(event["at"] for event in log if event["event"] == "commit" and event["at"] < EARLIEST_S)
        return f"The turn was ended {-closed:.2f} s before the labelled end of speech, and no other opened."
    stopped = outcome.commit_s is not None and (outcome.is_turn_end or outcome.split)
    if stopped and outcome.ended_by == "model":
        score = [each for each in log if each["event"] == "score" and each["at"] <= outcome.latency_s][-1]
        return (
            f"The model ended the turn at {outcome.commit_s:.2f} s with a score of {describe_score(score)}."
        )
    if stopped:
        ending = f"Silence alone ended the turn at {outcome.commit_s:.2f} s."
    elif outcome.is_turn_end:
        ending = "The turn was still open when the audio ended."
    else:
        ending = f"The turn stayed open until the user resumed at {outcome.gap_s:.2f} s."
    if scores := own_scores(outcome, log):
        return f"{ending} The highest score was {describe_score(max(scores, key=lambda each: each['p']))}."
    return ending


def _for_turn_end(outcome: Outcome) -> Iterator[str]:
    if outcome.response_s is None:
        yield f"No reply came, which counts as a wait of {outcome.wait_s:.2f} s."
        return
    if outcome.eager_s is not None and outcome.eager_s <= outcome.latency_s:
        withdrawn = "" if outcome.cancel_s is None else f", and withdrawn at {outcome.cancel_s:.2f} s"
        yield f"A reply was started early, at {outcome.eager_s:.2f} s{withdrawn}."
    yield f"The user waited {outcome.response_s:.2f} s for the reply."


def _for_pause(outcome: Outcome) -> Iterator[str]:
    if outcome.talk_over:
        yield f"The agent spoke at {outcome.response_s:.2f} s; the user went on at {outcome.gap_s:.2f} s."
    elif outcome.split:
        yield f"That split the turn: the user went on at {outcome.gap_s:.2f} s, before the reply began."
    elif outcome.generation:
        yield f"A reply started early, at {outcome.eager_s:.2f} s, cost an LLM call for nothing."
    if outcome.effective_split and not outcome.split:
        yield f"It ended at {outcome.commit_s:.2f} s, before the VAD could hear that they had."
