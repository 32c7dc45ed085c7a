"""What the user said, and when: from `NAME.words.json` beside a recording, or else the manifest's text."""

import json
import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from unicodedata import normalize

import msgspec

from scenarios.errors import ScenarioError
from scenarios.silence import Silence, Word

MAX_FILE_MB = 100
# A silence keeps the words within this of it, which is more than any window holds.
_REACH_S = 21.0
# Text has no times. Its words take this long each, or up to the slowest where the labels say when they began.
_WORD_S, _SLOWEST_WORD_S = 0.3, 0.8
# Words this far apart belong to different utterances.
_UTTERANCE_GAP_S = 0.7
# How far from a labelled end of speech its last word may end.
_NEAR_S = 1.5
_NOT_SPEECH = re.compile(r"\[[^]]{0,40}]|<[^>]{0,40}>")

_NUMBER = re.compile(
    r".*\d.*|zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand"
    r"|(thir|four|fif|six|seven|eigh|nine)teen|(twen|thir|for|fif|six|seven|eigh|nine)ty(-\w+)?"
)
_FILLER = re.compile(r"u+[hm]+|e+r+m*|a+h+|h?m{2,}|hm")
_YES_NO = re.compile(r"yes|yeah|yep|yup|no|nope|nah|correct|sure|uh-huh|mm-?hmm|mhm")
_QUESTION = re.compile(
    r"((and|so|but|okay|ok|alright|well) )*((what|when|where|who|why|how|which)\b(?! (i|we)\b)"
    r"|(am|is|are|was|were|do|does|did|can|could|will|would|should|may|have|has)"
    r" (i|you|we|it|he|she|they|there|that|this|your|anyone)\b)"
)


def words_path(recording: Path) -> Path:
    return recording.with_suffix(".words.json")


def read_words(path: Path) -> list[Word]:
    """In order of time, without the marks that transcribers put for noises."""
    try:
        if path.stat().st_size > MAX_FILE_MB * 1e6:
            raise ValueError(f"it is over {MAX_FILE_MB} MB")
        words = msgspec.convert(json.loads(path.read_bytes()), list[Word], strict=False)
        for position, word in enumerate(words):
            if not 0 <= word.start <= word.end < math.inf:
                raise ValueError(f"`$[{position}]` runs from {word.start:g} to {word.end:g}")
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ScenarioError(
            f"can't read the words in {str(path)!r}: {cause}. "
            'It must be a list such as [{"word": "yes", "start": 1.2, "end": 1.5}], in seconds'
        ) from None
    spoken = (replace(word, word=text) for word in words if (text := " ".join(_tokens(word.word))))
    return sorted(spoken, key=attrgetter("start"))


def encode_words(words: Iterable[Word]) -> bytes:
    """A words file, with a line for each word."""
    rows = (asdict(word) | {"start": round(word.start, 3), "end": round(word.end, 3)} for word in words)
    lines = (
        json.dumps({key: row[key] for key in row if row[key] is not None}, ensure_ascii=False) for row in rows
    )
    return ("[\n" + ",\n".join(lines) + "\n]\n").encode()


def delivered(words: Iterable[Word], at: float, latency: float) -> list[Word]:
    """The words that an STT has sent by the time `at`, if each comes `latency` after it was said."""
    return [word for word in words if word.end + latency <= at + 1e-9]


def moved(words: Iterable[Word], start: float, stop: float, to: float) -> list[Word]:
    """The words said from `start` to `stop`, shifted so that `start` falls at `to`."""
    shift = to - start
    return [
        Word(word.word, max(word.start, start) + shift, min(word.end, stop) + shift)
        for word in words
        if start <= word.middle < stop
    ]


def spread(text: str, start: float, end: float) -> list[Word]:
    """Times for words that have none: one after another, each as long as its spelling."""
    tokens = _tokens(text)
    letters = sum(len(token) + 1 for token in tokens)
    words, left = [], letters
    for token in tokens:
        begins, left = end - (end - start) * left / letters, left - len(token) - 1
        words.append(Word(token, round(begins, 4), round(end - (end - start) * left / letters, 4)))
    return words


def with_words(silences: Sequence[Silence]) -> tuple[Silence, ...]:
    """Give each silence the user's words around it, and their tags. Pass a whole set: rows lend words."""
    sides: defaultdict[tuple[Path, int | None], list[Silence]] = defaultdict(list)
    for silence in sorted(silences, key=attrgetter("t")):
        sides[silence.audio, silence.channel].append(silence)
    worded = {silence.id: silence for rows in sides.values() for silence in _side_with_words(rows)}
    return tuple(worded.get(silence.id, silence) for silence in silences)


def tags_of(utterance: Sequence[str]) -> tuple[str, ...]:
    """What kind of English utterance a silence follows."""
    words = [word.lower().strip(".,;:!?…\"'") for word in " ".join(utterance).split()]
    if not words:
        return ()
    content = [word for word in words if not _FILLER.fullmatch(word)]
    # "One" and "oh" are numbers only beside another, or as the whole answer.
    ending = words[-2:] if words[-1] in ("one", "oh") and words != ["one"] else words[-1:]
    mark = utterance[-1][-1]
    kinds = {
        "digits": words != ["oh"] and all(map(_NUMBER.fullmatch, ending)),
        "yes-no": 0 < len(content) <= 3 and _YES_NO.fullmatch(content[0]),
        "filler": _FILLER.fullmatch(words[-1]),
        "question": mark == "?" or (mark not in ".!" and _QUESTION.match(" ".join(content))),
    }
    return tuple(kind for kind, found in kinds.items() if found)


def _tokens(text: str) -> list[str]:
    return _NOT_SPEECH.sub(" ", text).split()


def _side_with_words(rows: list[Silence]) -> Iterable[Silence]:
    """`rows` are the silences of one channel of one recording, in order."""
    path = words_path(rows[0].audio)
    in_file = read_words(path) if path.exists() else []
    if not in_file and not any(row.text.strip() for row in rows):
        return
    words = _users_words(in_file, rows, path) if in_file else _from_text(rows)
    middles = [word.middle for word in words]
    for previous, row in zip([None, *rows], rows, strict=False):
        first, since, now, last = (
            bisect_left(middles, at)
            for at in (row.t - _REACH_S, previous.t if previous else 0, row.t, row.t + _REACH_S)
        )
        known = in_file or row.text.strip()
        yield replace(
            row,
            words=tuple(words[first:last]),
            words_from=("file" if in_file else "text") if known else "",
            word_tags=tags_of(_last_utterance(words[since:now], row.t)) if known else (),
        )


def _last_utterance(words: Sequence[Word], t: float) -> list[str]:
    if not words or t - words[-1].end > _NEAR_S:
        return []
    first = len(words) - 1
    while first and words[first].start - words[first - 1].end < _UTTERANCE_GAP_S:
        first -= 1
    return [word.word for word in words[first:]]


def _users_words(words: list[Word], rows: list[Silence], path: Path) -> list[Word]:
    """Those on the rows' channel, or else of whoever speaks last before a good share of the rows."""
    channel = rows[0].channel
    by_channel = channel is not None and any(word.channel is not None for word in words)
    words = sorted((w for w in words if not by_channel or w.channel == channel), key=attrgetter("middle"))
    middles = [word.middle for word in words]
    voices = _voices(words)
    speakers: Counter[object] = Counter()
    for row in rows:
        last = bisect_left(middles, row.t) - 1
        if last >= 0 and row.t - words[last].end < _NEAR_S:
            speakers[voices[last]] += 1
            # An aligner often lets a word run on into the silence.
            words[last] = replace(words[last], end=min(words[last].end, row.t))
    if speakers.total() < len(rows) / 4:
        raise ScenarioError(
            f"the words in {str(path)!r} end at only {speakers.total()} of the recording's {len(rows)} "
            "silences; give times in seconds from its start and channels from 0, or remove the file"
        )
    users = {who for who, count in speakers.items() if count >= speakers.total() / 5}
    return [word for word, who in zip(words, voices, strict=True) if by_channel or who in users]


def _voices(words: Sequence[Word]) -> list[tuple[int | None, str]]:
    """Who says each word, however the name is spelt. A word with no name is the last named speaker's."""
    spellings = ("" if word.speaker is None else str(word.speaker) for word in words)
    names = [re.sub(r"[\W_]", "", normalize("NFKC", each).casefold()) for each in spellings]
    filled = accumulate(names, lambda last, name: name or last, initial=next(filter(None, names), ""))
    return list(zip((word.channel for word in words), list(filled)[1:], strict=True))


def _from_text(rows: list[Silence]) -> list[Word]:
    """Each row's text ends at its `t`. A row that has none gets a placeholder."""
    words: list[Word] = []
    for previous, row in zip([None, *rows], rows, strict=False):
        tokens = _tokens(row.text) if row.text.strip() else ["word1"]
        if previous and not previous.is_turn_end:
            tokens = tokens[_repeated(_tokens(previous.text), tokens) :]
        onsets = [row.t - row.turn_s] if row.turn_s else []
        if previous and previous.gap_s is not None and previous.t + previous.gap_s < row.t:
            onsets.append(previous.t + previous.gap_s)
        length = row.t - max(onsets, default=-math.inf)
        if length > len(tokens) * _SLOWEST_WORD_S:
            length = len(tokens) * _WORD_S
        words += spread(" ".join(tokens), max(row.t - length, previous.t if previous else 0), row.t)
    return words


def _repeated(earlier: list[str], tokens: list[str]) -> int:
    """How many words a text repeats from the row before, as it does where texts hold the turn so far."""
    for count in range(min(len(earlier), len(tokens)), 0, -1):
        is_no_stutter = count >= 3 or count == len(earlier) < len(tokens)
        if is_no_stutter and earlier[-count] == tokens[0] and earlier[-count:] == tokens[:count]:
            return count
    return 0
