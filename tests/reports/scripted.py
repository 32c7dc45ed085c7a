"""Saved runs whose events are written out here, so that every figure is known beforehand."""

from dataclasses import replace

import numpy as np
import soundfile

from harness.base.cache import recording_hash
from harness.base.events import labelled
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration
from harness.scoring.outcomes import score_silence
from harness.store.record import SetRecord
from harness.store.write import new_record, open_run
from scenarios.conditions import parse_condition
from scenarios.manifest import write_manifest
from scenarios.sets import load_manifest_set
from scenarios.silence import Silence

MARKUP = "</script><img src=x onerror=window.ran=1>[bold red]{{7*7}} %{x} \x1b[31m"
GAP_S = 1.5


def event(name, at, **fields):
    return {"event": name, "at": at, **fields}


def score(at, p, threshold=0.5):
    return event("score", at, p=p, positive=p >= threshold, threshold=threshold)


def commit(at, confirmed=False):
    return event("commit", at, confirmed=confirmed)


SPEECH = [event("vad_start", -1.8), event("turn_start", -1.8), event("vad_stop", 0.26, stop_secs=0.2)]
RESUMES = [event("vad_start", 1.7), event("turn_start", 1.7)]


def hasty(silence):
    """Ends every turn at once."""
    return [
        *SPEECH,
        score(0.3, 0.9),
        commit(0.3),
        event("reply_heard", 1.1),
        *RESUMES * (not silence.is_turn_end),
    ]


def patient(silence):
    """Sits out every pause, and ends a turn at 2 s."""
    rest = [commit(2.0), event("reply_heard", 2.8)] if silence.is_turn_end else RESUMES[:1]
    return [*SPEECH, score(0.3, 0.4), *rest]


def whole(events):
    """Speech from -2 s to 0, in a window that ends at 3.6 s."""
    start = event("audio_start", -2.0, peaks=[50] * 40 + [0] * 72)
    return [start, *events, event("audio_end", 3.6), event("end", 3.6)]


def scored(label, events):
    """An outcome and its log."""
    silence = Silence("a", None, 2.0, label, gap_s=GAP_S if label == "incomplete" else None)
    log = labelled(0, silence, whole(events))
    return score_silence(log, 0.8, 3.2), log


def write_set(folder, count, labels=("incomplete", "complete")):
    """A manifest over 2 s of a 300 Hz hum. The first silence's text is markup."""
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        folder / "hum.wav", np.r_[0.3 * np.sin(np.arange(32000) * 0.1178), np.zeros(58000)], 16000
    )
    silences = [
        Silence(
            f"s{n}",
            folder / "hum.wav",
            2 + n / 1000,
            labels[n % len(labels)],
            GAP_S,
            group=f"g{n}",
            text=f"word{n}x",
        )
        for n in range(count)
    ]
    silences[0] = replace(silences[0], text=MARKUP, tags=("<i>tag</i>",))
    write_manifest(folder / "set.csv", silences)
    return load_manifest_set(folder / "set.csv")


def write_run(out, found, script, name=None, condition="clean"):
    configuration = Configuration(Timer(name or script.__name__, 1.0), condition=parse_condition(condition))
    recorded = SetRecord(
        name=found.name,
        synthetic=found.synthetic,
        silences=len(found.silences),
        hash=found.fingerprint(recording_hash),
    )
    record = new_record(
        configuration.name, None, configuration.describe() | {"paced": 0}, recorded, baseline="stock"
    )
    with open_run(out, record) as writer:
        for index, silence in enumerate(found.silences):
            writer.append(labelled(index, silence, whole(script(silence))))
        return writer.finish().folder
