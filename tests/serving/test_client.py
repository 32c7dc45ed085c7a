import asyncio

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from analyzers.errors import AnalyzerError
from analyzers.server.client import ServerFailure, TurnClient, parse_address
from tests.servers import closed_port
from tests.serving.running import serving

AUDIO = np.float32([0.75, 0])


def ask(handler, deadline_s=10):
    async def main():
        async with RawTestServer(handler, host="127.0.0.1") as server:
            return await TurnClient(str(server.make_url("")), deadline_s).ask(AUDIO, 16000)

    return asyncio.run(main())


def answering(text, status=200, **headers):
    async def handler(request):
        return web.Response(text=text, status=status, headers=headers)

    return handler


@pytest.mark.parametrize(
    ("verdict", "complete"),
    [
        ('"prediction": 1, "is_complete": false', False),
        ('"prediction": 0, "is_complete": true', True),
        ('"prediction": 1', True),
        ('"prediction": 0', False),
    ],
)
def test_is_complete_outranks_prediction(verdict, complete):
    assert ask(answering(f'{{"probability": 0.7, {verdict}}}')).says_complete is complete


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (answering("{}", 429), "HTTP 429"),
        (answering("", 307, Location="/elsewhere"), "HTTP 307"),
        (answering("<html>"), "malformed answer"),
        (answering('{"probability": 7, "prediction": 1}'), "malformed answer"),
        (answering('{"probability": true}'), "malformed answer"),
        (answering(" " * 100_000), "oversized answer"),
    ],
)
def test_a_bad_answer_is_a_failure_with_a_cause(handler, cause):
    with pytest.raises(ServerFailure, match=f"^{cause}$"):
        ask(handler)


def test_a_silent_server_fails_at_the_deadline():
    with pytest.raises(ServerFailure, match=r"no answer in 0\.05 s"):
        ask(lambda request: asyncio.sleep(5), 0.05)


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    with serving() as server, closed_port() as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert asyncio.run(TurnClient(server.url).ask(AUDIO, 16000)).probability == 0.75


@pytest.mark.parametrize("ending", ["", "/", "/predict", "/predict/"])
def test_an_address_may_name_the_root_or_predict(ending):
    assert (
        str(parse_address(f"http://127.0.0.1:9/turn{ending}") / "health") == "http://127.0.0.1:9/turn/health"
    )
    assert str(parse_address(f"http://127.0.0.1:9{ending}") / "health") == "http://127.0.0.1:9/health"


@pytest.mark.parametrize(
    "address",
    ["http://", "ftp://localhost", "http://localhost:port", "http://a..b", "http://localhost?key=1"],
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(AnalyzerError, match="address looks like"):
        parse_address(address)
