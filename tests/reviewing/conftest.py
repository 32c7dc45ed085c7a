from pathlib import Path

import numpy as np
import pytest

from scenarios.audio import read_audio, to_samples
from scenarios.corrections import merge_import
from scenarios.manifest import write_manifest
from scenarios.sets import load_bundled_set
from scenarios.silence import Silence
from tests.scenarios.recordings import record


@pytest.fixture(scope="session")
def call():
    """Synthetic speech, 2 s a time. The user, left, starts at 0.5, 3.5 and 10 s; the other at 6.5 s."""
    source = load_bundled_set("bundled").silences[0]
    speech = read_audio(source.audio, to_samples(source.t - 2), to_samples(source.t))
    both = np.random.default_rng(0).normal(0, 1e-4, (to_samples(16), 2))
    for channel, start in ((0, 0.5), (0, 3.5), (1, 6.5), (0, 10)):
        both[to_samples(start) :, channel][: len(speech)] += speech
    return both


@pytest.fixture
def manifest(tmp_path, call):
    record(tmp_path / "call.wav", call)
    return import_into(tmp_path / "calls.csv")


def import_into(manifest: Path, shift=0.0, name="call", lacking=()):
    """A pause, a turn end, a cut-off, and a silence that was left out."""

    def silence(t, label, **more):
        audio, t = manifest.parent / f"{name}.wav", round(t + shift, 3)
        return Silence(f"{name}:0@{t:.3f}", audio, t, label, channel=0, group=name, **more)

    rows = [
        silence(2.5, "incomplete", gap_s=1.0, text="<b>one</b>"),
        silence(5.5, "complete", b_onset_s=1.0),
        silence(11, "incomplete", gap_s=0.3, b_onset_s=0.1, tags=("cut-off",)),
    ]
    rows = [row for position, row in enumerate(rows) if position not in lacking]
    write_manifest(manifest, merge_import(manifest, rows, [(silence(12, "complete"), "tail")], {}))
    return manifest
