"""Serves a review to a browser on this machine, while a model scores its silences in the background."""

import asyncio
import secrets
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

import msgspec
from aiohttp import web

from harness.base.progress import notify
from harness.errors import BadInput, RunFailed
from harness.reviewing.review import Item, Kind, Review
from scenarios.corrections import Verdict
from scenarios.errors import ScenarioError
from scenarios.sets import ScenarioSet

if TYPE_CHECKING:
    from analyzers.models import Model

_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The first scores should come soon, and later ones without starting a worker for each few.
_FIRST_BATCH, _LARGEST_BATCH = 32, 512
_SCORED_AT_S = 0.2


class Page(Protocol):
    """What the browser is sent."""

    def html(self) -> str: ...

    def drawn(self, item: Item) -> object: ...


class _Decision(msgspec.Struct):
    id: str
    verdict: Verdict


class _QueueAsked(msgspec.Struct):
    kind: Kind | None = None
    length: int = 20


def serve(review: Review, page: Page, model: "Model", port: int, on_ready: Callable[[str], None]) -> None:
    """Until Ctrl-C. The address holds a secret, since others on this machine can reach its ports."""
    scoring = threading.Thread(target=_score, args=(review, model), daemon=True)

    async def html(request: web.Request) -> web.Response:
        return web.Response(
            body=page.html().encode(errors="replace"), content_type="text/html", charset="utf-8"
        )

    async def queue(request: web.Request) -> web.Response:
        asked = msgspec.convert(dict(request.query), _QueueAsked, strict=False)
        progress = {"scored": len(review.scores), "scoring": scoring.is_alive()}
        return web.json_response({**review.queue(asked.kind, asked.length), **progress})

    async def silence(request: web.Request) -> web.Response:
        return web.json_response(
            await asyncio.to_thread(page.drawn, review.item(request.query.get("id", "")))
        )

    async def decide(request: web.Request) -> web.Response:
        decision = msgspec.json.decode(await request.read(), type=_Decision)
        return web.json_response({"id": review.decide(decision.id, decision.verdict).silence.id})

    async def undo(request: web.Request) -> web.Response:
        return web.json_response({"id": review.undo().silence.id})

    root = f"/{secrets.token_urlsafe(12)}/"
    app = web.Application(middlewares=[_guard])
    app.add_routes(
        [
            web.get(root, html),
            *(web.get(root + handler.__name__, handler) for handler in (queue, silence)),
            *(web.post(root + handler.__name__, handler) for handler in (decide, undo)),
        ]
    )

    async def run() -> None:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, _HOSTS[0], port).start()
        except OSError as error:
            raise BadInput(f"port {port} is taken or not allowed; give another --port, or none") from error
        try:
            scoring.start()
            on_ready(f"http://{_HOSTS[0]}:{runner.addresses[0][1]}{root}")
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(run())


@web.middleware
async def _guard(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """Any site can send requests here, or point a name of its own at this address."""
    own = f"http://{request.host}"
    if request.host.partition(":")[0] not in _HOSTS or request.headers.get("Origin", own) != own:
        raise web.HTTPForbidden(text="only the review's own page is answered")
    try:
        response = await handler(request)
    except (BadInput, ScenarioError, msgspec.MsgspecError) as error:
        response = web.json_response({"error": str(error)}, status=400)
    except (RunFailed, OSError) as error:
        response = web.json_response({"error": str(error)}, status=500)
    response.headers.update(_HEADERS)
    return response


def _score(review: Review, model: "Model") -> None:
    # The first silence is drawn before anything competes with it.
    time.sleep(1)
    from harness.evaluating.cache import Workers
    from harness.evaluating.scores import score_set

    silences = [item.silence for item in list(review.items.values()) if not item.left_out]
    size = _FIRST_BATCH
    try:
        while silences:
            batch = tuple(each for each in silences[:size] if each.t <= (review.length_of(each.audio) or -1))
            silences, size = silences[size:], min(2 * size, _LARGEST_BATCH)
            if batch:
                scores = score_set(model, ScenarioSet("review", batch), (_SCORED_AT_S,), Workers(jobs=1))
                # A pause that is over by then has NaN.
                review.scores |= {
                    s.id: float(p) for s, (p,) in zip(batch, scores.p_end, strict=True) if p >= 0
                }
    except (ValueError, RuntimeError, OSError) as error:
        if threading.main_thread().is_alive():
            notify(f"warning: the model stopped scoring, so the rest is in the manifest's order: {error}")
