import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.commands import silence_rows

ARGUMENTS = ["--analyzer", "timer:1", "--baseline", "none", "--paced", "0", "--limit", "24", "--jobs", "1"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_stopped_replay_leaves_no_worker_and_resumes(replay, tmp_path, how):
    running = subprocess.Popen(
        [sys.executable, "-m", "harness", *ARGUMENTS],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test runner started in the background passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: any(log.stat().st_size for log in tmp_path.glob("results/*/events.jsonl")))
    children = psutil.Process(running.pid).children(recursive=True)
    [folder] = tmp_path.glob("results/*")

    running.send_signal(signal.SIGSTOP)
    second = replay(*ARGUMENTS)
    running.send_signal(signal.SIGCONT)
    assert (second.code, "another replay is writing" in second.err) == (2, True)

    if how == "kill":
        running.kill()
    else:
        os.killpg(running.pid, signal.SIGINT)
    errors = running.communicate(timeout=60)[1]
    wait_until(lambda: not any(map(is_alive, children)))
    if how == "ctrl-c":
        assert (running.returncode, "Traceback" in errors) == (130, False)
        assert json.loads((folder / "run.json").read_text())["status"] == "interrupted"

    saved = (folder / "events.jsonl").read_bytes()
    assert "resumed after" in replay(*ARGUMENTS).err
    assert (folder / "events.jsonl").read_bytes().startswith(saved)
    assert len({row["id"] for row in silence_rows(folder)}) == 24
