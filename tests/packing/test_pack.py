import importlib
import json
import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

import pytest
from loguru import logger
from packaging.requirements import Requirement
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames.frames import SpeechControlParamsFrame

from analyzers import load_model
from analyzers.compat import PIPECAT_VERSIONS
from analyzers.rules import NEVER, FittedVad, Rule, RuleFile
from analyzers.scorer import Scorer, WordWeights, word_features
from harness.options import PackOptions
from harness.packing import pack_line, run_pack
from harness.pipeline.fast_clock import run_fast
from scenarios.sets import load_bundled_set
from scenarios.window import read_window
from tests.standins import model_folder

ROOT = Path(__file__).parents[2]
FITTED_VAD = FittedVad(confidence=0.7, start_secs=0.2, stop_secs=0.3, min_volume=0.5)
FITTED = {"scenarios": "/home/someone/acme-calls.csv", "held_out": {"split_rate": 0.09, "of": "acme-calls"}}


def rule_file(path, model, **rule):
    saved = RuleFile(
        format=2,
        rule=Rule(**{"commit": (NEVER, NEVER, 0), "eager": (0, 0, 0)} | rule),
        model=str(model),
        model_fingerprint=load_model(model).fingerprint,
        fitted=FITTED,
        conversations=("0123456789abcdef",),
    )
    path.write_text(saved.model_dump_json())
    return path


@pytest.fixture
def rule(tmp_path):
    return rule_file(tmp_path / "rule.json", model_folder(tmp_path / "acme-model"), vad=FITTED_VAD)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Unpacks a wheel into the current folder, where a replay and this process both find it."""

    def install(finished):
        assert finished.code == 0, finished.err
        packed = json.loads(finished.out)
        zipfile.ZipFile(packed["wheel"]).extractall(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(packed["package"])

    return install


def test_the_same_input_gives_the_same_wheel_wherever_it_lies_and_another_rule_another(replay, rule):
    os.utime(moved := rule_file(Path("other.json"), model_folder(Path("m")), vad=FITTED_VAD), (0, 0))
    for source, flags in ((rule, ["--out", "a"]), (moved, ["--out", "b"]), (rule, ["--backstop", 2])):
        assert replay("pack", source, *flags).code == 0
    [first], [second], [other] = (list(Path(folder).iterdir()) for folder in ("a", "b", "dist"))
    assert (first.name, first.read_bytes()) == (second.name, second.read_bytes())
    assert other.name != first.name


def test_the_metadata_has_the_fingerprint_and_figures_but_nothing_of_the_users(replay, rule, tmp_path):
    packed = json.loads(replay("pack", rule, "--json").out)
    wheel = zipfile.ZipFile(packed["wheel"])
    [metadata] = [wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/METADATA")]
    headers, about = metadata.split("\n\n")
    assert json.loads(about)["model_fingerprint"] == load_model("acme-model").fingerprint
    assert json.loads(about)["fitted"] == {"held_out": {"split_rate": 0.09}}
    assert [line for line in headers.splitlines() if "-Dist" in line] == [
        f"Requires-Dist: {PIPECAT_VERSIONS}"
    ]
    assert PIPECAT_VERSIONS in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    everything = b"".join(map(wheel.read, wheel.namelist()))
    assert not [text for text in ("acme", str(tmp_path), "0123456789abcdef") if text.encode() in everything]


@pytest.mark.parametrize("flag", ["--backstop", "--vad-stop-secs"])
def test_figures_are_left_out_when_the_rule_is_no_longer_as_fitted(replay, rule, flag):
    assert json.loads(replay("pack", rule, flag, 2, "--json").out)["fitted"] is None


def test_it_exposes_the_rules_vad_and_warns_once_of_another(replay, rule, installed):
    detector = installed(replay("pack", rule, "--name", "fitted-vad", "--json"))
    assert VADParams(stop_secs=0.3, min_volume=0.5) == detector.VAD_PARAMS

    def warnings(vad):
        strategy, found = detector.stop_strategy(), []
        sink = logger.add(found.append, level="WARNING", format="{message}")
        for _ in range(2):
            run_fast(strategy.process_frame(SpeechControlParamsFrame(vad_params=vad)))
        logger.remove(sink)
        return found

    assert warnings(detector.VAD_PARAMS) == []
    [warning] = warnings(VADParams(stop_secs=0.3))
    assert "min_volume=0.6, not 0.5" in warning


def test_two_names_live_side_by_side_and_the_pack_line_makes_what_it_names(replay, installed):
    folder = str(model_folder(Path("my model")))
    vad = VADParams(stop_secs=0.4).model_dump()
    lines = (
        pack_line("far10", model=folder),
        pack_line("far15+far15_gen30", model=folder, backstop=2, vad=vad),
    )
    one, two = (
        installed(replay(*shlex.split(line)[1:], "--name", f"side_{number}", "--json"))
        for number, line in enumerate(lines)
    )
    first, second = (each.stop_strategy().turn_analyzer.params for each in (one, two))
    assert (first.rule.commit, first.rule.eager, first.stop_secs) == ((0.92, 0.98, 0.86), None, 3)
    assert (second.rule.commit, second.rule.eager) == ((0.98, 0.88, 0.8), (0.84, 0.56, 0.42))
    assert (second.stop_secs, two.VAD_PARAMS.stop_secs) == (2, 0.4)


@pytest.mark.parametrize("name", ["named", "worded"])
def test_a_replay_of_the_wheel_decides_as_the_rule_that_it_came_from(replay, installed, name):
    source, pipeline = "far15+far15_gen30", []
    if name == "worded":
        scorer = Scorer(words=WordWeights(slope=-1, bias=1, hashed=dict.fromkeys(word_features("4 2"), 0.5)))
        rule = {"commit": (0.9, 0.7, 0.5), "ask_once": True, "hold_s": 0.4, "scorer": scorer}
        source, pipeline = rule_file(Path("rule.json"), "conversation", **rule), ["--pipeline", "agent"]
    installed(replay("pack", source, "--name", name, "--json"))
    both = ["--analyzer", source, "--analyzer", f"{name}:stop_strategy", "--baseline", "none", *pipeline]
    quick = ["--limit", 4, "--paced", 0, "--jobs", 1, "--clock", "fast", "--cpu-scale", 0, "--json"]
    assert replay(*both, *quick).code == 0
    runs = list(Path("results").iterdir())

    def decisions(run):
        events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
        return [event for event in events if event["event"] in ("score", "eager", "cancel", "commit")]

    named, packed = map(decisions, runs)
    assert named == packed
    assert {"score", "commit"} <= {event["event"] for event in named}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["stock"], "stock has no rule to pack"),
        (["timer:1"], "no rule to pack"),
        (["missing.json"], "can't read the rule file"),
        (["far15", "--name", "my detector"], "can't be imported"),
        (["far15", "--name", "class"], "can't be imported"),
        (["far15", "--name", "pipecat"], "belongs to another package"),
        (["far15", "--name", "json"], "belongs to another package"),
        (["far15", "--out", __file__], "not a writable folder"),
    ],
)
def test_bad_input_gets_a_line_and_no_wheel(replay, arguments, cause):
    finished = replay("pack", *arguments)
    assert (finished.code, finished.err.count("\n")) == (2, 1)
    assert cause in finished.err
    assert not Path("dist").exists()


def test_a_wheel_over_the_limit_is_refused(replay, rule, monkeypatch):
    monkeypatch.setattr("harness.packing.MAX_WHEEL_MB", 0.01)
    assert "over the limit" in replay("pack", rule).err
    assert not Path("dist").exists()


def test_out_may_start_with_a_tilde_as_it_does_in_a_project_file(replay, rule, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert replay("pack", rule, "--out=~/wheels").code == 0
    assert len(list(tmp_path.glob("home/wheels/*.whl"))) == 1


UNTIL_ONNXRUNTIME = """
import os, runpy, sys

def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(stop)
runpy.run_path(sys.argv[1])
"""


def test_in_the_docs_bot_telemetry_is_off_before_onnxruntime_loads(replay, rule, tmp_path):
    zipfile.ZipFile(json.loads(replay("pack", rule, "--json").out)["wheel"]).extractall(tmp_path)
    command = [sys.executable, "-c", UNTIL_ONNXRUNTIME, ROOT / "docs/examples/bot.py"]
    assert subprocess.check_output(command, env={}, cwd=tmp_path, text=True) == "1\n"


def test_telemetry_events_are_stopped_where_onnxruntime_was_loaded_first(
    replay, rule, installed, monkeypatch
):
    stopped = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: stopped.append(True))
    installed(replay("pack", rule, "--name", "loaded-late", "--json"))
    assert stopped


def brought_by(name, found):
    """The top-level files and folders of a distribution and of all that it requires."""
    try:
        package = distribution(name)
    except PackageNotFoundError:  # a stand-in for Pipecat's resampler, made of soxr
        if spec := find_spec(name.replace("-", "_")):
            found[name] = [Path(spec.origin)]
            brought_by("soxr", found)
        return found
    found[name] = {package.locate_file(file.parts[0]) for file in package.files if file.parts[0][0] != "."}
    for each in map(Requirement, package.requires or ()):
        if each.name not in found and (not each.marker or each.marker.evaluate({"extra": ""})):
            brought_by(each.name, found)
    return found


def test_the_docs_bot_runs_with_only_pipecat_its_own_analyzers_and_a_read_only_home(tmp_path):
    source = rule_file(tmp_path / "rule.json", "bundled")
    wheel = Path(run_pack(str(source), PackOptions(out=tmp_path))["wheel"])
    assert wheel.stat().st_size <= 12e6

    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "env")}))
    for path in set().union(*brought_by("pipecat-ai", {}).values()):
        if path.name != "__pycache__":
            (packages / path.name).symlink_to(path)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", "-q"]
    subprocess.run([*pip, wheel], check=True)

    app, home = tmp_path / "app", tmp_path / "home"
    app.mkdir()
    home.mkdir(0o555)
    (app / "analyzers.py").write_text("MINE = True")
    (app / "main.py").write_text(Path(__file__).with_name("lone_bot.py").read_text())
    turn_end = next(each for each in load_bundled_set("bundled").silences if each.is_turn_end)
    window = read_window(turn_end, after_s=0.6)
    (app / "speech.pcm").write_bytes(window.samples[window.offset - 16000 :].tobytes())
    command = [python, "-B", app / "main.py", ROOT / "docs/examples/bot.py", app / "speech.pcm"]
    # The audit hook can't see onnxruntime's own code, which must not report from a test whatever breaks.
    environment = {"HOME": str(home), "ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "messages": [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Early."}],
        "side_effects": [],
        "scored_at_8k": 1,
        "own_analyzers": True,
    }
