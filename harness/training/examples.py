"""Silences turned into the heads' inputs and targets. This is where the encoder runs, so it is cached."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analyzers.encoders import Encoder
from analyzers.features import MELS, mel20
from analyzers.network import POOLED_SIZE, shared_network
from harness.base.software import source_hash
from harness.evaluating.cache import Workers
from harness.evaluating.scores import Moment, length_of, moment_in_silence, snapshots
from harness.training.augment import augment, loud_frames
from scenarios.audio import to_samples
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence
from scenarios.window import Window, read_window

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


# Half precision halves the cache and the memory, and rounds far less than the encoder does.
EXAMPLE = np.dtype(
    [
        ("pooled", "<f2", POOLED_SIZE),
        ("mel20", "<f2", (20, MELS)),
        ("tau_feat", "<f4", 3),
        ("tau", "<f8"),
        ("p_base", "<f4"),
        ("targets", "<f4", 2),
        ("silence", "<i4"),
    ]
)
Examples = NDArray[np.void]
AS_RECORDED = 0


def encode_set(
    encoder: Encoder,
    found: ScenarioSet,
    copies: Sequence[int],
    points: Sequence[float] | None,
    workers: Workers,
) -> Examples:
    """Examples from each numbered, augmented copy of the set: the training windows, or those at `points`."""
    silences = cut_alike(found.silences)
    encoded, owners = bytearray(), list[int]()
    for copy in copies:
        stage = f"Encoding {found.name}" + (f", augmented copy {copy}" if copy else "")
        depends_on = [
            source_hash("harness/training/examples.py", "harness/training/augment.py"),
            encoder.identity(),
            copy,
            points,
        ]
        work = partial(_encode_silence, encoder.build(), copy, points)
        for index, text in enumerate(workers.each_silence(stage, depends_on, work, silences)):
            encoded += base64.b64decode(text)
            owners += [index] * (len(encoded) // EXAMPLE.itemsize - len(owners))
    examples = np.frombuffer(encoded, EXAMPLE)
    examples["silence"] = owners
    return examples


def cut_alike(silences: Sequence[Silence]) -> list[Silence]:
    """Give each pause the reply time of some turn end.

    Made-up room tone follows a turn end from the moment anyone speaks. If pauses never had it, heads would
    learn to listen for it, and no live call has it.
    """
    replies = [
        min((s for s in (each.b_onset_s, each.gap_s) if s is not None), default=None)
        for each in silences
        if each.is_turn_end
    ]
    return [
        each
        if each.is_turn_end or not replies
        else replace(each, b_onset_s=replies[each.seed % len(replies)])
        for each in silences
    ]


def _encode_silence(encoder: Path, copy: int, points: Sequence[float] | None, silence: Silence) -> str:
    rng = np.random.default_rng([silence.seed, copy])
    # Read as a turn end, so that no filter or change of speed can bring in the speech after a pause.
    window, lasts_s = read_window(replace(silence, label="complete")), length_of(silence)
    if copy != AS_RECORDED:
        window, speed = augment(window, rng)
        lasts_s /= speed
    if points is None:
        targets = draw_targets(window, silence.is_turn_end, lasts_s, rng)
    else:
        targets = [
            Target(moment_in_silence(window, tau), silence.is_turn_end) for tau in points if tau < lasts_s
        ]

    network, rows = shared_network(encoder, None), []
    for target, snapshot in zip(targets, snapshots(window, [each.moment for each in targets]), strict=True):
        log_mel = snapshot.log_mel()
        p_base, pooled = network.encode(log_mel)
        rows.append(
            (pooled, mel20(log_mel), snapshot.tau_feat(), snapshot.tau, p_base, (target.end, target.eager), 0)
        )
    return base64.b64encode(np.array(rows, EXAMPLE).tobytes()).decode()
