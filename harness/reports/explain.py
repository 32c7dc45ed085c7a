"""One silence's events as things to draw and as words, for the terminal and the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from harness.base.events import PEAK_STEP_S, Block, Event, ReplyStep, Score
from harness.reports.tables import listed
from harness.scoring.outcomes import EARLIEST_S, Outcome
from harness.scoring.replies import replies_of

# How much of the speech before a silence is drawn and played.
LEAD_IN_S = 4.0

# What a silence can come to.
RESULTS = {
    "talk-over": "The turn was ended in a pause, and the caller heard the reply to half of what they meant.",
    "split": "The turn was ended in a pause, but the pipeline heard the caller go on before the reply began.",
    "cut off": "The turn was ended while the caller was still speaking.",
    "wasted call": "The turn stayed open through a pause, but a reply was started early for nothing.",
    "no turn open": "The pipeline did not hear the speech before this silence.",
    "held": "The turn stayed open through a pause, and nothing was started.",
    "no reply": "The caller finished, and heard nothing for as long as the replay waited.",
    "timeout": "Nothing ended a finished turn until Pipecat gave up waiting.",
    "backstop": "Silence alone ended a finished turn.",
    "model": "A score ended a finished turn.",
}
# Ranks a turn end with no wait to measure above any that has one.
_NEVER_S = 1000.0

Span = tuple[float, float]


@dataclass(frozen=True)
class Timeline:
    """What happened from `start` to `end`, in seconds from the labelled end of speech.

    Attributes:
        peaks: The waveform's outline from `start` on.
        vad: Where the VAD reported speech.
        llm: Where a reply was being made or held, until it was heard or dropped.
        events: Everything logged in that time, with replies heard when scoring says that they were.
    """

    outcome: Outcome
    start: float
    end: float
    peaks: list[int]
    vad: list[Span]
    llm: list[Span]
    events: list[Event]

    @classmethod
    def of(cls, outcome: Outcome, block: Block, llm_latency: float) -> Self:
        opening = next(event for event in block.events if event["event"] == "audio_start")
        heard = (reply.heard_s for reply in replies_of(block, llm_latency) if reply.heard_s is not None)
        end = max(block.events[-1]["at"], outcome.wait_s or 0)
        events: list[Event] = [each for each in block.events if each["event"] != "reply_heard"]
        events += [ReplyStep(event="reply_heard", at=at) for at in heard if at <= end]
        events.sort(key=lambda event: (event["at"], event["event"] == "end"))
        skipped = max(0, round((-LEAD_IN_S - opening["at"]) / PEAK_STEP_S))
        start = round(opening["at"] + skipped * PEAK_STEP_S, 4)
        vad = _spans(events, ("vad_start",), ("vad_stop", "audio_end"))
        llm = _spans(events, ("eager", "commit"), ("reply_heard", "cancel", "turn_start", "end"))
        return cls(
            outcome=outcome,
            start=start,
            end=end,
            peaks=opening["peaks"][skipped:],
            vad=[(max(start, begin), until) for begin, until in vad if until > start],
            llm=[(max(start, begin), until) for begin, until in llm if until > start],
            events=[event for event in events if event["at"] >= start],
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
    ends = [outcome.commit_s, outcome.heard_again_s]
    until = min((end for end in ends if end is not None), default=events[-1]["at"])
    return [event for event in events if event["event"] == "score" and EARLIEST_S <= event["at"] <= until]


def kind_of(outcome: Outcome) -> str:
    return "turn end" if outcome.is_turn_end else f"pause of {outcome.gap_s:.2f} s"


def result_of(outcome: Outcome) -> str:
    """One of `RESULTS`."""
    happened = {
        "no turn open": outcome.no_turn_open and outcome.wait_s is None,
        "talk-over": outcome.talk_over,
        "cut off": outcome.cut_short,
        "split": outcome.split,
        "wasted call": outcome.generation,
        "held": not outcome.is_turn_end,
        "no reply": outcome.unanswered,
        "timeout": outcome.timed_out,
        "model": outcome.ended_by == "model",
    }
    return next((result for result, it_did in happened.items() if it_did), "backstop")


def harm(outcome: Outcome) -> float:
    """Orders silences of one label: a turn end by its wait; a pause by talk-over, split, wasted call."""
    if outcome.is_turn_end:
        return _NEVER_S if outcome.wait_s is None or outcome.cut_short else outcome.wait_s
    if outcome.split is None:
        return 0.5
    return sum(map(bool, (outcome.talk_over, outcome.split, outcome.generation)))


def explain(timeline: Timeline) -> str:
    """Why the silence ended as it did and what the caller made of that, accounting for each stop drawn."""
    outcome = timeline.outcome
    stop_s = _own_stop(timeline)
    failures = [f"Failed requests to the server: {outcome.server_failures}."] * bool(outcome.server_failures)
    consequence = _for_turn_end(timeline) if outcome.is_turn_end else _for_pause(timeline, stop_s)
    causes = [_cause(timeline, stop_s), *failures, *_early_reply(outcome)]
    return " ".join([*causes, *consequence, *_other_stops(timeline, stop_s)])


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
    side = "reaching" if score["positive"] else "under"
    return f"{score['p']:.3f}, {side} the threshold of {round(threshold, 3):g}"


def _own_stop(timeline: Timeline) -> float | None:
    """When the turn that this silence is in or after was ended."""
    outcome = timeline.outcome
    if outcome.cut_short:
        return max((at for at in timeline.times("commit") if at < EARLIEST_S), default=None)
    return outcome.commit_s if outcome.is_turn_end or outcome.split else None


def _cause(timeline: Timeline, stop_s: float | None) -> str:
    outcome = timeline.outcome
    if outcome.cut_short:
        when = "" if stop_s is None else f" at {stop_s:.2f} s,"
        return f"The turn was ended{when} while the caller was still speaking, and no other opened."
    if outcome.no_turn_open and stop_s is None:
        return "The pipeline opened no turn on this speech, so there was none to end."
    scores = own_scores(outcome, timeline.events)
    if stop_s is not None and outcome.ended_by == "model":
        score = f" with a score of {describe_score(scores[-1])}" if scores else ""
        held_s = scores[-1].get("held_s") if scores else None
        held = f" It first waited {held_s:.2f} s, as speech seemed to be starting." if held_s else ""
        return f"The model ended the turn at {stop_s:.2f} s{score}.{held}"
    if stop_s is not None:
        cause = "Pipecat's stop timeout" if outcome.timed_out else "Silence alone"
        ending = f"{cause} ended the turn at {stop_s:.2f} s."
    elif outcome.heard_again_s is None:
        ending = "The turn was still open when the audio ended."
    else:
        ending = f"The turn stayed open until the caller was heard again, at {outcome.heard_again_s:.2f} s."
    # The last of equals came nearest, as thresholds fall.
    highest = max(reversed(scores), key=lambda each: each["p"], default=None)
    return f"{ending} The highest score was {describe_score(highest)}." if highest else ending


def _early_reply(outcome: Outcome) -> Iterator[str]:
    ends = (outcome.commit_s, outcome.heard_again_s)
    if outcome.eager_s is not None and all(outcome.eager_s <= end for end in ends if end is not None):
        withdrawn = "" if outcome.cancel_s is None else f", and withdrawn at {outcome.cancel_s:.2f} s"
        yield f"A reply was started early, at {outcome.eager_s:.2f} s{withdrawn}."


def _for_turn_end(timeline: Timeline) -> Iterator[str]:
    if (wait_s := timeline.outcome.wait_s) is None:
        yield f"No reply came in the {timeline.end:.1f} s that followed."
    else:
        yield f"The caller waited {wait_s:.2f} s for the reply."


def _for_pause(timeline: Timeline, stop_s: float | None) -> Iterator[str]:
    outcome, gap_s = timeline.outcome, timeline.outcome.gap_s or 0
    if outcome.split and not outcome.cut_short:
        unheard = ", but had not yet been heard" if (stop_s or 0) >= gap_s else ""
        yield f"The caller went on at {gap_s:.2f} s{unheard}, so their turn was split."
    if outcome.talk_over:
        spoke = [at for at in timeline.times("reply_heard") if stop_s is None or at >= stop_s]
        yield f"The agent spoke at {spoke[0]:.2f} s." if spoke else "The agent's reply was heard."
    elif outcome.generation:
        yield "The LLM was called for nothing: its reply was never heard."


def _other_stops(timeline: Timeline, stop_s: float | None) -> Iterator[str]:
    others = [at for at in timeline.times("commit") if at != stop_s]
    earlier = [at for at in others if at < EARLIEST_S]
    for stops, speech in ((earlier, "Earlier speech"), (others[len(earlier) :], "What the caller said next")):
        if stops:
            yield f"{speech} was taken as finished at {listed(f'{at:.2f}' for at in stops)} s."
