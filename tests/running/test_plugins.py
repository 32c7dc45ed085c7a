import asyncio
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from analyzers.encoders import pipecat_model_path
from harness.api import load_result
from harness.api import replay as replay_from_python
from harness.errors import BadInput
from harness.options import AnalyzerOptions
from harness.pipeline.inspection import inspected
from harness.plan import plugins
from harness.plan.analyzers import SpeechTimeout
from harness.plan.grid import plan_grid
from harness.plan.plugins import Plugin
from harness.running import replay as runner
from harness.running.prepare import warn_of_placeholders
from harness.running.worker import replay_fast
from harness.store.read import load_run
from scenarios.passes import Pass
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


def test_only_code_that_is_not_known_to_just_compute_gets_the_real_clock(inspect_here):
    timer = "from analyzers.timer import *\n"
    sources = (
        THREE_LINES,
        timer + "def slow(): return TimerAnalyzer(params=TimerParams(stop_secs=6))",
        timer + "class Mine(TimerAnalyzer): pass",
        THREE_LINES + "class Mine(SpeechTimeoutUserTurnStopStrategy): pass\nstrategies.stop.append(Mine())",
    )
    planned = plan_grid([inspect_here(mine=source) for source in sources], AnalyzerOptions(), None)
    assert [each.clock for each in planned] == ["fast", "fast", "real", "real"]
    assert planned[1].after_s > 6.5


def test_a_smart_turn_file_works_as_it_is(replay):
    stock, copy = replay("--analyzer", "stock", "--analyzer", pipecat_model_path(), *QUICK, "--json").runs
    assert copy["name"] == "smart-turn-v3.2-cpu"
    assert copy["commit_s"] == stock["commit_s"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("1 / 0", "division by zero"), ("exit(0)", "SystemExit"), ("any(iter(int, 1))", "hung")],
)
def test_a_faulty_plug_in_fails_with_the_silences_id_and_keeps_what_finished(
    replay, monkeypatch, fault, cause
):
    if cause == "hung":
        monkeypatch.setattr(runner, "PATIENCE_S", 3)
    Path("faulty.py").write_text(FAULTY.format(fault=fault))
    finished = replay("--analyzer", "faulty.py", *QUICK, *["--traceback"] * (fault == "1 / 0"))
    first, second = load_bundled_set("bundled").limited(2).silences
    assert (finished.code, finished.out) == (1, "")
    assert re.search(f"{second.id}.*{cause}", finished.err)
    assert ('faulty.py", line 9' in finished.err) == (cause == "division by zero")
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
    exec(re.search(r"```python\n(.*?)```", (DOCS / "reference/plug-ins.md").read_text(), re.DOTALL)[1], names)
    stock = names["stock"]
    assert len(stock.outcomes) == 4
    slower = load_result(stock.folder, llm_latency=1.8)
    assert slower.summary["response_s"]["mean"] == pytest.approx(
        stock.summary["response_s"]["mean"] + 1, abs=1e-3
    )


def test_the_api_takes_a_strategy_factory_inside_a_running_loop_at_8_khz(tmp_path):
    def speech_timeout():
        from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy

        return SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.5)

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
    assert mine.summary["pipeline"] == streaming.summary["pipeline"] == "agent"
    assert mine.summary["commit_from_vad_s"]["p50"] == pytest.approx(0.7, abs=0.001)
    assert streaming.outcomes[0].commit_s is not None


KINDS = "from pipecat.turns.user_turn_strategies import *\n"
THREE_LINES = """
from pipecat.turns.user_start import MinWordsUserTurnStartStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

strategies = UserTurnStrategies(
    start=[MinWordsUserTurnStartStrategy(min_words=3)], stop=[SpeechTimeoutUserTurnStopStrategy()]
)
"""


def test_a_bots_own_strategies_are_a_baseline_and_the_llm_is_given_the_words_that_were_said(replay):
    Path("bot.py").write_text(THREE_LINES)
    flags = ("--baseline", "bot.py", "--analyzer", "speech-timeout:0.6", "--tag", "Digits", "--json")
    finished = replay(*QUICK[2:], *flags)
    mine, built_in = finished.runs
    assert (mine["name"], mine["pipeline"], mine["words"]) == ("bot", "agent", {"file": 2})
    assert mine["response_s"] == built_in["response_s"]
    assert "placeholders" not in finished.err
    for block in load_run(mine["dir"]).blocks():
        answered = [each["text"] for each in block.events if each["event"] == "llm_call" and each["at"] > 0]
        assert "digits" in block.labels["tags"]
        assert block.labels["text"].split(". ")[-1] in answered[0]


def test_a_users_strategy_is_not_given_placeholders_in_silence(caplog):
    silences = [replace(each, words_from="") for each in load_bundled_set("bundled").silences[:2]]
    mine, built_in = Plugin("mine", "mine.py", reads_words=True), SpeechTimeout("built in", 0.6)
    warn_of_placeholders(plan_grid([built_in, mine], AnalyzerOptions(), None), silences)
    assert "2 of 2 silences have no words, so mine will hear placeholders" in caplog.text


@pytest.fixture
def inspect_here(tmp_path, monkeypatch):
    """Writes files, and loads the first as a plug-in in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    # Not the test modules that this process has loaded.
    monkeypatch.setattr(plugins, "OUR_FOLDERS", [DOCS.parent])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def inspect(folder=".", **files):
        Path(folder).mkdir(exist_ok=True)
        for name, source in files.items():
            Path(folder, f"{name}.py").write_text(source)
        monkeypatch.setattr(plugins, "_imported", {})
        return inspected(plugins.find_plugin(f"{folder}/{next(iter(files))}.py"))

    return inspect


def test_an_aggregators_vad_and_timeout_are_the_runs_unless_a_flag_says_otherwise(inspect_here):
    mine = inspect_here(
        mine=THREE_LINES
        + """
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
vad = SileroVADAnalyzer(params=VADParams(stop_secs=0.8, min_volume=0.3))
params = LLMUserAggregatorParams(user_turn_strategies=strategies, vad_analyzer=vad, user_turn_stop_timeout=9)
"""
    )
    for flags, stop_secs in (({}, 0.8), ({"vad_stop_secs": 0.4}, 0.4)):
        [configuration] = plan_grid([mine], AnalyzerOptions(**flags), "fast", 0)
        assert (configuration.vad.min_volume, configuration.miss_s) == (0.3, 9 + stop_secs)
        [[events]] = replay_fast([configuration], Pass.of(load_bundled_set("bundled").silences[0]))
        stop, commit = (
            [each for each in events if each["event"] == name][-1] for name in ("vad_stop", "commit")
        )
        assert (stop["stop_secs"], commit["at"] - stop["at"]) == (stop_secs, pytest.approx(0.6, abs=0.001))
    with pytest.raises(BadInput, match=r"mine, which waits for transcripts, .* give --pipeline agent"):
        plan_grid([mine], AnalyzerOptions(pipeline="turns"), "fast")


def test_a_plug_ins_identity_covers_helpers_that_it_imports_only_later(inspect_here):
    source = THREE_LINES + "def _later():\n    import helper"
    first, same, edited = (inspect_here(mine=source, helper=f"WAIT = {wait}").code_hash for wait in (1, 1, 2))
    assert first == same != edited


def test_two_versions_of_a_bot_each_get_their_own_helpers(inspect_here):
    source = "def create():\n import tuning\n return tuning.make()"
    tuning = "from analyzers.timer import *\nmake = lambda: TimerAnalyzer(params=TimerParams(stop_secs={}))"
    old, new = (inspect_here(f"v{wait}", mine=source, tuning=tuning.format(wait)) for wait in (1, 2))
    assert [each.build().params.stop_secs for each in (old, new, old)] == [1, 2, 1]


def test_calls_never_share_a_strategy(inspect_here):
    mine = inspect_here(mine="import held\ndef create(): return held.strategies", held=THREE_LINES)
    assert mine.build().stop[0] is not mine.build().stop[0]
    strategies = mine.build()
    with pytest.raises(BadInput, match="can't share one UserTurnStrategies"):
        inspected(plugins.find_plugin(lambda: strategies))


def test_a_files_configuration_is_run_rather_than_a_class_in_it(inspect_here):
    source = (DOCS / "examples" / "after_digits.py").read_text().replace("def create", "def my_turns")
    assert len(inspect_here(mine=source).build().stop) == 2


def test_an_analyzer_may_have_no_backstop(inspect_here):
    assert inspect_here(mine=EXAMPLE.read_text().replace("float = 1.2", "float | None = None")).stop_secs == 0


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"mine": "from analyzers import Mine", "analyzers": "Mine = 1"}, "your `analyzers`, which clashes"),
        ({"mine": THREE_LINES + "import scenarios", "scenarios": ""}, "your `scenarios`, which clashes"),
        ({"mine": "import sys; sys.exit(0)"}, "SystemExit"),
        (
            {"mine": KINDS + "s = ExternalUserTurnStrategies()"},
            "its STT",
        ),
        (
            {"mine": KINDS + "s = FilterIncompleteUserTurnStrategies()"},
            "its LLM",
        ),
    ],
)
def test_what_cannot_be_replayed_says_why(inspect_here, files, cause):
    with pytest.raises(BadInput, match=cause):
        inspect_here(**files)


def test_an_audio_filter_is_in_front_of_the_vad(replay):
    Path("delay.py").write_text("""
from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
class Delay(BaseAudioFilter):
    async def start(self, sample_rate): self.held = bytes(sample_rate * 2 * 32 // 100)
    async def stop(self): pass
    async def process_frame(self, frame): pass
    async def filter(self, audio):
        self.held += audio
        audio, self.held = self.held[: len(audio)], self.held[len(audio) :]
        return audio
""")
    flags = ("--analyzer", "timer:0.4", "--audio-filter", "none", "--audio-filter", "delay.py", "--json")
    plain, delayed = replay(*QUICK, *flags).runs
    assert delayed["name"] == "timer:0.4 filter=delay"
    assert delayed["commit_s"]["p50"] - plain["commit_s"]["p50"] == pytest.approx(0.32, abs=0.04)
