"""Servers on free loopback ports: in this process with a scripted model, or as the real command."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from analyzers.server.app import TurnServer
from analyzers.server.wire import Answer


@dataclass
class Reply:
    status: int
    body: dict
    headers: dict


@dataclass
class Served:
    port: int
    process: subprocess.Popen | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send(self, method, path, body=None, headers=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=20)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, json.loads(response.read()), dict(response.headers))

    def predict(self, audio=(0.0,), **fields):
        return self.send("POST", "/predict", json.dumps({"audio": list(audio), **fields}))

    def pcm(self, body, query="", kind="audio/pcm"):
        return self.send("POST", f"/predict{query}", body, {"Content-Type": kind})


def first_sample(audio, sample_rate):
    return Answer.of(abs(float(audio[0])))


@contextmanager
def serving(score=first_sample, loaded=None):
    """With `loaded`, an event, the model takes until it is set to load."""
    ready, loop = threading.Event(), asyncio.new_event_loop()

    def load():
        if loaded:
            loaded.wait()
        return score

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        served = Served(listener.getsockname()[1])
        served.ready = ready
        task = loop.create_task(TurnServer("scripted", load).serve(listener, ready.set))
        thread = threading.Thread(target=run)
        thread.start()
        try:
            assert loaded or ready.wait(20)
            yield served
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()


@contextmanager
def serve_command(*arguments, prelude="pass"):
    script = f"{prelude}\nimport sys, harness.cli.main as cli; sys.exit(cli.main())"
    command = [sys.executable, "-c", script, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            found = re.match(r"Serving \S+ on http://127.0.0.1:(\d+)", line)
            assert found, line
            yield Served(int(found[1]), process)
        finally:
            process.kill()
