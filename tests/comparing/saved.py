"""Run folders written from made-up decisions, with no replay."""

from pathlib import Path

from harness.base.events import labelled
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration
from harness.store.record import SetRecord
from harness.store.write import new_record, open_run
from scenarios.conditions import parse_condition
from scenarios.silence import Silence


def silences(count=80, conversations=10, tags=("digits",)):
    """Turn ends and pauses in turn. Half the pauses last 0.4 s, and half 1 s."""
    return [
        Silence(
            f"s{n}",
            Path("a.wav"),
            10.0 + n,
            "incomplete" if n % 2 else "complete",
            gap_s=(None, 0.4, None, 1.0)[n % 4],
            turn_s=0.5 if n < 20 else 6.0,
            group=f"call-{n // 4 % conversations}",
            tags=tags if n < 40 else (),
        )
        for n in range(count)
    ]


def save_run(out, name, commit_s, heard=None, condition="clean", record=None, **settings):
    """Each silence is committed `commit_s` after it begins, which may be a function of it, or None for never.

    The VAD hears a caller go on just as they do.
    """
    heard = heard or silences()
    configuration = Configuration(
        Timer(name, commit_s if isinstance(commit_s, int | float) else 9), parse_condition(condition)
    )
    scenarios = SetRecord(name="calls", synthetic=True, silences=len(heard), hash=str(hash(tuple(heard))))
    made = new_record(
        name, None, configuration.describe() | {"paced": 0} | settings, scenarios, baseline="stock"
    )
    with open_run(Path(out), made.model_copy(update=record)) as writer:
        for index, silence in enumerate(heard):
            if index in writer.done:
                continue
            at = commit_s(silence) if callable(commit_s) else commit_s
            writer.append(labelled(index, silence, events(at, silence.gap_s)))
        return writer.finish().folder


def events(commit_s, gap_s):
    commits = commit_s is not None and commit_s < (gap_s or 9)
    return [
        {"event": "vad_start", "at": -2.0},
        {"event": "turn_start", "at": -2.0},
        {"event": "vad_stop", "at": 0.2, "stop_secs": 0.2},
        *[{"event": "commit", "at": commit_s, "confirmed": False}] * commits,
        *[{"event": "vad_start", "at": (gap_s or 0) - 0.001}] * bool(gap_s),
        *[{"event": "turn_start", "at": (gap_s or 0) - 0.001}] * bool(gap_s and commits),
        {"event": "audio_end", "at": 3.6},
        {"event": "end", "at": 3.6},
    ]
