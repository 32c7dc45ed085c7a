"""Runs `replay import` and reads back what it wrote."""

import json
from pathlib import Path

from scenarios.manifest import parse_manifest


def imported(replay, *arguments):
    """The summary, and the silences of the manifest."""
    finished = replay("import", *arguments, "--json")
    assert finished.code == 0, finished.err
    summary = json.loads(finished.out)
    return summary, parse_manifest(Path(summary["manifest"]))


def refusal(replay, *arguments):
    finished = replay("import", *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert not Path("silences.csv").exists()
    return finished.err


def outcomes(silences):
    return [(silence.t, silence.label, silence.gap_s, silence.b_onset_s) for silence in silences]
