"""Loopback stand-ins for Hugging Face and the AMI mirror, with faults to inject.

with serve_hub() as hub:          # HF_ENDPOINT points at it until the block ends
    hub.add("owner/repo", "data/file.parquet", b"...", repo_type="dataset", revision="abc")
    hub.fail("file.parquet", 403, "cut")
"""

import hashlib
import json
import re
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler
from urllib.parse import unquote, urlsplit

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

    def fail(self, ending, *faults, method="GET"):
        """Spoil the next requests for a path with this ending: a status, "cut", "shifted", "slow" or None."""
        self._faults[ending, method] = list(faults)

    def next_fault(self, path, method="GET"):
        waiting = [
            faults
            for (ending, spoilt), faults in self._faults.items()
            if faults and path.endswith(ending) and spoilt == method
        ]
        return waiting[0].pop(0) if waiting else None

    def describe(self, path):
        """A status that ends the request early, if any, and headers."""
        return None, {}


class Hub(Host):
    """Large files redirect to storage, as on the real hub. `commit` gives a repository a history."""

    def __init__(self):
        super().__init__()
        self.tags_with_sha256 = True
        self.extra_headers = {}
        self._histories = {}

    def add(self, repo, name, data, *, repo_type="model", revision="main"):
        prefix = "/datasets" if repo_type == "dataset" else ""
        self.files[f"{prefix}/{repo}/resolve/{revision}/{name}"] = data

    def commit(self, repo, files):
        """Make these all the files of the main branch, and return the commit's id."""
        history = self._histories.setdefault(repo, [])
        history.insert(0, hashlib.sha1(f"{repo} {len(history)}".encode()).hexdigest())
        self.files = {path: data for path, data in self.files.items() if f"{repo}/resolve/main/" not in path}
        for name, data in files.items():
            self.add(repo, name, data)
            self.add(repo, name, data, revision=history[0])
        about = {"authors": [], "date": "2026-01-01T00:00:00.000Z", "title": "Upload", "message": ""}
        listed = json.dumps([{"id": commit, **about} for commit in history])
        self.files[f"/api/models/{repo}/commits/main"] = listed.encode()
        return history[0]

    def describe(self, path):
        data = self.files[path]
        etag = (hashlib.sha256 if self.tags_with_sha256 else hashlib.sha1)(data).hexdigest()
        named = re.search(r"/resolve/([0-9a-f]{40})/", path)
        latest = self._histories.get(path[1:].partition("/resolve/")[0], ["0" * 40])[0]
        headers = {"X-Repo-Commit": named[1] if named else latest, "ETag": f'"{etag}"'}
        if path.startswith("/storage/") or not path.endswith((".onnx", ".parquet")):
            return None, headers
        stored = f"/storage/{etag}/{path.rpartition('/')[2]}"
        self.files[stored] = data
        linked = {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(data), "Location": self.url + stored}
        return 302, headers | linked | self.extra_headers


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        host, path = self.server, unquote(urlsplit(self.path).path)
        with host.lock:
            host.requests.append((self.command, path, self.headers["Range"]))
            fault = host.refusal or host.next_fault(path, self.command)
        if self.headers["Authorization"] == "Bearer stale":
            return self._answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if fault == "slow":
            time.sleep(0.3)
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


class _Socks5(BaseRequestHandler):
    """Connects to ports of this machine only, and records them in `server.ports`."""

    def handle(self):
        self.request.recv(16)
        self.request.sendall(b"\x05\x00")
        port = int.from_bytes(self.request.recv(300)[-2:])
        self.server.ports.add(port)
        with socket.create_connection(("127.0.0.1", port)) as far, suppress(ConnectionError):
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


def serve_socks_proxy():
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), _Socks5)
    proxy.ports = set()
    return _running(proxy)


@contextmanager
def _running(host):
    thread = threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield host
    finally:
        host.shutdown()
        host.server_close()
