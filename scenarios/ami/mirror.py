"""Byte ranges of headset recordings from the AMI mirror, which refuses and cuts transfers now and then."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2

from scenarios.ami.headsets import ReadRange
from scenarios.errors import ScenarioError

DEFAULT_MIRROR = "https://groups.inf.ed.ac.uk/ami/AMICorpusMirror/amicorpus"
# A host that has given nothing is probably down. One that has given something is worth waiting for.
FIRST_PATIENCE_S, LATER_PATIENCE_S = 5.0, 45.0
FIRST_WAIT_S, LONGEST_WAIT_S = 0.25, 10.0
_PASSING_STATUSES = {403, 408, 429, 500, 502, 503, 504}


class _PassingFault(Exception):
    """Asking again may help."""


class Mirror:
    """Shared by the threads of one fetch. Setting `stopped` makes them all give up."""

    def __init__(self, client: httpx2.Client, stopped: threading.Event, warn: Callable[[str], None]) -> None:
        self.url = (os.environ.get("REPLAY_AMI_MIRROR") or DEFAULT_MIRROR).rstrip("/")
        self.client = client
        self.stopped = stopped
        self.patience_s = FIRST_PATIENCE_S
        self.warn = warn

    @contextmanager
    def open(self, meeting: str, name: str) -> Iterator[ReadRange]:
        file = _RemoteFile(self, meeting, name)
        try:
            yield file.read
        finally:
            file.hang_up()


@contextmanager
def connect(stopped: threading.Event, warn: Callable[[str], None]) -> Iterator[Mirror]:
    with httpx2.Client(follow_redirects=True, headers={"Accept-Encoding": "identity"}) as client:
        yield Mirror(client, stopped, warn)


class _RemoteFile:
    """A server that ignores Range sends the file from its start; that one answer then serves every read."""

    def __init__(self, mirror: Mirror, meeting: str, name: str) -> None:
        self._mirror, self._name = mirror, name
        self._url = f"{mirror.url}/{meeting}/audio/{name}"
        self._size: int | None = None
        self._response: httpx2.Response | None = None
        self._pieces: Iterator[bytes] = iter(())
        self._piece, self._piece_at, self._sent_to = b"", 0, 0

    def read(self, first: int, stop: int) -> Iterator[bytes]:
        """After a fault, carries on from the last byte that arrived."""
        deadline, wait_s = None, FIRST_WAIT_S
        while first < stop and (self._size is None or first < self._size):
            try:
                data = self._next_bytes(first, stop)
            except (httpx2.TransportError, _PassingFault) as fault:
                self.hang_up()
                deadline = deadline or time.monotonic() + self._mirror.patience_s - self._waited_for(fault)
                if time.monotonic() + wait_s > deadline or self._mirror.stopped.wait(wait_s):
                    raise self._failure(str(fault) or type(fault).__name__) from fault
                wait_s = min(2 * wait_s, LONGEST_WAIT_S)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise self._failure(str(error)) from error
            else:
                self._mirror.patience_s = LATER_PATIENCE_S
                deadline, wait_s = None, FIRST_WAIT_S
                first += len(data)
                yield data

    def hang_up(self) -> None:
        if self._response:
            self._response.close()
        self._response = None

    def _waited_for(self, fault: Exception) -> float:
        return self._timeout_s() if isinstance(fault, httpx2.TimeoutException) else 0

    def _timeout_s(self) -> float:
        return max(FIRST_PATIENCE_S, self._mirror.patience_s / 3)

    def _next_bytes(self, first: int, stop: int) -> bytes:
        if self._response and self._response.status_code == 206 and first >= self._sent_to:
            # Reading to the end frees the connection for the next range.
            next(self._pieces, None)
            self.hang_up()
        if not self._response or first < self._piece_at:
            self._request(first, stop)
        while first >= self._piece_at + len(self._piece):
            if self._mirror.stopped.is_set():
                raise self._failure("stopped")
            self._piece_at += len(self._piece)
            self._piece = next(self._pieces, b"")
            if not self._piece:
                raise _PassingFault("the transfer was cut")
        return self._piece[first - self._piece_at : stop - self._piece_at]

    def _request(self, first: int, stop: int) -> None:
        self.hang_up()
        client, headers = self._mirror.client, {"Range": f"bytes={first}-{stop - 1}"}
        request = client.build_request("GET", self._url, headers=headers, timeout=self._timeout_s())
        self._response = response = client.send(request, stream=True)
        if response.status_code in _PASSING_STATUSES:
            raise _PassingFault(f"HTTP {response.status_code}")
        if response.status_code == 206:
            sent = re.fullmatch(rf"bytes {first}-(\d+)/(\d+|\*)", response.headers.get("Content-Range", ""))
            if not sent:
                raise _PassingFault("it sent another range than was asked for")
            self._piece_at, self._sent_to, size = first, int(sent[1]) + 1, sent[2]
        elif response.status_code == 200:
            self._mirror.warn("the mirror ignores byte ranges, so much more audio has to be downloaded")
            self._piece_at, size = 0, response.headers.get("Content-Length", "")
        else:
            raise self._failure(f"HTTP {response.status_code}")
        if size.isdigit():
            if self._size not in (None, int(size)):
                raise _PassingFault("the file changed size")
            self._size = int(size)
        self._piece, self._pieces = b"", response.iter_raw()

    def _failure(self, reason: str) -> ScenarioError:
        host = urlsplit(self._url).netloc.rpartition("@")[2] or self._mirror.url
        return ScenarioError(
            f"can't get {self._name} from {host} ({reason}); try again to resume, "
            "set REPLAY_AMI_MIRROR to another host, or give your own copy to `replay fetch --ami-dir`"
        )
