"""Files from Hugging Face, checked against their hashes on every use.

`huggingface_hub` downloads, locks and retries. It is imported only when a connection is needed.
"""

import errno
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from analyzers.errors import AnalyzerError
from analyzers.files import cache_dir, sha256_of, write_atomically, writing_to_cache

if TYPE_CHECKING:
    from huggingface_hub import HfApi, HfFileMetadata

# What `hf_hub_download` allows an answer when it tries again.
_ANSWER_WITHIN_S = 60
SAY_WAITING_AFTER_S = 5.0
# The library retries these answers to a HEAD, but to a GET only some, in some of its calls.
_PASSING_STATUSES = (403, 429, 500, 502, 503, 504)
_GET_WAITS_S = (1, 4)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_log = logging.getLogger("turn_replay")
_library_in_use = threading.Lock()
T = TypeVar("T")


class NotFetched(AnalyzerError):
    """A host didn't give the file that was asked for."""


class NotOnHub(NotFetched):
    """The hub answered that it has no such file or revision."""


@dataclass(frozen=True)
class HubFile:
    """A file of a hub repository. One with no `sha256` is checked against the hash it arrived with.

    It is kept in a folder named `folder`, or else after its revision: plain files, so a cache can be copied.
    """

    repo: str
    name: str
    repo_type: Literal["model", "dataset"] = "model"
    revision: str = "main"
    sha256: str | None = None
    folder: str | None = None

    @property
    def path(self) -> Path:
        return self._local_dir / self.name

    def get(self) -> Path:
        """The file, downloaded on first use. A copy that is there opens no connection, even if damaged."""
        if not self.is_cached():
            return self.fetch()
        if not self.is_intact():
            raise AnalyzerError(f"{self.path} is damaged; delete it and try again, or run `replay fetch`")
        return self.path

    def is_cached(self) -> bool:
        """Whether a download has finished, whatever has become of the file since."""
        return self.path.is_file() and (self.sha256 is not None or self._hash_record.is_file())

    def is_intact(self) -> bool:
        return self.is_cached() and sha256_of(self.path) == (
            self.sha256 or self._hash_record.read_text("ascii", "replace")
        )

    def fetch(self, *, refresh: bool = False) -> Path:
        """Download the file, unless an intact copy is there and will do."""
        with writing_to_cache():
            if self.is_cached():
                if not refresh and self.is_intact():
                    return self.path
                self.path.unlink(missing_ok=True)
            self._local_dir.mkdir(parents=True, exist_ok=True)
            ask_hub(f"{self.name} of {self.repo}", self._download)
            sha256 = sha256_of(self.path)
            if self.sha256 not in (None, sha256):
                self.path.unlink(missing_ok=True)
                raise NotFetched(
                    f"{self.name} from {hub_host()} has SHA-256 {sha256[:12]}, not {str(self.sha256)[:12]}, "
                    "and was not kept; try again, or set HF_ENDPOINT to a host with the original"
                )
            write_atomically(self._hash_record, sha256.encode())
        return self.path

    def describe(self) -> "HfFileMetadata":
        """Its size and commit, and as `etag` a large file's SHA-256, without downloading it."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(
            self.repo, self.name, repo_type=self.repo_type, revision=self.revision, endpoint=_endpoint()
        )
        return ask_hub(
            f"{self.name} of {self.repo}",
            lambda api: get_hf_file_metadata(
                url, api.token, _ANSWER_WITHIN_S, endpoint=api.endpoint, retry_on_errors=True
            ),
        )

    def hash_on_hub(self) -> str:
        """Its SHA-256. Only a host that doesn't give that as the file's tag has to send the file."""
        if re.fullmatch("[0-9a-f]{64}", etag := self.describe().etag or ""):
            return etag
        copy = replace(self, folder=".checked").fetch(refresh=True)
        try:
            return sha256_of(copy)
        finally:
            copy.unlink()

    def size(self) -> int:
        return self.describe().size or 0

    def _download(self, api: "HfApi") -> None:
        api.hf_hub_download(
            self.repo,
            self.name,
            repo_type=self.repo_type,
            revision=self.revision,
            local_dir=self._local_dir,
            # Not the user's own hub cache, where a damaged copy would be taken again and again.
            cache_dir=self._local_dir,
        )

    @property
    def _local_dir(self) -> Path:
        return cache_dir() / "hub" / f"{self.repo_type}s" / self.repo / (self.folder or self.revision)

    @property
    def _hash_record(self) -> Path:
        return self.path.with_name(f".{self.path.name}.sha256")


def ask_hub(wanted: str, request: Callable[["HfApi"], T]) -> T:
    """Make a request through the library. Waits are told as they happen, and any failure is one line."""
    from huggingface_hub import HfApi, get_token

    api, waits_s = HfApi(_endpoint()), list(_GET_WAITS_S)
    with _library_in_use, _without_xet(), _telling_of_waits(wanted):
        while True:
            try:
                return request(api)
            except Exception as error:  # the library's errors and its HTTP client's share no narrower base
                if isinstance(error, OSError) and error.errno in _NO_ROOM:
                    raise
                cause, status = _cause_of(error)
                if status == HTTPStatus.UNAUTHORIZED and api.token is None and get_token():
                    # The hub refuses a stale token even for a public file.
                    api.token = False
                elif status in _PASSING_STATUSES and cause.response.request.method == "GET" and waits_s:
                    _log.warning(f"Waiting for {wanted} (HTTP {status}); trying again")
                    time.sleep(waits_s.pop(0))
                else:
                    raise _explained(wanted, cause, status, token_refused=api.token is False) from error


def hub_host() -> str:
    return _hosts_only(_endpoint())


def _endpoint() -> str:
    """Read on each use: the library reads it only once, when imported."""
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


@contextmanager
def _without_xet() -> Iterator[None]:
    """Xet's client is silent for minutes where its host is blocked. Plain HTTP has time limits, and logs."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before


@contextmanager
def _telling_of_waits(wanted: str) -> Iterator[None]:
    """A line when the host is slow, and one for each of the library's retries, in place of its warnings."""

    class Retries(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if re.search("thrown while|Error while|Rate limited", message := record.getMessage()):
                _log.warning(f"Waiting for {wanted}: {_hosts_only(message).splitlines()[0]}")

    library = logging.getLogger("huggingface_hub")
    before = library.handlers, library.propagate
    library.handlers, library.propagate = [Retries(logging.WARNING)], False
    slow = threading.Timer(SAY_WAITING_AFTER_S, _log.warning, [f"Waiting for {wanted} from {hub_host()}"])
    slow.start()
    try:
        # The write that then fails says so.
        warnings.filterwarnings("ignore", "Not enough free disk space", module="huggingface_hub")
        yield
    finally:
        slow.cancel()
        library.handlers, library.propagate = before


def _cause_of(error: Exception) -> tuple[Any, int | None]:
    """The error that the library wraps in advice of its own, and its HTTP status."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
    return cause, getattr(getattr(cause, "response", None), "status_code", None)


def _explained(wanted: str, cause: Any, status: int | None, *, token_refused: bool) -> NotFetched:
    from urllib.request import getproxies

    reason = f"HTTP {status}" if status else _hosts_only(str(cause)).partition("\n")[0]
    # Large files come from a storage host, which a firewall may block alone.
    host = hub_host()
    with suppress(AttributeError, RuntimeError):
        host = _hosts_only(str(getattr(cause, "response", cause).request.url))
    if status == HTTPStatus.UNAUTHORIZED:
        fix = "your token was refused; renew" if token_refused else "check the name; if it is private, set"
        fix += " HF_TOKEN, or run `hf auth login`"
    elif status == HTTPStatus.NOT_FOUND:
        fix = "check the name and revision, or set HF_ENDPOINT to a host that has it"
    elif status == HTTPStatus.TOO_MANY_REQUESTS:
        fix = "the hub limits requests, so try again later, or set HF_TOKEN"
    elif not status and getproxies().keys() - {"no"}:
        fix = "check the connection, and HTTPS_PROXY and ALL_PROXY, which take http:// or socks5:// addresses"
    else:
        fix = "check the connection, or set HF_ENDPOINT to a mirror"
    kind = NotOnHub if status == HTTPStatus.NOT_FOUND else NotFetched
    return kind(f"can't get {wanted} from {host} ({reason or type(cause).__name__}); {fix}")


def _hosts_only(text: str) -> str:
    """A URL may hold a password or a signature."""
    return re.sub(r"\w+://(?:[^/\s]*@)?([^/\s'\"?]+)[^\s'\"]*", r"\1", text)
