import asyncio
import json
import signal
import socket
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

from analyzers import TurnAnalyzerEagerUserTurnStopStrategy
from analyzers.asking import AskingParams
from analyzers.http_analyzer import HttpTurnAnalyzer
from analyzers.server.client import parse_address
from harness.options import ReplayOptions
from harness.plan.analyzers import Remote
from harness.plan.names import find_analyzer
from harness.running.prepare import prepared
from scenarios.sets import load_bundled_set
from scenarios.window import read_window
from tests.analyzers.calls import Call
from tests.commands import silence_rows
from tests.servers import closed_port
from tests.serving.running import serve_command, serving
from tests.standins import write_encoder, write_heads

QUICK = ("--baseline", "none", "--paced", 0, "--jobs", 1, "--limit", 2, "--json")


def pipecats_probability(samples, rate):
    analyzer = LocalSmartTurnAnalyzerV3()
    analyzer.set_sample_rate(rate)
    analyzer.append_audio(samples.tobytes(), True)
    return asyncio.run(analyzer.analyze_end_of_turn())[1].probability


def test_it_serves_pipecats_own_probabilities_until_ctrl_c():
    speech = read_window(load_bundled_set("bundled").silences[0], after_s=0.2).samples.astype(np.int16)
    with serve_command() as server:
        for samples, rate in (
            (speech[-128_000:], 16000),
            (speech[-20_000:], 16000),
            (speech[-40_000::2], 8000),
        ):
            expected = pipecats_probability(samples, rate)
            assert server.predict(samples / 32768, sample_rate=rate).body["probability"] == expected
            assert server.pcm(samples.tobytes(), f"?sample_rate={rate}").body["probability"] == expected
        server.process.send_signal(signal.SIGINT)
        assert (server.process.wait(20), server.process.stderr.read()) == (130, "Stopped.\n")


def test_a_stuck_model_is_a_503_and_then_exit_code_70():
    prelude = (
        "import time, analyzers.server.app as app, harness.cli.serve as serve\n"
        "app.INFERENCE_DEADLINE_S = 0.1\n"
        "serve.load_scorer = lambda path: lambda audio, rate: time.sleep(100 * float(audio[0]))"
    )
    with serve_command(prelude=prelude) as server:
        assert server.predict([1]).status == 503
        assert server.process.wait(20) == 70


def test_a_busy_port_is_one_line(replay):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = replay("serve", "--port", taken.getsockname()[1])
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "already in use" in done.err


@pytest.mark.parametrize(
    ("model", "cause"), [("far15", "no clip model"), ("gone.onnx", "gone.onnx"), ("heads.onnx", "Smart Turn")]
)
def test_a_model_that_cannot_be_served_is_one_line(replay, model, cause):
    write_heads(Path("heads.onnx"))
    done = replay("serve", "--port", 0, "--model", model)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert cause in done.err


def test_a_call_outlives_its_server(tmp_path):
    failures, scores = [], []
    with serve_command("--model", write_encoder(tmp_path / "tiny.onnx")) as server:
        analyzer = HttpTurnAnalyzer(server.url, params=AskingParams(stop_secs=0.6, wait_secs=10))
        analyzer.on_failure, analyzer.on_score = failures.append, scores.append

        async def script(caller):
            await caller.turn(0.7)
            server.process.kill()
            server.process.wait()
            await caller.turn(0.7)

        strategy = TurnAnalyzerEagerUserTurnStopStrategy(turn_analyzer=analyzer, wait_for_transcript=False)
        caller = Call(strategy, 16000, 0.2, 30)
        asyncio.run(caller.run(script))
    _, after_the_kill = [at for name, at in caller.events if name == "stop"]
    assert (len(scores), failures, after_the_kill) == (1, ["no connection"], 0.6)


def test_a_run_whose_server_is_killed_finishes_and_counts_the_failures(replay, tmp_path):
    def kill_once_the_run_has_begun():
        while server.process.poll() is None:
            if any(tmp_path.glob("results/*/run.json")):
                server.process.kill()
            time.sleep(0.05)

    with serve_command("--model", write_encoder(tmp_path / "tiny.onnx")) as server:
        threading.Thread(target=kill_once_the_run_has_begun).start()
        (run,) = replay("--analyzer", server.url.replace("//", "//user:secret@"), *QUICK).runs
    assert (run["name"], run["model"], run["clock"]) == (server.url, "tiny", "real")
    assert run["server_failures"] >= 2
    assert [row["ended_by"] for row in silence_rows(run["dir"]) if row["label"] == "complete"] == ["backstop"]
    assert not any("secret" in f"{path}{path.read_text()}" for path in Path(run["dir"]).iterdir())


def test_local_grace_runs_on_the_fast_clock(replay):
    (run,) = replay("--analyzer", "grace", "--cpu-scale", 0, *QUICK).runs
    assert (run["name"], run["model"], run["clock"]) == ("grace", "smart-turn-v3.2-cpu", "fast")
    assert run["commit_s"]["p50"] >= 0.4


def test_the_manuals_example_builds_both_analyzers():
    page, names = (Path(__file__).parents[2] / "docs/reference/serving.md").read_text(), {}
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    assert [names[name].params.stop_secs for name in ("remote", "grace", "local_grace")] == [3.0, 3.5, 2.5]


def test_a_server_that_is_down_is_bad_input_except_for_grace(replay):
    with closed_port() as url:
        done = replay("--analyzer", url.replace("//", "//user:secret@"), *QUICK)
        assert prepared(find_analyzer(f"grace:{url}", ReplayOptions())).name == f"grace:{url}"
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "replay serve" in done.err and "secret" not in done.err
    assert not Path("results").exists()


@pytest.mark.parametrize("prefix", ["", "grace:"])
def test_the_fast_clock_is_refused_for_a_server(replay, prefix):
    with serving() as server:
        done = replay("--analyzer", prefix + server.url, "--clock", "fast", *QUICK)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "fast clock" in done.err


@pytest.mark.parametrize("address", ["https://user:secret@private.invalid", "http://127.0.0.1:9/secret"])
def test_what_a_run_stores_names_no_other_machine_and_no_secret(address):
    # Only described: nothing connects to it.
    detector = Remote("", parse_address(address), False, stop_secs=3.0)
    stored = json.dumps(detector.describe()) + repr(detector)
    assert "server-" in stored and "secret" not in stored and "private" not in stored
