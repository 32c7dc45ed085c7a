"""`replay serve` beside its model alone, then under load and bad bodies: `python benchmarks/serve.py`."""

import gzip
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from statistics import median

import numpy as np
import psutil

from analyzers.encoders import pipecat_model_path
from analyzers.server.wire import MAX_BODY_BYTES
from harness.cli.serve import load_scorer

HOST = "127.0.0.1"
TARGET_MS = 15
ROUNDS = 40
CLIENTS = 12
REQUESTS_EACH = 8
PATIENCE_S = 15


@contextmanager
def running_server() -> Iterator[tuple[int, psutil.Process]]:
    script = "import sys, harness.cli.main as cli; sys.exit(cli.main())"
    command = [sys.executable, "-c", script, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            ready = process.stderr.readline()
            yield int(ready.rpartition(":")[2].split()[0]), psutil.Process(process.pid)
        finally:
            process.terminate()


def send(port: int, body: bytes | None = None, headers: dict[str, str] | None = None) -> int:
    """POST /predict, or with no body GET /health, on a new connection."""
    with closing(HTTPConnection(HOST, port, timeout=PATIENCE_S)) as connection:
        connection.request(*(("POST", "/predict") if body else ("GET", "/health")), body, headers or {})
        response = connection.getresponse()
        response.read()
        return response.status


def stall(port: int) -> int:
    with socket.create_connection((HOST, port), PATIENCE_S) as connection, HTTPResponse(connection) as reply:
        connection.sendall(b'POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n{"audio": [')
        reply.begin()
        return reply.status


def took_ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def print_overhead(port: int, audio: np.ndarray, body: bytes) -> None:
    score, pcm = load_scorer(pipecat_model_path()), (audio * 32768).astype("<i2").tobytes()
    ways: dict[str, Callable[[], object]] = {
        "JSON": lambda: send(port, body),
        "raw PCM": lambda: send(port, pcm, {"Content-Type": "audio/pcm"}),
    }
    assert {way() for way in ways.values()} == {200}
    ways["alone"] = lambda: score(audio, 16000)
    rounds = [{name: took_ms(way) for name, way in ways.items()} for _ in range(ROUNDS)]
    print(f"8 s of audio, median of {ROUNDS}; the JSON body is {len(body) / 1e6:.1f} MB")
    print(f"  {'features and model':20} {median(each['alone'] for each in rounds):6.1f} ms")
    for name in ("JSON", "raw PCM"):
        over = median(each[name] - each["alone"] for each in rounds)
        target = f" (target: {TARGET_MS})" if name == "JSON" else ""
        print(f"  {name:20} {median(each[name] for each in rounds):6.1f} ms, {over:.1f} over{target}")


def print_load(name: str, request: Callable[[], int], count: int, port: int, server: psutil.Process) -> None:
    """`count` requests from `CLIENTS` threads, while this one watches /health and the server's memory."""
    statuses: Counter[int] = Counter()
    health_ms, rss = [], [server.memory_info().rss]
    with ThreadPoolExecutor(CLIENTS) as clients:
        answered: list[int] = []
        work = [clients.submit(took_ms, lambda: answered.append(request())) for _ in range(count)]
        deadline = time.monotonic() + PATIENCE_S
        while not all(each.done() for each in work) and time.monotonic() < deadline:
            health_ms.append(took_ms(lambda: statuses.update([send(port)])))
            rss.append(server.memory_info().rss)
            time.sleep(0.01)
        reply_ms = median(each.result(0) for each in work)
    assert set(statuses) <= {200}, f"/health gave {statuses}"
    counts = ", ".join(f"{n} x {status}" for status, n in sorted(Counter(answered).items()))
    print(
        f"  {name:20} {counts:22} {reply_ms:8.0f} {max(health_ms, default=0):11.0f} "
        f"{max(rss) / 1e6:8.0f} {server.memory_info().rss / 1e6:9.0f}"
    )


def main() -> None:
    audio = np.random.default_rng(0).integers(-8000, 8000, 8 * 16000).astype(np.float32) / 32768
    body = json.dumps({"audio": audio.tolist(), "sample_rate": 16000}).encode()
    oversized = bytes(MAX_BODY_BYTES + 1)
    endless = b'{"audio": [' + b"0," * (MAX_BODY_BYTES // 2 - 20) + b"0]}"
    unfinished = b'{"audio": [' + b"0.12345678901234567890123," * 760_000
    compressed = gzip.compress(endless)
    with running_server() as (port, server):
        print_overhead(port, audio, body)
        print(f"\n{CLIENTS} clients at once; the server holds {server.memory_info().rss / 1e6:.0f} MB before")
        print(f"  {'bodies':20} {'statuses':22} reply ms  /health max  peak MB  after MB")
        loads: dict[str, Callable[[], int]] = {
            "good": lambda: send(port, body),
            "oversized": lambda: send(port, oversized),
            "10 million samples": lambda: send(port, endless),
            "malformed, 20 MB": lambda: send(port, unfinished),
            "the same again": lambda: send(port, unfinished),
            "compressed": lambda: send(port, compressed, {"Content-Encoding": "gzip"}),
        }
        for name, request in loads.items():
            print_load(name, request, CLIENTS * REQUESTS_EACH, port, server)
        print_load("stalled", lambda: stall(port), CLIENTS, port, server)


if __name__ == "__main__":
    main()
