"""Asks a server that speaks the wire format."""

import asyncio
import io
from http import HTTPStatus
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from analyzers.errors import AnalyzerError
from analyzers.features import Floats
from analyzers.server.wire import DEFAULT_HOST, DEFAULT_PORT, Answer, Health

DEADLINE_S = 10.0
HEALTH_DEADLINE_S = 2.0
_MAX_REPLY_BYTES = 65_536

Reply = TypeVar("Reply")


class ServerFailure(Exception):
    """The message is stored with runs, so it holds neither the address nor anything the server said."""


class TurnClient:
    """Connects to its address only: it follows no redirect, and no proxy from the environment.

    Args:
        address: The server's root, or its `/predict`. A user and password in it are sent as basic auth.
        deadline_s: The longest that one prediction may take.
    """

    def __init__(self, address: str, deadline_s: float = DEADLINE_S) -> None:
        self.root = parse_address(address)
        self._deadline_s = deadline_s

    async def ask(self, audio: Floats, sample_rate: int) -> Answer:
        body = msgspec.json.encode({"audio": audio.tolist(), "sample_rate": sample_rate})
        return await self._request("predict", body, Answer, self._deadline_s)

    async def check_health(self) -> Health:
        health = await self._request("health", None, Health, HEALTH_DEADLINE_S)
        if health.status != "ok":
            raise ServerFailure("not healthy")
        return health

    async def _request(self, path: str, body: bytes | None, kind: type[Reply], deadline_s: float) -> Reply:
        try:
            async with asyncio.timeout(deadline_s):
                return msgspec.json.decode(await self._exchange(path, body), type=kind)
        except TimeoutError:
            raise ServerFailure(f"no answer in {deadline_s:g} s") from None
        except aiohttp.ClientSSLError:
            raise ServerFailure("no trusted TLS connection") from None
        except aiohttp.ClientConnectorError:
            raise ServerFailure("no connection") from None
        except (aiohttp.ClientError, OSError):
            raise ServerFailure("broken connection") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise ServerFailure("malformed answer") from None

    async def _exchange(self, path: str, body: bytes | None) -> bytearray:
        # A connection for each request: none goes stale between turns, or outlives a call.
        async with (
            aiohttp.ClientSession(trust_env=False, auto_decompress=False) as session,
            session.request(
                "POST" if body else "GET",
                self.root / path,
                data=body and io.BytesIO(body),
                headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
                allow_redirects=False,
            ) as response,
        ):
            if response.status != HTTPStatus.OK:
                raise ServerFailure(f"HTTP {response.status}")
            reply = bytearray()
            async for chunk in response.content.iter_any():
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    raise ServerFailure("oversized answer")
            return reply


def parse_address(address: str) -> URL:
    """The server's root. The error does not repeat the address, which may hold a password."""
    try:
        url = URL(address)
        if url.scheme in ("http", "https") and url.host and not url.query_string and not url.fragment:
            # The resolver would otherwise refuse an empty or overlong label in the middle of a call.
            url.host.encode("idna")
            return url.with_path(url.path.rstrip("/").removesuffix("/predict"))
    except ValueError:
        pass
    raise AnalyzerError(
        f"a turn server's address looks like http://{DEFAULT_HOST}:{DEFAULT_PORT}, with no query"
    )
