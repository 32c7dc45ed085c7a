"""A real scheduler and real worker processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from harness.base.pool import Task
from harness.errors import BadInput, RunFailed
from harness.options import ReplayOptions
from harness.plan.analyzers import Timer
from harness.plan.grid import Configuration
from harness.running import cluster as cluster_module
from harness.running.cluster import cluster_pool
from harness.running.replay import run_replay
from scenarios.sets import load_bundled_set
from tests.running.test_calls import TIMER as QUICK_TIMER
from tests.running.test_calls import write_call
from tests.standins import model_folder

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
TIMER = [Configuration(Timer("timer:1", 1))]


def new_scheduler():
    return distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **LOOPBACK)


@pytest.fixture(scope="module")
def workers():
    """Each process, by the folder that is its cache."""
    return {}


@pytest.fixture(scope="module")
def address(tmp_path_factory, workers):
    """Two workers of two threads, each with a folder and a cache of its own."""
    with new_scheduler() as cluster, ExitStack() as stack:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--nthreads=2"]
        command += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        for folder in (tmp_path_factory.mktemp("worker") for _ in range(2)):
            environment = os.environ | {"REPLAY_CACHE": str(folder)}
            workers[folder] = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
            stack.callback(workers[folder].kill)
        cluster.wait_for_workers(2, timeout=60)
        yield cluster.scheduler_address


def test_a_worker_runs_one_task_at_a_time_however_many_threads_it_has(address):
    def work():
        began = time.monotonic()
        time.sleep(0.05)
        return os.getpid(), began, time.monotonic()

    with cluster_pool(address, TIMER, []) as pool:
        spans = sorted(pool.in_order([Task(work, "sleeping")] * 8))
    assert len(spans) == 8
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(spans))


def test_an_exception_on_a_worker_fails_the_run(address):
    with cluster_pool(address, TIMER, []) as pool, pytest.raises(RunFailed, match=r"dividing .*by zero"):
        pool.submit(Task(lambda: 1 / 0, "dividing"))()


def test_audio_that_a_worker_lacks_is_refused_up_front(address, tmp_path, monkeypatch):
    # A relative path is here and not in a worker's folder, as a file on another machine would be.
    monkeypatch.chdir(tmp_path)
    Path("only-here.wav").touch()
    silence = replace(load_bundled_set("bundled").silences[0], audio=Path("only-here.wav"))
    with (
        pytest.raises(BadInput, match=r"only-here\.wav.*same paths"),
        cluster_pool(address, TIMER, [silence]),
    ):
        pass


def test_a_worker_with_other_software_is_refused_before_a_run_is_opened(address, replay, monkeypatch):
    software = cluster_module.software() | {"onnxruntime": "0.1"}
    monkeypatch.setattr(cluster_module, "software", lambda: software)
    finished = replay("--cluster", address, "--analyzer", "timer:1", "--limit", 2)
    [line] = finished.err.splitlines()
    assert (finished.code, "onnxruntime" in line, Path("results").exists()) == (2, True, False)


def test_a_call_is_played_as_one_there_too(address, replay, tmp_path):
    arguments = (*QUICK_TIMER, "--scenarios", write_call(tmp_path))
    [here], [there] = replay(*arguments).runs, replay(*arguments, "--cluster", address, "--out", "there").runs
    assert Path(there["dir"], "events.jsonl").read_bytes() == Path(here["dir"], "events.jsonl").read_bytes()


def test_results_equal_the_local_ones_though_a_worker_is_killed(address, workers, tmp_path):
    model = model_folder(tmp_path / "model", {0.2: 0.1, 0.5: 0.95}, precision="int8")
    options = ReplayOptions(analyzer=["far15"], baseline="timer:1", model=model, limit=10, paced=0)
    options = replace(options, cpu_scale=0, jobs=1, out=tmp_path / "local")
    victim, saved = next(iter(workers.values())), []

    def advance():
        saved.append(victim.poll())
        if len(saved) == 2:
            victim.kill()
            victim.wait()

    spread = run_replay(replace(options, cluster=address, out=tmp_path / "cluster"), lambda *_: advance)
    assert saved == [None] * 2 + [-9] * 18
    for here, there in zip(run_replay(options), spread, strict=True):
        for file in ("events.jsonl", "silences.csv"):
            assert (there.folder / file).read_bytes() == (here.folder / file).read_bytes()
        assert json.loads((there.folder / "run.json").read_text())["machine"]["cluster"]["workers"] == 2
    assert all(list(cache.glob("encoders/*.onnx")) for cache in workers)


def test_a_scheduler_that_is_not_there_is_one_line(replay, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        finished = replay("--cluster", f"127.0.0.1:{unused.getsockname()[1]}", "--analyzer", "timer:1")
    [line] = finished.err.splitlines()
    assert (finished.code, "can't reach" in line, Path("results").exists()) == (2, True, False)


@pytest.mark.parametrize("mistyped", ["127.0.0.1", "127.0.0.1:port", "htp://127.0.0.1:8786"])
def test_a_mistyped_address_is_one_line(replay, mistyped):
    finished = replay("--cluster", mistyped, "--analyzer", "timer:1")
    [line] = finished.err.splitlines()
    assert (finished.code, "tcp://HOST:PORT" in line) == (2, True)


def test_a_cluster_with_no_workers_is_one_line(replay, monkeypatch):
    monkeypatch.setattr(cluster_module, "_WORKERLESS_S", 0)
    with new_scheduler() as cluster:
        finished = replay("--cluster", cluster.scheduler_address, "--analyzer", "timer:1")
    assert (finished.code, "no worker" in finished.err.splitlines()[-1]) == (2, True)
