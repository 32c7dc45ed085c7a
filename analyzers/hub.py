"""Files from Hugging Face, kept in the cache and checked on every use."""

import errno
import logging
import os
import shutil
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from filelock import FileLock

from analyzers.errors import AnalyzerError
from analyzers.files import cache_dir, sha256_of, write_atomically, writing_to_cache

_ANSWER_WITHIN_S = 5
RETRY_WAITS_S = (0.3, 1.0)
_PASSING_STATUSES = (403, 500, 502, 503, 504)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

T = TypeVar("T")


class NotFetched(AnalyzerError):
    """A host didn't give the file that was asked for."""


@dataclass(frozen=True)
class HubFile:
    """A file of a hub repository. One with no `sha256` is checked against the hash it arrived with."""

    repo: str
    name: str
    repo_type: Literal["model", "dataset"] = "model"
    revision: str = "main"
    sha256: str | None = None

    @property
    def path(self) -> Path:
        return cache_dir() / "hub" / f"{self.repo_type}s" / self.repo / self.revision / self.name

    def get(self) -> Path:
        """The file, downloaded on first use. A copy that is there opens no connection, even if damaged."""
        if not self.path.exists():
            return self.fetch()
        if not self.is_intact():
            raise AnalyzerError(f"{self.path} is damaged; delete it and try again, or run `replay fetch`")
        return self.path

    def is_intact(self) -> bool:
        if not self.path.is_file():
            return False
        record = self._beside("sha256")
        expected = self.sha256.encode() if self.sha256 else record.is_file() and record.read_bytes()
        return sha256_of(self.path).encode() == expected

    def fetch(self, *, refresh: bool = False) -> Path:
        """Download the file, unless an intact copy is there and will do."""
        with writing_to_cache():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._beside("lock")):
                if refresh or not self.is_intact():
                    self._replace()
        return self.path

    def size(self) -> int:
        """Bytes to download. Gives up on a missing host at once, where a download would retry for long."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        def metadata() -> int:
            url = hf_hub_url(
                self.repo, self.name, repo_type=self.repo_type, revision=self.revision, endpoint=_endpoint()
            )
            return get_hf_file_metadata(url, timeout=_ANSWER_WITHIN_S, endpoint=_endpoint()).size or 0

        return self._ask(metadata)

    def _replace(self) -> None:
        from huggingface_hub import hf_hub_download

        self.size()
        scratch = self._beside("partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            with warnings.catch_warnings():
                # The write that then fails says so.
                warnings.filterwarnings("ignore", "Not enough free disk space")
                arrived = self._ask(
                    lambda: hf_hub_download(
                        self.repo,
                        self.name,
                        repo_type=self.repo_type,
                        revision=self.revision,
                        endpoint=_endpoint(),
                        local_dir=scratch,
                        force_download=True,
                    )
                )
            sha256 = sha256_of(Path(arrived))
            if self.sha256 not in (None, sha256):
                raise NotFetched(
                    f"{self.name} from {hub_host()} has SHA-256 {sha256[:12]}, not {str(self.sha256)[:12]}, "
                    "and was not kept; try again, or set HF_ENDPOINT to a host with the original"
                )
            write_atomically(self._beside("sha256"), sha256.encode())
            Path(arrived).replace(self.path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")

    def _ask(self, request: Callable[[], T]) -> T:
        """Turn the library's warnings and its many kinds of error into one line."""
        from huggingface_hub.errors import HfHubHTTPError

        logger = logging.getLogger("huggingface_hub")
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            for wait_s in RETRY_WAITS_S:
                try:
                    return request()
                except HfHubHTTPError as error:
                    if error.response.status_code not in _PASSING_STATUSES:
                        raise
                time.sleep(wait_s)
            return request()
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise
            raise NotFetched(
                f"can't get {self.name} of {self.repo} from {hub_host()} ({_reason(error)}); "
                "check the connection, or set HF_ENDPOINT to a mirror"
            ) from error
        finally:
            logger.setLevel(level)


def hub_host() -> str:
    return urlsplit(_endpoint()).netloc.rpartition("@")[2] or _endpoint()


def _endpoint() -> str:
    """Read on each use: the library reads it only once, when imported."""
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _reason(error: BaseException) -> str:
    if response := getattr(error, "response", None):
        return f"HTTP {response.status_code}"
    if isinstance(error, ValueError) and error.__cause__:
        return _reason(error.__cause__)
    return str(error).partition("\n")[0] or type(error).__name__
