"""Loopback stand-ins for Hugging Face and the AMI mirror, with faults to inject.

with serve_hub() as hub:          # HF_ENDPOINT points at it until the block ends
    hub.add("owner/repo", "data/file.parquet", b"...", repo_type="dataset", revision="abc")
    hub.fail("file.parquet", 403, "cut")
"""

import hashlib
import re
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest


class Host(ThreadingHTTPServer):
    """Serves `files` by path, with ranges. `requests` and `served` record what was asked and sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []
        self.served = 0
        self.honours_ranges = True
        self.refusal = None
        self.lock = threading.Lock()
        self._faults = {}

    def fail(self, ending, *faults):
        """Spoil the next GETs of the path with this ending: a status, "cut", "shifted", or None for none."""
        self._faults[ending] = list(faults)

    def next_fault(self, path):
        waiting = [faults for ending, faults in self._faults.items() if faults and path.endswith(ending)]
        return waiting[0].pop(0) if waiting else None

    def describe(self, path):
        """A status that ends the request early, if any, and headers."""
        return None, {}


class Hub(Host):
    """Large files redirect to storage, as on the real hub."""

    def add(self, repo, name, data, *, repo_type="model", revision="main"):
        prefix = "/datasets" if repo_type == "dataset" else ""
        self.files[f"{prefix}/{repo}/resolve/{revision}/{name}"] = data

    def describe(self, path):
        data = self.files[path]
        sha256 = hashlib.sha256(data).hexdigest()
        revision = re.search(r"/resolve/([0-9a-f]{40})/", path)
        headers = {"X-Repo-Commit": revision[1] if revision else "0" * 40, "ETag": f'"{sha256}"'}
        if path.startswith("/storage/") or not path.endswith((".onnx", ".parquet")):
            return None, headers
        stored = f"/storage/{sha256}/{path.rpartition('/')[2]}"
        self.files[stored] = data
        linked = {"X-Linked-Etag": f'"{sha256}"', "X-Linked-Size": len(data), "Location": self.url + stored}
        return 302, headers | linked


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        host, path = self.server, unquote(self.path)
        with host.lock:
            host.requests.append((self.command, path, self.headers["Range"]))
            fault = host.refusal or (host.next_fault(path) if self.command == "GET" else None)
        if isinstance(fault, int):
            return self._answer(fault, {})
        if path not in host.files:
            return self._answer(404, {"X-Error-Code": "EntryNotFound"})
        status, headers = host.describe(path)
        if status:
            return self._answer(status, headers)
        data = host.files[path]
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if not (asked and host.honours_ranges):
            return self._answer(200, headers, data, fault)
        first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
        if first > last:
            return self._answer(416, {"Content-Range": f"bytes */{len(data)}"})
        first += 2 * (fault == "shifted")
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return self._answer(206, headers, data[first : last + 1], fault)

    do_HEAD = do_GET

    def _answer(self, status, headers, body=b"", fault=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        if self.command == "GET":
            with self.server.lock:
                self.server.served += len(body)
            self.wfile.write(body)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub():
    with _running(Hub()) as hub, hub_at(hub.url):
        yield hub


@contextmanager
def serve_mirror():
    with _running(Host()) as mirror, pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPLAY_AMI_MIRROR", mirror.url)
        yield mirror


@contextmanager
def hub_at(url):
    """Send every request of the hub's library to `url`, in this process and those it starts."""
    from huggingface_hub import constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", url)
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield


@contextmanager
def closed_port():
    """The address of a host that is missing."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@contextmanager
def _running(host):
    thread = threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield host
    finally:
        host.shutdown()
        host.server_close()
