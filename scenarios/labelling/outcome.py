"""The labeller: a silence is a turn end if someone else speaks next, and a pause if the same speaker does."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from scenarios.labelling.speech import TURN_BREAK_S, Conversation, Span, Timeline, User, elapsed, text_of
from scenarios.silence import Label, Silence

MIN_GAP_S = 0.2
FLOOR_S = 1.0
COLLISION_S = 1.0
SHORT_S, SHORT_WORDS = 1.0, 2
TEXT_WORDS = 30

REASONS = {
    "no_floor": "someone else was speaking too",
    "short_turn": "too little was said to be a turn",
    "collision": "both started again within a second",
    "short_reply": "a brief reply: a turn, or only an mm-hm",
    "long_silence": "nobody spoke soon enough",
    "tail": "nobody spoke again",
    "past_audio": "past the end of the recording",
    "short_pause": "a pause too short to count",
}


@dataclass(frozen=True)
class Rules:
    """What differs between kinds of conversation.

    Attributes:
        reply_within_s: The longest wait for a reply that still makes a turn end.
        max_pause_s: The longest pause.
        short_answers: Whether one word, said while the others are quiet, is a turn.
        early_reply_s: How far a reply may overlap the end of the turn that it answers.
    """

    reply_within_s: float
    max_pause_s: float
    short_answers: bool
    early_reply_s: float


RULES = {
    "meeting": Rules(reply_within_s=3.0, max_pause_s=5.0, short_answers=False, early_reply_s=0.0),
    "call": Rules(reply_within_s=10.0, max_pause_s=5.0, short_answers=True, early_reply_s=0.3),
}


@dataclass
class Labelled:
    """The silences that were kept, and a count of the rest by their key in `REASONS`."""

    silences: list[Silence] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Labelled") -> None:
        self.silences += other.silences
        self.left_out += other.left_out


class _Stop(NamedTuple):
    """The end of a speech region, and the turn up to there."""

    t: float
    gap_s: float | None
    turn_start: float
    spoken_s: float
    words: list[str]


def label_conversation(conversation: Conversation, rules: Rules) -> Labelled:
    """Every user's silences, in order of time."""
    labelled = Labelled()
    for user in conversation.users:
        labelled.add(_label_user(conversation, user, rules))
    labelled.silences.sort(key=lambda silence: (silence.t, silence.id))
    return labelled


def _label_user(conversation: Conversation, user: User, rules: Rules) -> Labelled:
    speaker = user.speaker
    heard = [span for other in conversation.speakers if other is not speaker for span in other.utterances]
    real = Timeline(span for span in heard if not _is_short(elapsed(span.start, span.end), span.text.split()))
    # With no transcript, a brief "Which one?" can't be told from an "mm-hm".
    possible = Timeline(span for span in heard if not span.text)
    labelled = Labelled()
    for stop in _stops(speaker.regions, Timeline(speaker.words), real):
        early_s = min(rules.early_reply_s, stop.spoken_s / 2)
        b_onset_s = real.next_onset(stop.t, early_s)
        outcome = _not_a_turn(stop, early_s, real, rules) or _outcome(stop.gap_s, b_onset_s, rules)
        brief_s = possible.next_onset(stop.t)
        if outcome == "complete" and _sooner(brief_s, b_onset_s):
            b_onset_s = brief_s
        elif outcome == "incomplete" and _sooner(brief_s, stop.gap_s):
            outcome = "short_reply"
        if outcome in REASONS:
            labelled.left_out[outcome] += 1
            continue
        label: Label = "complete" if outcome == "complete" else "incomplete"
        labelled.silences.append(
            Silence(
                id=f"{conversation.name}:{speaker.name}@{stop.t:.3f}",
                audio=user.audio,
                t=round(stop.t, 3),
                label=label,
                gap_s=stop.gap_s,
                b_onset_s=b_onset_s,
                turn_s=stop.spoken_s,
                channel=user.channel,
                group=conversation.name,
                text=" ".join(stop.words),
                tags=user.tags + ("short-turn",) * _is_short(stop.spoken_s, stop.words),
            )
        )
    return labelled


def _stops(regions: Sequence[Span], words: Timeline, others: Timeline) -> Iterator[_Stop]:
    new_turn, turn_start, spoken_s = True, 0.0, 0.0
    for region, following in zip_longest(regions, regions[1:]):
        if new_turn:
            turn_start, spoken_s = region.start, 0.0
        spoken_s += region.end - region.start
        gap_s = elapsed(region.end, following.start) if following else None
        if gap_s is None or gap_s >= MIN_GAP_S:
            said = text_of(words.last_within(turn_start, region.end, TEXT_WORDS)).split()[-TEXT_WORDS:]
            yield _Stop(region.end, gap_s, turn_start, round(spoken_s, 3), said)
        new_turn = not _sooner(gap_s, TURN_BREAK_S) or _sooner(others.next_onset(region.end), gap_s)


def _not_a_turn(stop: _Stop, early_s: float, others: Timeline, rules: Rules) -> str | None:
    # A prompt "yes" ends within a second of the question, so in a call only true overlap counts.
    since = max(stop.t - FLOOR_S, stop.turn_start) if rules.short_answers else stop.t - FLOOR_S
    if others.overlaps(since, stop.t - early_s):
        return "no_floor"
    if not _is_short(stop.spoken_s, stop.words):
        return None
    # A word slipped into a brief break in the other's speech answers nothing.
    break_ends_s = elapsed(stop.t, others.latest_end(stop.t - early_s) + FLOOR_S)
    in_a_break = _sooner(others.next_onset(stop.t, early_s), break_ends_s)
    return "short_turn" if in_a_break or not rules.short_answers else None


def _outcome(gap_s: float | None, b_onset_s: float | None, rules: Rules) -> str:
    if b_onset_s is not None and b_onset_s <= rules.reply_within_s and _sooner(b_onset_s, gap_s):
        return "collision" if gap_s is not None and elapsed(b_onset_s, gap_s) < COLLISION_S else "complete"
    if gap_s is not None and gap_s <= rules.max_pause_s and _sooner(gap_s, b_onset_s):
        return "incomplete"
    return "tail" if gap_s is None and b_onset_s is None else "long_silence"


def _is_short(seconds: float, words: Sequence[str]) -> bool:
    return seconds < SHORT_S and len(words) < SHORT_WORDS


def _sooner(first: float | None, second: float | None) -> bool:
    """None is never."""
    return first is not None and (second is None or first < second)
