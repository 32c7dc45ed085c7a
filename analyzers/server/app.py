"""The server: one model, one request at a time, and a short queue before it."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import msgspec
import numpy as np
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from analyzers.errors import AnalyzerError
from analyzers.features import SAMPLE_RATE, Floats
from analyzers.server.bodies import BodyReader, Refusal
from analyzers.server.wire import Answer, Health

MAX_WAITING = 8
INFERENCE_DEADLINE_S = 8.0
_IDLE_CONNECTION_S = 75.0
# A refused body is read and dropped for this long, since many clients look for no reply until it is sent.
_DISCARD_S = 2.0
_SHUTDOWN_S = 1.0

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
