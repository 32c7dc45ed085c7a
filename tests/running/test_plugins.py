import asyncio
import json
import re
from pathlib import Path

import pytest

from analyzers.encoders import pipecat_model_path
from harness.api import load_result
from harness.api import replay as replay_from_python
from harness.options import AnalyzerOptions
from harness.running import replay as runner
from harness.running.prepare import prepare_configurations
from scenarios.sets import load_bundled_set

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "examples" / "patient_timer.py"
QUICK = ("--baseline", "none", "--clock", "fast", "--paced", 0, "--cpu-scale", 0, "--jobs", 1, "--limit", 2)
FAULTY = """
import itertools, time
from analyzers.timer import TimerAnalyzer
made = itertools.count()
def create():
    print("noise on stdout")
    analyzer = TimerAnalyzer()
    if next(made):
        analyzer.append_audio = lambda *_: {fault}
    return analyzer
"""


def test_the_documented_plug_in_gets_every_metric_and_a_finished_run_is_not_reused(replay):
    [first], [second] = (replay("--analyzer", EXAMPLE, *QUICK, "--json").runs for _ in range(2))
    assert first["name"] == "patient_timer"
    assert 0.2 < first["commit_s"]["p50"] < 1.7
    assert first["ended_by"]["complete"]["backstop"] == 1
    assert second["dir"] == first["dir"] + "-2"


def test_outside_code_gets_the_real_clock_and_a_window_for_its_backstop(replay):
    Path("mine.py").write_text(
        "from analyzers.timer import *\ndef slow(): return TimerAnalyzer(params=TimerParams(stop_secs=6))"
    )
    stock, mine = prepare_configurations(AnalyzerOptions(analyzer=["mine:slow"]), None)
    assert (stock.clock, mine.clock) == ("fast", "real")
    assert mine.after_s > 6.5


def test_a_smart_turn_file_works_as_it_is(replay):
    stock, copy = replay("--analyzer", "stock", "--analyzer", pipecat_model_path(), *QUICK, "--json").runs
    assert copy["name"] == "smart-turn-v3.2-cpu"
    assert copy["commit_s"] == stock["commit_s"]


@pytest.mark.parametrize(("fault", "cause"), [("1 / 0", "division by zero"), ("time.sleep(600)", "hung")])
def test_a_faulty_plug_in_fails_with_the_silences_id_and_keeps_what_finished(
    replay, monkeypatch, fault, cause
):
    if cause == "hung":
        monkeypatch.setattr(runner, "PATIENCE_S", 3)
    Path("faulty.py").write_text(FAULTY.format(fault=fault))
    finished = replay("--analyzer", "faulty.py", *QUICK)
    first, second = load_bundled_set("bundled").limited(2).silences
    assert (finished.code, finished.out) == (1, "")
    assert re.search(f"{second.id}.*{cause}", finished.err)
    [folder] = Path("results").iterdir()
    assert json.loads((folder / "run.json").read_text())["status"] == "failed"
    assert {json.loads(line)["id"] for line in (folder / "events.jsonl").read_text().splitlines()} == {
        first.id
    }


@pytest.mark.parametrize(
    ("name", "mentions"),
    [
        ("absent.module:make", "No module named"),
        ("builtins:dict", "BaseTurnAnalyzer"),
        ("absent.onnx", "absent.onnx"),
    ],
)
def test_a_plug_in_that_cannot_load_is_one_line_before_any_work(replay, name, mentions):
    finished = replay("--analyzer", name)
    [line] = finished.err.splitlines()
    assert (finished.code, mentions in line, Path("results").exists()) == (2, True, False)


def test_the_documented_api_example_runs(replay):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / "plug-ins.md").read_text(), re.DOTALL)[1], names)
    stock = names["stock"]
    assert len(stock.outcomes) == 4
    slower = load_result(stock.folder, llm_latency=1.8)
    assert slower.summary["response_s"]["mean"] == pytest.approx(
        stock.summary["response_s"]["mean"] + 1, abs=1e-3
    )


def test_the_api_takes_a_strategy_factory_inside_a_running_loop_at_8_khz(tmp_path):
    def speech_timeout():
        from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy

        return SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.5, wait_for_transcript=False)

    async def notebook_cell():
        settings = {
            "clock": "fast",
            "cpu_scale": 0,
            "paced": 0,
            "limit": 1,
            "condition": "phone",
            "out": tmp_path,
        }
        return replay_from_python(analyzer=speech_timeout, baseline="far15", **settings)

    streaming, mine = asyncio.run(notebook_cell())
    assert mine.summary["commit_from_vad_s"]["p50"] == pytest.approx(0.7)
    assert streaming.outcomes[0].commit_s is not None
