"""What is said: the lines and frames of the text files, turned into scripts."""

import re
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from typing import Literal

Split = Literal["test", "dev", "train"]

FILLERS = ("um", "uh")
SHORT_TURN_WORDS = 2
_AFTER_SENTENCE_SHARE = 0.12
_FILLER_SHARE = 0.22
_INNER_FILLER_SHARE = 0.12


@dataclass(frozen=True, slots=True)
class Script:
    """The words before a silence and, if it is a pause, the words after it."""

    before: str
    after: str = ""

    @property
    def words(self) -> list[str]:
        return re.findall(r"[\w']+", self.before.lower())

    @property
    def is_short(self) -> bool:
        return len(self.words) <= SHORT_TURN_WORDS

    @property
    def ends_sentence(self) -> bool:
        return self.before.endswith((".", "?"))

    @property
    def kind(self) -> str:
        if not self.after:
            return "short-turn" if self.is_short else "full-turn"
        if self.ends_sentence:
            return "after-sentence"
        return "filler" if self.words[-1] in FILLERS else "mid-sentence"


@dataclass(frozen=True, slots=True)
class Topic:
    """One section of a split's text file: its lines, and the frames of its lead-in sentences."""

    name: str
    lines: list[str]
    lead_in_frames: list[str]

    def written_scripts(self) -> tuple[list[Script], list[Script]]:
        """The turn ends and the pauses, each line once."""
        scripts = [Script(*_parts(line)) for line in self.lines]
        return [s for s in scripts if not s.after], [s for s in scripts if s.after]

    def drawn_scripts(self, count: int, rng: Random) -> tuple[list[Script], list[Script]]:
        """`count` turn ends and as many pauses, with the lines as frames."""
        # Frames that open with a dangling word make sense only up to their pause.
        whole = [line for line in self.lines if not line.startswith("{opener}")]
        cut = [line for line in self.lines if "|" in line]
        turn_ends = [Script(" ".join(_draw_parts(whole, rng))) for _ in range(count)]
        return turn_ends, [_draw_pause(whole, cut, rng) for _ in range(count)]

    def lead_ins(self, count: int, rng: Random) -> list[str]:
        """`count` different sentences."""
        sentences: dict[str, None] = {}
        while len(sentences) < count:
            sentences[_fill(rng.choice(self.lead_in_frames), rng)] = None
        return list(sentences)


def read_topics(split: Split) -> list[Topic]:
    return [
        Topic(
            name,
            lines=[line for line in lines if not line.startswith("+")],
            lead_in_frames=[line.removeprefix("+ ") for line in lines if line.startswith("+")],
        )
        for name, lines in _read_sections(split).items()
    ]


def _read_sections(name: str) -> dict[str, list[str]]:
    text = (files("scenarios.synth") / "text" / f"{name}.txt").read_text(encoding="utf-8")
    sections = re.findall(r"^\[(\w+)\]\n([^\[]*)", text, flags=re.MULTILINE)
    return {heading: body.splitlines() for heading, body in sections}


_SLOTS = {slot: "; ".join(lines).split("; ") for slot, lines in _read_sections("slots").items()}


def _fill(frame: str, rng: Random) -> str:
    text = re.sub(r"\{(\w+)\}", lambda slot: rng.choice(_SLOTS[slot[1]]), frame)
    return text[0].upper() + text[1:]


def _parts(line: str) -> list[str]:
    return line.split(" | ")


def _with_filler(text: str, rng: Random) -> str:
    return f"{text.rstrip(',')}, {rng.choice(FILLERS)},"


def _draw_parts(frames: list[str], rng: Random) -> list[str]:
    parts = _parts(_fill(rng.choice(frames), rng))
    # Both labels get fillers on the way, so that only one at the very end marks a pause.
    if len(parts) > 2 and rng.random() < _INNER_FILLER_SHARE:
        parts[:2] = [f"{_with_filler(parts[0], rng)} {parts[1]}"]
    return parts


def _draw_pause(whole: list[str], cut: list[str], rng: Random) -> Script:
    if rng.random() < _AFTER_SENTENCE_SHARE:
        return Script(" ".join(_draw_parts(whole, rng)), " ".join(_draw_parts(whole, rng)))
    parts = _draw_parts(cut, rng)
    # Late bars are favoured, to keep the speech before a pause nearly as long as a turn.
    bars = range(1, len(parts))
    (bar,) = rng.choices(bars, weights=[n * n for n in bars])
    before = " ".join(parts[:bar])
    if rng.random() < _FILLER_SHARE:
        before = _with_filler(before, rng)
    return Script(before.rstrip(","), " ".join(parts[bar:]))
