import json
import shutil
from pathlib import Path

import pytest

from harness.errors import RunFailed
from harness.store.read import load_run
from harness.store.write import open_run
from tests.comparing.saved import save_run, silences
from tests.fixtures.test_format1 import SAVED


@pytest.fixture
def run(tmp_path):
    return load_run(save_run(tmp_path, "stock", 0.5, silences(4)))


def test_a_reused_run_says_so_and_leaves_an_edited_table_alone(run):
    table = run.folder / "silences.csv"
    table.write_text(edited := table.read_text().replace("s1,", "s1 (checked),"))
    with open_run(run.folder.parent, run.record) as writer:
        assert writer.finish().reused
    assert table.read_text() == edited


def test_a_fresh_run_is_measured_in_place_and_keeps_an_edited_table(run):
    blocks = run.blocks()
    (run.folder / "silences.csv").write_text("mine")
    with open_run(run.folder.parent, run.record, fresh=True) as writer:
        assert (writer.folder, writer.done) == (run.folder, set())
        for block in blocks:
            writer.append(block)
        assert not writer.finish().reused
    assert (run.folder / "silences.1.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("401 from https://me:SECRET@host/SECRET?token=SECRET today", "401 from https://... today"),
        ("no file '/home/A SECRET/My SECRET Calls/a.wav' here", "no file 'a.wav' here"),
        ("no file C:\\Users\\A SECRET\\a.wav", "no file a.wav"),
        ("refused {'Authorization': 'Basic SECRET'}", "refused {'Authorization ..."),
        ("bad api_key=SECRET", "bad api_key ..."),
        ("x on silence a/b failed: KeyError: 1/2", "x on silence a/b failed: KeyError: 1/2"),
    ],
)
def test_a_failed_runs_record_has_no_secret_and_no_folder(run, message, kept):
    with pytest.raises(RunFailed), open_run(run.folder.parent, run.record, fresh=True):
        raise RunFailed(message)
    assert json.loads((run.folder / "run.json").read_text())["error"] == kept


def without_each_key(value):
    for key, inner in value.items():
        yield {other: each for other, each in value.items() if other != key}
        for lacking in without_each_key(inner) if isinstance(inner, dict) else ():
            yield value | {key: lacking}


def test_a_run_file_with_any_key_removed_is_read_or_refused_in_a_line(replay):
    folder = shutil.copytree(SAVED / "run", Path("run"))
    events = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    kinds = {event["event"]: at for at, event in reversed(list(enumerate(events)))}
    damages = [
        ("run.json", [each]) for each in without_each_key(json.loads((folder / "run.json").read_text()))
    ]
    for at in kinds.values():
        damages += [
            ("events.jsonl", [*events[:at], each, *events[at + 1 :]]) for each in without_each_key(events[at])
        ]
    for file, lines in damages:
        (folder / file).write_text("".join(json.dumps(line) + "\n" for line in lines))
        finished = replay("show", folder, events[0]["id"])
        assert finished.code == 0 or (finished.code, len(finished.err.splitlines())) == (2, 1)
        shutil.copy(SAVED / "run" / file, folder)
