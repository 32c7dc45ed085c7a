"""Made-up scores, and a rule's outcome worked out one silence at a time."""

import math

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit

from harness.base.events import labelled
from harness.evaluating.scores import Scores
from harness.fitting.hearing import NO_BASELINE, Heard
from harness.plan.grid import Configuration
from harness.scoring.predict import VadSilences
from scenarios.sets import load_bundled_set
from scenarios.silence import Silence
from scenarios.words import spread

LATENCY_S = 0.8
GAPS = [0.2, 0.3, 0.5, 0.6, 1.0, 1.2, 1.5, 2.0, 3.0, 3.5]
# Few values, so that ties are common; some on a threshold and some between two.
VALUES = [0.0, 0.11, 0.5, 0.51, 0.9, 1.0]
budgets = st.sampled_from([0.0, 0.1, 0.25, 0.5, 1.0])


def scores_of(points, *silences):
    """Each silence is its length (None for a turn end) and its scores."""
    lengths = [math.inf if gap is None else gap for gap, _ in silences]
    readings = [
        [(p, p) for point, p in zip(points, scores, strict=True) if point < length]
        for length, (_, scores) in zip(lengths, silences, strict=True)
    ]
    return Scores.of(points, readings, [gap is None for gap, _ in silences], lengths)


def score_sets(points, values=VALUES):
    row = st.tuples(*[st.sampled_from(values)] * len(points))
    ends = st.lists(st.tuples(st.none(), row), min_size=1, max_size=6)
    pauses = st.lists(st.tuples(st.sampled_from(GAPS), row), min_size=2, max_size=8)
    return st.builds(lambda ends, pauses: scores_of(points, *ends, *pauses), ends, pauses)


def first_firing(scores, choices):
    """(choices, silences): the first point at which a score reaches its threshold."""
    reached = scores.p_end >= np.array(choices)[:, None]
    return np.where(reached, scores.points, np.inf).min(axis=-1)


def share_of_pauses(scores, times):
    return (times < scores.lasts_s)[..., ~scores.is_end].sum(axis=-1) / max(1, (~scores.is_end).sum())


def mean_of_ends(scores, times):
    return times[..., scores.is_end].mean(axis=-1).round(9)


def made_up(count, seed, *, groups=10, known=0.8, hidden=0.0, shift=0.0, tell=None, stt_s=0.0):
    """A set as a perfect VAD would hear it, half of it turn ends.

    Args:
        count: Silences.
        seed: For all that is drawn.
        groups: Conversations.
        known: How far the model's own log-odds lean towards the label, in deviations.
        hidden: The same for a direction of the vector that the model ignores.
        shift: Moves every vector, as another kind of speech would.
        tell: Gives the last word from the label and the row.
        stt_s: The STT's latency.
    """
    rng, audio = np.random.default_rng(seed), load_bundled_set("bundled-dev").silences[0].audio
    lean = np.resize([1, -1], count)
    silences, blocks = [], []
    for row, gap_s in enumerate((0.25 + rng.lognormal(-0.9, 0.8, count)).clip(0, 4).round(2).tolist()):
        is_end, t = lean[row] > 0, 10.0 * (row + 1)
        silence = Silence(
            f"{seed}-{row}",
            audio,
            t,
            "complete" if is_end else "incomplete",
            None if is_end else gap_s,
            group=str(row // 2 % groups),
            tags=("long",) * (gap_s > 1),
            words=tuple(spread(f"well {tell(is_end, row)}", t - 0.6, t)) if tell else (),
        )
        events = [{"event": "vad_start", "at": -2.0}, {"event": "vad_stop", "at": 0.2, "stop_secs": 0.2}]
        silences.append(silence)
        blocks.append(
            labelled(row, silence, events + [{"event": "vad_start", "at": gap_s + 0.01}] * (not is_end))
        )
    # Like the encoder's, the vectors vary in few directions.
    causes = rng.normal(size=(count, 12))
    causes[:, 0] += hidden * lean
    causes[:, 1] += shift
    pooled = causes @ np.random.default_rng(0).normal(size=(12, 384)) + rng.normal(size=(count, 384))
    p = expit(2 * known * (known * lean + rng.normal(size=count)))
    configuration, rows, each = Configuration(NO_BASELINE), np.arange(count), np.ones(count)
    sounds = np.zeros((count, 1), bool)
    return Heard(
        [configuration],
        silences,
        blocks,
        VadSilences.of(blocks),
        rows,
        rows * 0,
        p[:, None],
        p,
        pooled.astype(np.float32),
        sounds,
        0.02 * each,
        stt_s * each,
    )
