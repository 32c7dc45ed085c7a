"""The server: bodies read in bounded time and memory, a short queue, and one model behind it."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import msgspec
import numpy as np
from aiohttp import hdrs, web
from aiohttp.helpers import parse_mimetype
from aiohttp.typedefs import Handler

from analyzers.errors import AnalyzerError
from analyzers.features import SAMPLE_RATE, Floats
from analyzers.server.wire import (
    MAX_AUDIO_S,
    MAX_BODY_BYTES,
    MAX_MODEL_CHARACTERS,
    MAX_RATE,
    Answer,
    Health,
    Question,
    Rate,
)
from analyzers.stream import pcm_to_floats

MAX_WAITING = 8
INFERENCE_DEADLINE_S = 8.0
_IDLE_CONNECTION_S = 75.0
# A refused body is read and dropped for this long, since many clients look for no reply until it is sent.
_DISCARD_S = 2.0
_SHUTDOWN_S = 1.0
BODY_DEADLINE_S = 5.0
# For all unfinished uploads together. Counting bytes, not requests, lets no stalled client hold a place.
MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
# A parsed number takes 16 times the bytes of "0,", so they are counted first.
_MAX_COMMAS = MAX_AUDIO_S * MAX_RATE + 2 * MAX_MODEL_CHARACTERS
_PCM_TYPES = {("audio", "pcm"), ("application", "octet-stream")}
# Any bytes pass for samples, so these would be given a score that means nothing.
_NOT_PCM = (b"RIFF", b"fLaC", b"OggS", b"\x93NUMPY", b'{"audio"', b'{"model"', b'{"sample_rate"')
_TOO_LONG = f"audio is longer than {MAX_AUDIO_S} s; send its last {MAX_AUDIO_S} s"

Score = Callable[[Floats, int], Answer]


class ModelStuck(RuntimeError):
    """An inference passed its deadline. Its thread can't be stopped, so the process has to end."""


class TurnServer:
    """Listens at once, and reports itself unhealthy until the model is warm.

    Args:
        model_name: What `/health` calls the model.
        load: Loads the model, on the thread that will run it.
    """

    def __init__(self, model_name: str, load: Callable[[], Score]) -> None:
        self._model_name = model_name
        self._load = load
        self._score: Score
        self._unhealthy: str | None = "the model is still loading"
        self._bodies = BodyReader()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="turn-model")
        self._model_in_use = asyncio.Lock()
        self._admitted = 0
        self._stuck = asyncio.Event()

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        """Runs until it is cancelled, or raises `ModelStuck`."""
        app = web.Application(middlewares=[_errors_as_json])
        app.add_routes(
            [
                web.get("/", self._health),
                web.get("/health", self._health),
                web.post("/predict", self._predict),
            ]
        )
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_IDLE_CONNECTION_S,
            lingering_time=_DISCARD_S,
            shutdown_timeout=_SHUTDOWN_S,
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await asyncio.wrap_future(self._thread.submit(self._warm_up))
            self._unhealthy = None
            on_ready()
            await self._stuck.wait()
            raise ModelStuck(self._unhealthy)
        finally:
            await runner.cleanup()
            self._thread.shutdown(wait=False)

    def _warm_up(self) -> None:
        try:
            self._score = self._load()
            self._score(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE)
        except Exception as error:  # onnxruntime's errors share no narrower base
            cause = " ".join(str(error).split())
            raise AnalyzerError(f"{self._model_name} can't score a clip ({cause}); choose another") from error

    async def _health(self, request: web.Request) -> web.Response:
        if self._unhealthy:
            return _json(Health("unhealthy", error=self._unhealthy), HTTPStatus.SERVICE_UNAVAILABLE)
        return _json(Health("ok", model=self._model_name))

    async def _predict(self, request: web.Request) -> web.Response:
        # Before the body, to refuse cheaply; and after, since others may have arrived meanwhile.
        self._check_room()
        audio, sample_rate = await self._bodies.read_audio(request)
        self._check_room()
        self._admitted += 1
        try:
            async with self._model_in_use:
                self._check_health()
                return _json(await self._infer(audio, sample_rate))
        finally:
            self._admitted -= 1

    def _check_health(self) -> None:
        if self._unhealthy:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, self._unhealthy)

    def _check_room(self) -> None:
        self._check_health()
        if self._admitted > MAX_WAITING:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "the model is busy and its queue is full; try again")

    async def _infer(self, audio: Floats, sample_rate: int) -> Answer:
        inference = asyncio.wrap_future(self._thread.submit(self._score, audio, sample_rate))
        try:
            return await asyncio.wait_for(inference, INFERENCE_DEADLINE_S)
        except TimeoutError:
            self._unhealthy = f"an inference took over {INFERENCE_DEADLINE_S:g} s"
            self._stuck.set()
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, self._unhealthy) from None
        except Exception as error:
            raise Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, f"inference failed: {error}") from None


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        response = _json({"error": str(refusal)}, refusal.status)
    except web.HTTPClientError as error:
        response = _json({"error": f"{error.reason}; use POST /predict or GET /health"}, error.status)
        if hdrs.ALLOW in error.headers:
            response.headers[hdrs.ALLOW] = error.headers[hdrs.ALLOW]
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        response.headers[hdrs.RETRY_AFTER] = "1"
    if not request.content.is_eof():
        response.force_close()
    return response


def _json(body: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


class Refusal(Exception):
    """Becomes a response with this status, and the message as its JSON `error`."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class BodyReader:
    """One for each server, so that its requests share `MAX_HELD_BYTES`."""

    def __init__(self) -> None:
        self._held_bytes = 0

    async def read_audio(self, request: web.Request) -> tuple[Floats, int]:
        """The samples and their rate. Raises `Refusal`."""
        if request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower() != "identity":
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed")
        kind = parse_mimetype(request.headers.get(hdrs.CONTENT_TYPE, ""))
        if (kind.type, kind.subtype) in _PCM_TYPES:
            rate = _parse_rate(request.query.get("sample_rate", kind.parameters.get("rate")))
            return _parse_pcm(await self._read(request, 2 * MAX_AUDIO_S * rate, _TOO_LONG)), rate
        too_large = f"the body is over {MAX_BODY_BYTES} bytes; send fewer digits, or raw PCM"
        return _parse_json(await self._read(request, MAX_BODY_BYTES, too_large))

    async def _read(self, request: web.Request, limit: int, too_large: str) -> bytearray:
        if (request.content_length or 0) > limit:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_DEADLINE_S):
                async for chunk in request.content.iter_any():
                    if len(body) + len(chunk) > limit:
                        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
                    if self._held_bytes + len(chunk) > MAX_HELD_BYTES:
                        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "too many uploads at once; try again")
                    body += chunk
                    self._held_bytes += len(chunk)
        except TimeoutError:
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_DEADLINE_S:g} s") from None
        except (ConnectionError, web.RequestPayloadError):
            raise Refusal(HTTPStatus.BAD_REQUEST, "the body was cut short or badly framed") from None
        finally:
            self._held_bytes -= len(body)
        return body


def _parse_rate(text: str | None) -> int:
    try:
        return SAMPLE_RATE if text is None else msgspec.convert(text, Rate, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"bad sample_rate: {error}") from None


def _parse_pcm(body: bytearray) -> Floats:
    if not body or len(body) % 2 or body.startswith(_NOT_PCM):
        raise Refusal(
            HTTPStatus.BAD_REQUEST,
            "raw audio is 16-bit little-endian mono samples with no header; send JSON as application/json",
        )
    return pcm_to_floats(bytes(body))


def _parse_json(body: bytearray) -> tuple[Floats, int]:
    if _has_too_many_commas(body):
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LONG)
    try:
        question = msgspec.json.decode(body, type=Question)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"bad request body: {error}") from None
    if len(question.audio) > MAX_AUDIO_S * question.sample_rate:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LONG)
    return np.fromiter(question.audio, np.float32, len(question.audio)), question.sample_rate


def _has_too_many_commas(body: bytearray) -> bool:
    # numpy counts several times faster than `bytearray.count`; blocks keep its mask small.
    blocks = np.array_split(np.frombuffer(body, np.uint8), len(body) // 2**18 + 1)
    return sum(int(np.count_nonzero(block == ord(","))) for block in blocks) > _MAX_COMMAS
