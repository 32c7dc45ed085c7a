"""Where training windows end, and what the two outputs should say there."""

import math
from dataclasses import dataclass

import numpy as np

from harness.offline.windows import Moment, moment_in_silence
from harness.training.augment import loud_frames
from scenarios.audio import to_samples
from scenarios.window import Window

_TAUS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.8, 1.2, 1.8, 2.5)
_LEADS_S = (0.1, 0.2, 0.3, 0.4, 0.6, 0.8)
_MOST_IN_SILENCE, _MOST_BEFORE = 4, 3
_EAGER_LEAD_S = 0.4
_LEAST_SPEECH_S = 0.5
_MID_MARGIN_S = 1.0
_TURN_GAP_S = 0.6


@dataclass(frozen=True)
class Target:
    """`eager` is NaN where that output is not trained."""

    moment: Moment
    end: float
    eager: float = math.nan


def draw_targets(window: Window, is_end: bool, lasts_s: float, rng: np.random.Generator) -> list[Target]:
    """Up to four in the silence, three just before it and one in mid-speech, in order of position."""
    spoken_s = _spoken_s(window)

    def before(lead_s: float, eager: bool) -> Target:
        return Target((window.offset - to_samples(lead_s), 0.0, True), False, eager)

    taus = rng.permutation([tau for tau in _TAUS if tau < lasts_s])[:_MOST_IN_SILENCE]
    leads = rng.permutation([lead for lead in _LEADS_S if spoken_s - lead >= _LEAST_SPEECH_S])[:_MOST_BEFORE]
    targets = [Target(moment_in_silence(window, tau), is_end) for tau in taus.tolist()]
    targets += [before(lead, is_end and lead <= _EAGER_LEAD_S) for lead in leads.tolist()]
    if spoken_s > 2 * _MID_MARGIN_S:
        targets.append(before(rng.uniform(_MID_MARGIN_S, spoken_s - _MID_MARGIN_S), False))
    return sorted(targets, key=lambda target: target.moment)


def _spoken_s(window: Window) -> float:
    """How long the speech has run without a long gap. Few manifests say, so it is read from the audio."""
    loud = loud_frames(window.samples[: window.offset])
    onsets = loud[np.diff(loud, prepend=-math.inf) > to_samples(_TURN_GAP_S)]
    return (window.offset - int(onsets[-1])) / window.sample_rate if len(onsets) else 0.0
