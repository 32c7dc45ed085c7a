"""Made-up scores, and a rule's outcome worked out one silence at a time."""

import math

import numpy as np
from hypothesis import strategies as st

from harness.evaluating.scores import Scores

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
