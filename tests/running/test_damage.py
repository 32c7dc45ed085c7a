import os
import shutil

import pytest

from analyzers.encoders import Encoder
from harness.base.outputs import drafted, write_output
from harness.errors import RunFailed
from harness.store.read import load_run
from harness.store.write import open_run
from tests.disk import no_file_over
from tests.fixtures.test_format1 import SAVED
from tests.standins import write_encoder


@pytest.fixture
def saved(tmp_path):
    """A finished run, in the folder that its command would find it in."""
    with open_run(tmp_path / "results", load_run(SAVED / "run").record) as writer:
        return shutil.copytree(SAVED / "run", writer.folder, dirs_exist_ok=True)


def cut_short(path):
    os.truncate(path, path.stat().st_size * 3 // 4)


@pytest.mark.parametrize("command", ["compare", "show", "report"])
@pytest.mark.parametrize("file", ["run.json", "events.jsonl", "paced.jsonl"])
def test_a_run_with_a_file_cut_short_is_refused_in_one_line(replay, saved, command, file):
    cut_short(saved / file)
    refused = replay(command, saved)
    assert (refused.code, refused.out) == (2, "")
    [line] = refused.err.splitlines()
    assert saved.name in line


def test_a_finished_run_stays_finished_while_another_command_holds_it(saved):
    with open_run(saved.parent, load_run(saved).record):
        assert len(load_run(saved).outcomes) == 6


def test_a_full_disk_names_the_run_and_keeps_its_whole_silences(tmp_path):
    run = load_run(SAVED / "run")
    first, second, *_ = run.blocks()
    record = run.record.model_copy(update={"status": "running"})
    with pytest.raises(RunFailed, match=r"far15.*make room"), open_run(tmp_path, record) as writer:
        writer.append(first)
        with no_file_over((writer.folder / "events.jsonl").stat().st_size + 100):
            writer.append(second)
    with open_run(tmp_path, record) as writer:
        assert writer.done == {0}


def test_a_full_disk_names_the_output_and_leaves_only_what_was_there(tmp_path):
    rule = tmp_path / "rule.json"
    rule.write_bytes(b"earlier")
    with no_file_over(0), pytest.raises(RunFailed, match=r"rule.*make room"):
        write_output(rule, b"later", keep_earlier=True)
    with (
        no_file_over(0),
        pytest.raises(RunFailed, match=r"model.*make room"),
        drafted(tmp_path / "model") as draft,
    ):
        draft.write_bytes(b"heads")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_cached_encoder_that_was_cut_short_is_built_again_and_a_whole_one_is_not(tmp_path):
    encoder = Encoder.of_fp32_file(write_encoder(tmp_path / "encoder.onnx"), "int8")
    whole = encoder.build().read_bytes()
    cut_short(encoder.build())
    assert encoder.build().read_bytes() == whole
    with no_file_over(0):
        assert encoder.build().read_bytes() == whole
