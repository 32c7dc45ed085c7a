"""The detectors named `http://...`, `grace` and `grace:...`."""

import asyncio
import hashlib
import ipaddress
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yarl import URL

from analyzers.files import sha256_of
from analyzers.server.client import ServerFailure, TurnClient
from analyzers.server.model_files import find_clip_model
from analyzers.server.wire import GRACE_CEILING_S, SILENCE_FLOOR_S
from harness.errors import BadInput
from harness.options import AnalyzerOptions, ReplayOptions
from harness.plan.analyzers import Detector

if TYPE_CHECKING:
    from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer


@dataclass(frozen=True)
class _Asking(Detector):
    stop_secs: float

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return max(self.stop_secs, vad_stop_secs)


@dataclass(frozen=True)
class LocalGrace(_Asking):
    path: Path

    @property
    def model_name(self) -> str:
        return self.path.stem

    def describe(self) -> dict[str, Any]:
        return {"kind": "grace", "model_hash": sha256_of(self.path), "stop_secs": self.stop_secs}

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers.grace import GraceAnalyzer, GraceParams
        from analyzers.server.model import ClipModel

        return GraceAnalyzer(ClipModel(self.path), params=GraceParams(stop_secs=self.stop_secs))


@dataclass(frozen=True)
class Remote(_Asking):
    """A server, asked once at each VAD stop or by the grace policy."""

    root: URL = field(repr=False)
    grace: bool
    served_model: str | None

    suits_fast_clock = False
    is_fully_described = False

    @property
    def model_name(self) -> str | None:
        return self.served_model

    def describe(self) -> dict[str, Any]:
        kind = "grace" if self.grace else "http"
        return {"kind": kind, "server": _storable(self.root), "stop_secs": self.stop_secs}

    def build(self) -> "BaseTurnAnalyzer":
        from analyzers.asking import AskingParams
        from analyzers.grace import GraceAnalyzer, GraceParams
        from analyzers.http_analyzer import HttpTurnAnalyzer

        if self.grace:
            return GraceAnalyzer(TurnClient(str(self.root)), params=GraceParams(stop_secs=self.stop_secs))
        return HttpTurnAnalyzer(str(self.root), params=AskingParams(stop_secs=self.stop_secs))


def find_remote(name: str, options: AnalyzerOptions) -> Detector:
    grace = name.lower().startswith("grace")
    target = (name.partition(":")[2] or "stock") if grace else name
    stop_secs = options.backstop or (GRACE_CEILING_S if grace else SILENCE_FLOOR_S)
    if "://" not in target:
        path = find_clip_model(target)
        label = "grace" if target.lower() == "stock" else f"grace:{Path(target).stem}"
        return LocalGrace(label, stop_secs, path)

    client = TurnClient(target)
    label = f"grace:{_storable(client.root)}" if grace else _storable(client.root)
    if isinstance(options, ReplayOptions) and options.clock == "fast":
        raise BadInput(f"the fast clock can't time a server such as {label}; leave --clock out, or give real")
    try:
        served_model = _served_model(client)
    except ServerFailure as failure:
        if not grace:
            raise BadInput(
                f"{client.root.origin()} failed its health check ({failure}); "
                "check the address, or start a server with `replay serve`"
            ) from None
        served_model = None
    return Remote(label, stop_secs, client.root, grace, served_model)


def _served_model(client: TurnClient) -> str | None:
    # On a thread, since the caller may be inside an event loop, as a notebook is.
    with ThreadPoolExecutor(1) as thread:
        model = thread.submit(asyncio.run, client.check_health()).result().model
    # Another server may give a path here, which a run must not keep.
    return model if model and re.fullmatch(r"[\w.-]{1,64}", model) else None


def _storable(root: URL) -> str:
    """The address with no credentials, and with a digest in place of a path or another machine's name."""
    if _is_loopback(root.host or "") and root.path == "/":
        return str(root.origin())
    return f"{root.scheme}://server-{hashlib.sha256(str(root.with_user(None)).encode()).hexdigest()[:6]}"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
