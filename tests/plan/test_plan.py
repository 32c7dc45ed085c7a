import inspect
import json
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.turns.user_turn_processor import UserTurnProcessor

from analyzers.compat import STOP_TIMEOUT_S
from analyzers.rules import MAX_BACKSTOP_S
from harness.errors import BadInput
from harness.options import BACKSTOP, AnalyzerOptions, ImportOptions, ReplayOptions, TrainOptions
from harness.plan.analyzers import SMART_TURN_STOP_SECS
from harness.plan.grid import VadSettings, plan_grid
from harness.plan.names import choose_analyzers
from scenarios.manifest import MAX_PAUSE_S

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"


def test_the_copies_of_pipecats_defaults_are_those_of_the_installed_pipecat():
    assert VadSettings()._asdict() == VADParams().model_dump(include=set(VadSettings._fields))
    assert SmartTurnParams().stop_secs == SMART_TURN_STOP_SECS
    assert inspect.signature(UserTurnProcessor).parameters["user_turn_stop_timeout"].default == STOP_TIMEOUT_S


def test_ranges_end_where_the_code_behind_them_does():
    assert BACKSTOP.high == MAX_BACKSTOP_S
    with pytest.raises(BadInput, match=f"--max-pause 999 .* to {MAX_PAUSE_S}$"):
        ImportOptions(max_pause=999)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (ReplayOptions, {"jobs": 0}, "--jobs 0 is out of range; give a value from 1 to 256"),
        (ReplayOptions, {"vad_stop_secs": [0.2, 9]}, "--vad-stop-secs 9 is out of range"),
        (ReplayOptions, {"vad_confidence": float("nan")}, "--vad-confidence nan"),
        (ReplayOptions, {"clock": "slow"}, "--clock is fast or real, not 'slow'"),
        (TrainOptions, {"epochs": 0}, "--epochs 0"),
    ],
)
def test_options_refuse_a_bad_value_however_they_are_made(kind, given, message):
    with pytest.raises(BadInput, match=message):
        replace(kind(), **given)


def test_planning_starts_no_process_opens_no_connection_and_prints_nothing(monkeypatch, capfd, tmp_path):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("it started a process"))
    monkeypatch.setattr("harness.base.pool.Pool.submit", lambda *_: pytest.fail("it started a worker"))
    (tmp_path / "mine.py").write_text("raise SystemExit")
    rule = json.loads(next(FORMAT_1.glob("**/rule*.json")).read_text()) | {"model": "published"}
    (tmp_path / "rule.json").write_text(json.dumps(rule))
    names = [
        "stock-fp32",
        "far15",
        "grace:clip-end",
        "http://127.0.0.1:9",
        tmp_path / "mine.py",
        tmp_path / "rule.json",
    ]
    options = AnalyzerOptions(analyzer=names, model="published", baseline="none")
    planned = plan_grid(choose_analyzers(options), options, None)
    assert [each.name for each in planned] == [*names[:-2], "mine", "rule"]
    assert capfd.readouterr() == ("", "")


def test_help_imports_neither_pipecat_nor_pydantic_nor_numpy():
    code = "import sys, harness.cli.main; print({'pipecat', 'pydantic', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_no_baseline_is_understood_whatever_its_case_and_spaces():
    options = AnalyzerOptions(analyzer=["timer:1"], baseline=" None ")
    assert [each.name for each in choose_analyzers(options)] == ["timer:1"]
