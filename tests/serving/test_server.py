import gzip
import json
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPResponse
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analyzers.server.app import MAX_WAITING
from analyzers.server.wire import MAX_BODY_BYTES, Answer
from tests.serving.running import first_sample, serving


@pytest.fixture(scope="module")
def server():
    heard = []

    def score(audio, sample_rate):
        heard[:] = audio, sample_rate
        return first_sample(audio, sample_rate)

    with serving(score) as served:
        served.heard = heard
        yield served


def start_upload(server, length, sent):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (length, sent))
    return connection


def status_of(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status


@pytest.mark.parametrize("path", ["/", "/health"])
def test_health_is_unhealthy_until_the_model_is_warm(path):
    loaded = threading.Event()
    with serving(loaded=loaded) as server:
        cold, refused = server.send("GET", path), server.predict()
        loaded.set()
        assert server.ready.wait(20)
        warm = server.send("GET", path)
    assert (cold.status, cold.body) == (503, {"status": "unhealthy", "error": "the model is still loading"})
    assert refused.status == 503
    assert (warm.status, warm.body) == (200, {"status": "ok", "model": "scripted"})


@pytest.mark.parametrize(("p", "complete"), [(0.25, False), (0.5, True), (1, True)])
def test_a_half_is_complete(server, p, complete):
    body = server.predict([p], model="ignored", other={"a": 1}).body
    assert body == {"probability": p, "prediction": int(complete), "is_complete": complete}
    assert [type(body[name]) for name in ("prediction", "is_complete")] == [int, bool]
    assert server.heard[1] == 16000


@given(st.lists(st.integers(-32768, 32767), min_size=1, max_size=50), st.integers(8000, 96000))
def test_json_and_pcm_bring_the_model_the_same_audio(server, samples, rate):
    audio, raw = [sample / 32768 for sample in samples], np.array(samples, "<i2").tobytes()
    for send in (
        lambda: server.predict(audio, sample_rate=rate),
        lambda: server.pcm(raw, f"?sample_rate={rate}", "application/octet-stream"),
        lambda: server.pcm(raw, kind=f"audio/pcm;rate={rate}"),
    ):
        assert send().status == 200
        assert (server.heard[0].tolist(), server.heard[1]) == (audio, rate)


@pytest.mark.parametrize(
    "body",
    [
        *[b"", b"{", b"[0.1]", b"null", b"{}", b'{"audio": [0]} x', b'{"audio": [0], "model": "\xff"}'],
        *[
            b'{"audio": %b}' % audio
            for audio in b'[] 0.1 "0" ["0"] [true] [null] [[0]] [NaN] [1e999] [1.0001] [-2]'.split()
        ],
        *[b'{"audio": [0], "sample_rate": %b}' % rate for rate in b'7999 96001 16000.5 true "8000"'.split()],
        b'{"audio": [0], "model": 3}',
        b'{"audio": [0], "model": "%b"}' % (b"m" * 4097),
        b'{"other": ' + b"[" * 200_000,
    ],
    ids=lambda body: repr(body[:44]),
)
def test_a_malformed_body_is_a_400_with_its_cause(server, body):
    reply = server.send("POST", "/predict", body)
    assert reply.status == 400
    assert reply.body["error"].startswith("bad request body: ")


@given(st.binary(max_size=20), st.integers(0, 45))
def test_a_damaged_body_is_never_a_server_error(server, damage, at):
    whole = b'{"audio": [0.5, -1e-3], "sample_rate": 16000}'
    assert server.send("POST", "/predict", whole[:at] + damage + whole[at + 1 :]).status in (200, 400)


@pytest.mark.parametrize(
    ("body", "query"),
    [
        (b"", ""),
        (b"odd", ""),
        (b"RIFF0000WAVE", ""),
        (b'{"audio": [0]}', ""),
        (b"00", "?sample_rate=fast"),
        (b"00", "?sample_rate=100"),
    ],
)
def test_what_is_not_raw_audio_is_not_scored_as_such(server, body, query):
    assert server.pcm(body, query).status == 400


@pytest.mark.parametrize("rate", [8000, 96000])
def test_eight_seconds_are_taken_and_one_sample_more_is_not(server, rate):
    for samples, status in ((8 * rate, 200), (8 * rate + 1, 413)):
        assert server.predict([0] * samples, sample_rate=rate, model="," * 4096).status == status
        assert server.pcm(bytes(2 * samples), f"?sample_rate={rate}").status == status


def test_the_body_limit_is_exact_whether_declared_or_not(server):
    full = b'{"audio": [0]}'.ljust(MAX_BODY_BYTES)
    assert server.send("POST", "/predict", full).status == 200
    assert server.send("POST", "/predict", iter([full, b" "])).status == 413
    assert status_of(start_upload(server, MAX_BODY_BYTES + 1, b"")) == 413


def test_millions_of_samples_are_refused_without_being_parsed(server):
    body = b'{"audio": [' + b"0," * 2_000_000 + b"0]}"
    tracemalloc.start()
    try:
        assert server.send("POST", "/predict", body).status == 413
        assert tracemalloc.get_traced_memory()[1] < 2 * len(body)
    finally:
        tracemalloc.stop()


def test_a_compressed_body_is_refused_unopened(server):
    body = gzip.compress(json.dumps({"audio": [0]}).encode())
    assert server.send("POST", "/predict", body, {"Content-Encoding": "gzip"}).status == 415


def test_stalled_uploads_keep_nobody_out_and_time_out(server, monkeypatch):
    monkeypatch.setattr("analyzers.server.app.BODY_DEADLINE_S", 0.5)
    stalled = [start_upload(server, 1000, b'{"audio": [') for _ in range(3 * MAX_WAITING)]
    assert server.predict().status == 200
    assert {status_of(connection) for connection in stalled} == {408}


def test_uploads_share_one_allowance_and_give_it_back(server, monkeypatch):
    monkeypatch.setattr("analyzers.server.app.BODY_DEADLINE_S", 0.5)
    monkeypatch.setattr("analyzers.server.app.MAX_HELD_BYTES", 1000)
    uploads = [start_upload(server, 1000, bytes(600)) for _ in range(2)]
    assert sorted(map(status_of, uploads)) == [408, 429]
    assert server.predict([0] * 300).status == 200


def test_a_full_queue_is_a_429_while_health_still_answers():
    free = threading.Event()
    free.set()

    def score(audio, sample_rate):
        free.wait()
        return first_sample(audio, sample_rate)

    with serving(score) as server, ThreadPoolExecutor(MAX_WAITING + 4) as clients:
        free.clear()
        asked = {clients.submit(server.predict, [n / 16]): n / 16 for n in range(MAX_WAITING + 4)}
        try:
            refused = list(islice(as_completed(asked, 5), 3))
            assert server.send("GET", "/health").status == 200
        finally:
            free.set()
        assert {(each.result().status, each.result().headers["Retry-After"]) for each in refused} == {
            (429, "1")
        }
        assert all(each.result().body["probability"] == asked[each] for each in asked.keys() - refused)


def test_a_failed_inference_is_a_500_and_the_next_is_served():
    with serving(lambda audio, rate: Answer.of(1 / (1 + float(audio[0])))) as server:
        assert [server.predict([sample]).status for sample in (-1, 1)] == [500, 200]


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/predict", 405), ("POST", "/other", 404)])
def test_a_wrong_route_is_an_error_in_json(server, method, path, status):
    reply = server.send(method, path)
    assert reply.status == status
    assert "POST /predict" in reply.body["error"]
