"""Byte ranges of headset recordings from the AMI mirror, which refuses and cuts transfers now and then."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2

from scenarios.ami.excerpts import ReadRange, meeting_of
from scenarios.errors import ScenarioError

DEFAULT_MIRROR = "https://groups.inf.ed.ac.uk/ami/AMICorpusMirror/amicorpus"
# The authors allow an answer a minute too, and wait half a minute in all between tries.
ANSWER_WITHIN_S = 60.0
RETRY_WAITS_S = (1.0, 4.0, 10.0, 15.0, 30.0)
SAY_WAITING_AFTER_S = 5.0
_PASSING_STATUSES = {403, 408, 429, 500, 502, 503, 504}
_CHECK_PROXY = "check HTTPS_PROXY and ALL_PROXY, which take http:// or socks5:// addresses"


class _PassingFault(Exception):
    """Asking again may help."""


class Mirror:
    """Shared by the threads of one fetch. Closing it makes them all give up."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self.url = (os.environ.get("REPLAY_AMI_MIRROR") or DEFAULT_MIRROR).rstrip("/")
        self.host = urlsplit(self.url).netloc.rpartition("@")[2] or self.url
        try:
            self.client = httpx2.Client(
                follow_redirects=True, headers={"Accept-Encoding": "identity"}, timeout=ANSWER_WITHIN_S
            )
        except (ImportError, ValueError, httpx2.InvalidURL) as error:
            raise ScenarioError(f"can't reach {self.host} through this proxy; {_CHECK_PROXY}") from error
        self.closed = threading.Event()
        self.last_answer = time.monotonic()
        self.last_fault = ""
        self._notify = notify
        self._warned = threading.Lock()
        threading.Thread(target=self._tell_of_waits, daemon=True).start()

    @contextmanager
    def open(self, name: str) -> Iterator[ReadRange]:
        with closing(_RemoteFile(self, name)) as file:
            yield file.read

    def close(self) -> None:
        self.closed.set()
        self.client.close()

    def warn_of_whole_files(self) -> None:
        if self._warned.acquire(blocking=False):
            self._notify("warning: the mirror ignores byte ranges, so much more audio has to be downloaded")

    def _tell_of_waits(self) -> None:
        """A line once nothing has come for a while, and again each time that the wait has doubled."""
        patience_s = SAY_WAITING_AFTER_S
        while not self.closed.wait(SAY_WAITING_AFTER_S / 10):
            waited_s = time.monotonic() - self.last_answer
            if waited_s >= patience_s:
                self._notify(
                    f"Waiting for {self.host}: {self.last_fault or 'no answer'} for {waited_s:.0f} s"
                )
                patience_s *= 2
            elif waited_s < SAY_WAITING_AFTER_S:
                patience_s = SAY_WAITING_AFTER_S


class _RemoteFile:
    """A server that ignores Range sends the file from its start; that one answer then serves every read."""

    def __init__(self, mirror: Mirror, name: str) -> None:
        self._mirror, self._name = mirror, name
        self._size: int | None = None
        self._response: httpx2.Response | None = None
        self._pieces: Iterator[bytes] = iter(())
        self._piece, self._piece_at, self._sent_to = b"", 0, 0

    def read(self, first: int, stop: int) -> Iterator[bytes]:
        """After a fault, carries on from the last byte that arrived."""
        waits_s = list(RETRY_WAITS_S)
        while first < stop and (self._size is None or first < self._size):
            try:
                data = self._next_bytes(first, stop)
            except (httpx2.UnsupportedProtocol, httpx2.InvalidURL, httpx2.TooManyRedirects) as error:
                raise self._failure(str(error)) from error
            except (httpx2.TransportError, _PassingFault) as fault:
                self.close()
                self._mirror.last_fault = reason = str(fault) or type(fault).__name__
                if not waits_s or self._mirror.closed.wait(waits_s.pop(0)):
                    raise self._failure(reason) from fault
            else:
                waits_s = list(RETRY_WAITS_S)
                first += len(data)
                yield data

    def close(self) -> None:
        if self._response:
            self._response.close()
        self._response = None

    def _next_bytes(self, first: int, stop: int) -> bytes:
        if self._response and self._response.status_code == 206 and first >= self._sent_to:
            # Reading to the end frees the connection for the next range.
            next(self._pieces, None)
            self.close()
        if not self._response or first < self._piece_at:
            self._request(first, stop)
        while first >= self._piece_at + len(self._piece):
            if self._mirror.closed.is_set():
                raise self._failure("stopped")
            self._piece_at += len(self._piece)
            self._piece = next(self._pieces, b"")
            if not self._piece:
                raise _PassingFault("the transfer was cut")
            self._mirror.last_answer, self._mirror.last_fault = time.monotonic(), ""
        return self._piece[first - self._piece_at : stop - self._piece_at]

    def _request(self, first: int, stop: int) -> None:
        self.close()
        client, url = self._mirror.client, f"{self._mirror.url}/{meeting_of(self._name)}/audio/{self._name}"
        request = client.build_request("GET", url, headers={"Range": f"bytes={first}-{stop - 1}"})
        self._response = response = client.send(request, stream=True)
        if response.status_code in _PASSING_STATUSES:
            raise _PassingFault(f"HTTP {response.status_code}")
        if response.status_code == 206:
            sent = re.fullmatch(rf"bytes {first}-(\d+)/(\d+|\*)", response.headers.get("Content-Range", ""))
            if not sent:
                raise _PassingFault("it sent another range than was asked for")
            self._piece_at, self._sent_to, size = first, int(sent[1]) + 1, sent[2]
        elif response.status_code == 200:
            self._mirror.warn_of_whole_files()
            self._piece_at, size = 0, response.headers.get("Content-Length", "")
        else:
            raise self._failure(f"HTTP {response.status_code}")
        if size.isdigit():
            if self._size not in (None, int(size)):
                raise _PassingFault("the file changed size")
            self._size = int(size)
        self._piece, self._pieces = b"", response.iter_raw()

    def _failure(self, reason: str) -> ScenarioError:
        proxy = f"{_CHECK_PROXY}; or " if getproxies().keys() - {"no"} else ""
        return ScenarioError(
            f"can't get {self._name} from {self._mirror.host} ({reason}); {proxy}try again to resume, "
            "set REPLAY_AMI_MIRROR to another host, or give your own copy to `replay fetch --ami-dir`"
        )
