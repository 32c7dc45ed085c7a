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


def save_run(out, name, commit_s, heard=None, condition="clean", **settings):
    """Every silence is committed `commit_s` after it begins."""
    heard = heard or silences()
    configuration = Configuration(Timer(name, commit_s), parse_condition(condition))
    scenarios = SetRecord(name="calls", synthetic=True, silences=len(heard), hash=str(hash(tuple(heard))))
    record = new_record(name, None, configuration.describe() | {"paced": 0}, scenarios)
    record.settings |= settings
    events = [
        {"event": "turn_start", "at": -2.0},
        {"event": "commit", "at": commit_s, "confirmed": False},
        {"event": "end", "at": 3.6},
    ]
    with open_run(Path(out), record) as writer:
        for index, silence in enumerate(heard):
            writer.append(labelled(index, silence, events))
        return writer.finish().folder
