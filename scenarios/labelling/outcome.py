"""The labeller: a silence is a turn end if someone else speaks next, and a pause if the same speaker does.

The exception is a cut-off: someone else starts, and the speaker goes on over them or straight after.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple

from scenarios.corrections import CUT_OFF
from scenarios.labelling.speech import TURN_BREAK_S, Conversation, Span, Timeline, User, elapsed, text_of
from scenarios.silence import Silence
from scenarios.words import tags_of

MIN_GAP_S = 0.2
FLOOR_S = 1.0
COLLISION_S = 1.0
SHORT_S, SHORT_WORDS = 1.0, 2
TEXT_WORDS = 30
# A user who was cut off goes on within this long of the other's start; later, they interrupt a reply.
GOES_ON_OVER_S = 1.8
# Or they wait for the other to stop, if that is soon, and go on faster than anyone answers.
FALSE_START_S, STRAIGHT_AFTER_S = 2.0, 0.5
# No bot stops this soon after the user starts, so a reply that does had ended by itself.
REACTION_S = 0.2
# The longest "mm-hm", if its words are unknown and if they are known.
HUM_S, ASSENT_S = 0.7, 1.5
_HUM = r"m+-?h+m+|m{2,}|h+m+|u+h+[- ]?h+u+h+|u+[hm]+|a+h+|o+h+"
_ASSENT = r"yeah|yes|yep|yup|ok|okay|right|alright|all right|sure|i see|got it|good|great|thanks|thank you"
_ONLY_HUMS = re.compile(rf"(?:\W*(?:{_HUM})\b)+\W*", re.IGNORECASE)
_ONLY_ASSENT = re.compile(rf"(?:\W*(?:{_HUM}|{_ASSENT})\b)+\W*", re.IGNORECASE)
_ANSWER = re.compile(r"\W*((u+[hm]+|oh)\W+)?(yes|yeah|yep|no|nope|pardon)\b", re.IGNORECASE)
_RESPONSE = re.compile(rf"\W*(no|{_ASSENT}|you(r|'re) welcome|you too|(good)?bye)\b", re.IGNORECASE)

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
        cut_offs: Whether a user who goes on over the other, or straight after, was pausing.
    """

    reply_within_s: float
    max_pause_s: float
    short_answers: bool
    early_reply_s: float
    cut_offs: bool = False


RULES = {
    "meeting": Rules(reply_within_s=3.0, max_pause_s=5.0, short_answers=False, early_reply_s=0.0),
    "call": Rules(reply_within_s=10.0, max_pause_s=5.0, short_answers=True, early_reply_s=0.3, cut_offs=True),
}


@dataclass
class Labelled:
    """The silences that were kept, and a count of the rest by their key in `REASONS`.

    Attributes:
        dropped: The rest, each with its likelier label and its reason, for a reviewer.
    """

    silences: list[Silence] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    dropped: list[tuple[Silence, str]] = field(default_factory=list)

    def add(self, other: "Labelled") -> None:
        self.silences += other.silences
        self.left_out += other.left_out
        self.dropped += other.dropped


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
    real = Timeline(span for span in heard if _takes_turn(span, rules))
    # With no transcript, a brief "Which one?" can't be told from an "mm-hm".
    possible = Timeline(span for span in heard if not span.text)
    starts = Timeline(span for span in heard if not (span.text and _is_assent(span)))
    anything, regions, utterances = Timeline(heard), Timeline(speaker.regions), Timeline(speaker.utterances)
    labelled = Labelled()
    for stop in _stops(speaker.regions, Timeline(speaker.words), real):
        early_s = min(rules.early_reply_s, stop.spoken_s / 2)
        b_onset_s = real.next_onset(stop.t, early_s)
        not_a_turn = _not_a_turn(stop, early_s, real, rules)
        outcome = not_a_turn or _outcome(stop.gap_s, b_onset_s, rules)
        tags = user.tags + ("short-turn",) * _is_short(stop.spoken_s, stop.words)
        brief_s = possible.next_onset(stop.t)
        other, resumed = starts.first_from(stop.t - early_s), _resumed(stop.t, regions, utterances)
        reply = anything.first_from(stop.t)
        if reply and resumed and not not_a_turn and _is_exchange(stop, reply, resumed, rules):
            outcome, b_onset_s = "complete", elapsed(stop.t, reply.start)
        elif other and resumed and not not_a_turn and _is_cut_off(stop, other, resumed, rules):
            outcome, b_onset_s, tags = "incomplete", elapsed(stop.t, other.start), (*tags, CUT_OFF)
        elif outcome == "complete" and _sooner(brief_s, b_onset_s):
            b_onset_s = brief_s
        elif outcome == "incomplete" and _sooner(brief_s, stop.gap_s):
            outcome = "short_reply"
        silence = Silence(
            id=f"{conversation.name}:{speaker.name}@{stop.t:.3f}",
            audio=user.audio,
            t=round(stop.t, 3),
            label="incomplete" if outcome == "incomplete" else "complete",
            gap_s=stop.gap_s,
            b_onset_s=b_onset_s,
            turn_s=stop.spoken_s,
            channel=user.channel,
            group=conversation.name,
            text=" ".join(stop.words),
            tags=tags,
        )
        if outcome in REASONS:
            resumes = _sooner(stop.gap_s, b_onset_s) and _sooner(stop.gap_s, rules.max_pause_s)
            labelled.left_out[outcome] += 1
            labelled.dropped.append((replace(silence, label="incomplete") if resumes else silence, outcome))
        else:
            labelled.silences.append(silence)
    return labelled


def _takes_turn(utterance: Span, rules: Rules) -> bool:
    """One word does in a call, such as "No" or "Tuesday", unless it only shows that someone listens."""
    if not _is_short(utterance.seconds, utterance.text.split()):
        return not (
            rules.short_answers and _ONLY_HUMS.fullmatch(utterance.text[:80]) and _is_assent(utterance)
        )
    return rules.short_answers and bool(utterance.text) and not _is_assent(utterance)


def _is_assent(speech: Span) -> bool:
    if not speech.text:
        return speech.seconds < HUM_S
    return speech.seconds < ASSENT_S and bool(_ONLY_ASSENT.fullmatch(speech.text[:80]))


def _resumed(t: float, regions: Timeline, utterances: Timeline) -> Span | None:
    """What the speaker says next, up to their next real break."""
    if (region := regions.first_from(t)) is None:
        return None
    utterance = utterances.closest(region, 0) or region
    return Span(region.start, utterance.end, utterance.text if utterance.start >= t else "")


def _is_exchange(stop: _Stop, reply: Span, resumed: Span, rules: Rules) -> bool:
    """Whether the words show that `reply` was a turn of its own, however brief it was or soon answered."""
    had_ended = reply.start < resumed.start and reply.end - resumed.start < REACTION_S
    is_between = had_ended and reply.seconds > 0 and reply.start - stop.t <= rules.reply_within_s
    if not (rules.short_answers and is_between and reply.text) or _ONLY_HUMS.fullmatch(reply.text[:80]):
        return False
    is_answer = "question" in tags_of(stop.words) or _ANSWER.match(reply.text)
    is_answered = reply.text.endswith("?") or (_RESPONSE.match(resumed.text) and not _is_assent(reply))
    return bool(is_answer or is_answered)


def _is_cut_off(stop: _Stop, other: Span, resumed: Span, rules: Rules) -> bool:
    """Whether `other` began in a silence after which the user had more to say."""
    in_pause = stop.t <= other.start < resumed.start and elapsed(stop.t, resumed.start) <= rules.max_pause_s
    is_bare_answer = _ANSWER.fullmatch(resumed.text[:80].rstrip(".!"))
    if not rules.cut_offs or not in_pause or _is_assent(resumed) or is_bare_answer:
        return False
    if resumed.start < other.end:
        return elapsed(other.start, resumed.start) < GOES_ON_OVER_S
    is_false_start = other.seconds <= FALSE_START_S and not _is_assent(other)
    return is_false_start and elapsed(other.end, resumed.start) <= STRAIGHT_AFTER_S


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
