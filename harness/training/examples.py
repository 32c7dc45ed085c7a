"""Silences turned into the heads' inputs and targets. This is where the encoder runs, so it is cached."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analyzers.encoders import Encoder
from analyzers.features import MELS, mel20
from analyzers.graphs import POOLED_SIZE
from analyzers.network import shared_network
from harness.offline.cache import for_each_silence
from harness.offline.scores import length_of
from harness.offline.windows import moment_in_silence, snapshots
from harness.progress import Progress
from harness.training.augment import augment
from harness.training.moments import Target, draw_targets
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence
from scenarios.window import read_window

# Half precision halves the cache and the memory, and rounds far less than the encoder does.
EXAMPLE = np.dtype(
    [
        ("pooled", "<f2", POOLED_SIZE),
        ("mel20", "<f2", (20, MELS)),
        ("tau_feat", "<f4", 3),
        ("tau", "<f8"),
        ("p_base", "<f4"),
        ("targets", "<f4", 2),
    ]
)
Examples = NDArray[np.void]
AS_RECORDED = 0


def encode_set(
    encoder: Encoder,
    found: ScenarioSet,
    copies: Sequence[int],
    points: Sequence[float] | None = None,
    *,
    jobs: int | None,
    progress: Progress,
) -> Examples:
    """Examples from each numbered, augmented copy of the set: the training windows, or those at `points`."""
    silences = cut_alike(found.silences)
    encoded = bytearray()
    for copy in copies:
        for text in for_each_silence(
            partial(_encode_silence, encoder.build(), copy, points),
            ["examples", encoder.identity(), copy, points],
            silences,
            stage=f"Encoding {found.name}" + (f", augmented copy {copy}" if copy else ""),
            jobs=jobs,
            progress=progress,
        ):
            encoded += base64.b64decode(text)
    return np.frombuffer(encoded, EXAMPLE)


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
            (pooled, mel20(log_mel), snapshot.tau_feat(), snapshot.tau, p_base, (target.end, target.eager))
        )
    return base64.b64encode(np.array(rows, EXAMPLE).tobytes()).decode()
