"""Every choice about a split, made before any audio: who says what, in which room, with which gap."""

from dataclasses import dataclass
from itertools import cycle
from random import Random

import numpy as np

from scenarios.synth.scripts import Script, Split, Topic, read_topics

TRAIN_SIZE = 2400

# Cumulative share of pauses against their length in seconds: AMI's 39 %, 48 % and 13 %.
_GAP_QUANTILES = ((0, 0.39, 0.70, 0.87, 1), (0.25, 0.5, 1.0, 1.5, 3.0))
_EVEN_VOICES = ("ljspeech", "john", "cori")
# cori takes about four times as long to synthesise.
_TRAIN_VOICES = ("ljspeech", "john") * 6 + ("cori",)
_LENGTH_SCALES = (0.88, 0.96, 1.04, 1.12)
_TRAIN_LEAD_INS_PER_TOPIC = 6


@dataclass(frozen=True, slots=True)
class Setting:
    """All but the words. One turn end and one pause share it, so it says nothing about the label.

    Attributes:
        length_scale: Piper's phoneme length; above 1 is slower.
        noise_slope: The noise's power falls as frequency to this power: 1 is pink, 2 brown.
        lead_in_gap_s: Silence after the lead-in sentence. None when there is no lead-in.
        lead_in_is_same_turn: The lead-in opens this turn; otherwise it was an earlier one.
    """

    voice: str
    length_scale: float
    level_dbfs: float
    snr_db: float
    noise_slope: float
    t: float
    lead_in_gap_s: float | None
    lead_in_is_same_turn: bool


@dataclass(frozen=True, slots=True)
class Scene:
    """One recording to make. `gap_s` is None for a turn end."""

    id: str
    group: str
    topic: str
    script: Script
    lead_in: str
    gap_s: float | None
    setting: Setting
    noise_seed: int


def plan_split(split: Split, seed: int) -> list[Scene]:
    """The scenes of a split, turn ends and pauses in alternation."""
    rng = Random(f"{split}-{seed}")
    topics = read_topics(split)
    pairs = [(topic, pair) for topic in topics for pair in _script_pairs(split, topic, topics, rng)]
    voices = cycle(_TRAIN_VOICES if split == "train" else _EVEN_VOICES)
    cast = [(topic, pair, next(voices)) for topic, pair in pairs]
    rng.shuffle(cast)
    gaps = gap_lengths(len(cast))
    rng.shuffle(gaps)
    lead_ins = {topic.name: cycle(topic.lead_ins(_lead_in_count(split, topic), rng)) for topic in topics}

    scenes: list[Scene] = []
    for number, ((topic, pair, voice), gap_s) in enumerate(zip(cast, gaps, strict=True)):
        setting = _draw_setting(voice, any(script.is_short for script in pair), rng)
        # Either label may draw first, so that a short cycle of lead-ins can't fall in step with the labels.
        texts = ["" if setting.lead_in_gap_s is None else next(lead_ins[topic.name]) for _ in pair]
        rng.shuffle(texts)
        scenes.extend(
            Scene(
                id=f"{split}-{2 * number + side:04d}",
                group=f"{split}-pair-{number:04d}",
                topic=topic.name,
                script=script,
                lead_in=texts[side],
                gap_s=gap_s if script.after else None,
                setting=setting,
                noise_seed=rng.getrandbits(32),
            )
            for side, script in enumerate(pair)
        )
    return scenes


def gap_lengths(count: int) -> list[float]:
    """Pause lengths at evenly spaced quantiles, so that a small set has the intended shares too."""
    lengths = np.interp((np.arange(count) + 0.5) / count, *_GAP_QUANTILES)
    return (np.floor(lengths * 1000) / 1000).tolist()


def _script_pairs(
    split: Split, topic: Topic, topics: list[Topic], rng: Random
) -> list[tuple[Script, Script]]:
    """Match each turn end with a pause of about its length."""
    if split == "train":
        labels = topic.drawn_scripts(TRAIN_SIZE // 2 // len(topics), rng)
    else:
        labels = topic.written_scripts()
    turn_ends, pauses = (sorted(scripts, key=lambda script: len(script.words)) for scripts in labels)
    return list(zip(turn_ends, pauses, strict=True))


def _lead_in_count(split: Split, topic: Topic) -> int:
    """Training repeats a few lead-ins, which are synthesised once; the other splits never repeat one."""
    return _TRAIN_LEAD_INS_PER_TOPIC if split == "train" else len(topic.lines)


def _draw_setting(voice: str, is_short: bool, rng: Random) -> Setting:
    lead_in = rng.choice(("none", "earlier-turn") if is_short else ("none", "earlier-turn", "same-turn"))
    gaps = {"none": None, "earlier-turn": rng.uniform(3.4, 4.4), "same-turn": rng.uniform(0.12, 0.4)}
    return Setting(
        voice=voice,
        length_scale=rng.choice(_LENGTH_SCALES),
        level_dbfs=rng.uniform(-32, -22),
        snr_db=rng.uniform(26, 44),
        noise_slope=rng.uniform(0.5, 2),
        # Off the grid of 20 ms frames and 32 ms VAD chunks, as real speech is.
        t=rng.randrange(9000, 9100) / 1000,
        lead_in_gap_s=gaps[lead_in],
        lead_in_is_same_turn=lead_in == "same-turn",
    )
