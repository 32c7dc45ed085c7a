"""Platt calibration: a straight line from the heads' log-odds to the observed ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from analyzers.models import Model
from harness.base.progress import Progress
from harness.evaluating.cache import for_each_silence
from harness.evaluating.scores import (
    Flags,
    ModelFiles,
    Numbers,
    Readings,
    Scores,
    length_of,
    moment_in_silence,
    read_moments,
)
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence
from scenarios.window import read_window

CLIP = 1e-6
CALIBRATED_AT = (0.0, 0.2)
# A falling line would turn the scores upside down.
LEAST_SLOPE = 0.01


@dataclass(frozen=True)
class Platt:
    slope: float
    intercept: float

    def __call__(self, p: Numbers) -> Numbers:
        return expit(self.slope * _log_odds(p) + self.intercept)


PUBLISHED = Platt(0.8251, -1.2576)


def fit_platt(p: Numbers, is_end: Flags) -> Platt:
    """Platt's targets stop just short of 0 and 1, which keeps the line finite on a set with no errors."""
    x, ends, pauses = _log_odds(p), is_end.sum(), (~is_end).sum()
    targets = np.where(is_end, (ends + 1) / (ends + 2), 1 / (pauses + 2))

    def loss_and_gradient(line: Numbers) -> tuple[float, Numbers]:
        z = line[0] * x + line[1]
        errors = expit(z) - targets
        return (np.logaddexp(0, z) - targets * z).mean(), np.array([(errors * x).mean(), errors.mean()])

    best = minimize(
        loss_and_gradient, [1, 0], jac=True, bounds=[(LEAST_SLOPE, None), (None, None)], tol=1e-12
    )
    return Platt(*best.x.round(4).tolist())


def clip_end_scores(
    model: Model, found: ScenarioSet, *, jobs: int | None, progress: Progress
) -> tuple[Numbers, Flags]:
    """p_end and the label of each calibration window, with the heads not told the silence length."""
    silences = found.silences
    readings = for_each_silence(
        partial(_score_silence, model.paths),
        ["clip-end", model.fingerprint, CALIBRATED_AT],
        silences,
        stage=f"Scoring {found.name} with {model.label}",
        jobs=jobs,
        progress=progress,
    )
    scores = Scores.of(CALIBRATED_AT, readings, [each.is_turn_end for each in silences], [])
    scored = ~np.isnan(scores.p_end)
    return scores.p_end[scored], np.broadcast_to(scores.is_end[:, None], scored.shape)[scored]


def _score_silence(files: ModelFiles, silence: Silence) -> Readings:
    window = read_window(silence)
    positions = (moment_in_silence(window, tau)[0] for tau in CALIBRATED_AT if tau < length_of(silence))
    return read_moments(files, window, [(position, 0.0, False) for position in positions])


def _log_odds(p: Numbers) -> Numbers:
    return logit(np.clip(p, CLIP, 1 - CLIP))
