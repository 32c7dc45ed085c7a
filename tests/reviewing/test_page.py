"""The command, its server, and the page in a browser."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import httpx2
import pytest

from harness.reports.page.review import ReviewPage
from harness.reviewing.review import open_review
from scenarios.corrections import merge_import
from scenarios.manifest import write_manifest
from scenarios.silence import Silence
from tests.reports.browser import CHROMIUM, chromium
from tests.reviewing.test_review import AS_IMPORTED, CUT_OFF, END, LEFT_OUT, PAUSE, labels
from tests.scenarios.recordings import record


@contextmanager
def reviewing(manifest):
    command = [sys.executable, "-m", "harness", "review", manifest, "--model", "frozen"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            with httpx2.Client(base_url=process.stdout.readline().strip(), trust_env=False) as client:
                yield process, client
        finally:
            process.kill()


def test_only_its_own_page_is_answered_and_only_about_its_own_silences(replay, manifest):
    before, drop = manifest.read_bytes(), {"id": PAUSE, "verdict": "drop"}
    with reviewing(manifest) as (process, client):
        assert client.base_url.host == "127.0.0.1"
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "rebound.invalid"}):
            assert client.post("decide", json=drop, headers=headers).status_code == 403
            assert client.get("silence", params={"id": PAUSE}, headers=headers).status_code == 403
        assert client.post(client.base_url.join("/decide"), json=drop).status_code == 404
        assert client.get("decide", params=drop).status_code == 405
        assert client.get("call.wav").status_code == 404
        assert client.get("silence", params={"id": "call.wav"}).status_code == 400
        assert client.post("decide", json=drop | {"verdict": "maybe"}).status_code == 400
        assert "another review" in replay("review", manifest).err

        while (queue := client.get("queue").json())["scoring"]:
            time.sleep(0.05)
        assert queue["scored"] == 3
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert manifest.read_bytes() == before


def test_every_key_that_was_answered_survives_a_kill(manifest):
    draw = random.Random(0)
    for _ in range(2):
        with reviewing(manifest) as (process, client), suppress(httpx2.TransportError):
            answered = labels(manifest).get(2.5, "drop")
            threading.Timer(draw.uniform(0.1, 0.3), process.kill).start()
            while True:
                asked = draw.choice([each for each in ("complete", "incomplete", "drop") if each != answered])
                client.post("decide", json={"id": PAUSE, "verdict": asked}).raise_for_status()
                answered = asked
        assert labels(manifest).get(2.5, "drop") in (answered, asked)
    (manifest.parent / ".calls.csv.killed.partial").mkdir()
    with open_review(manifest):
        assert not list(manifest.parent.rglob("*.partial"))


def test_both_sides_are_drawn_from_a_track_each_with_words_told_apart_by_speaker(tmp_path, call):
    user, bot = (record(tmp_path / f"{name}.wav", call[:, side]) for side, name in enumerate(("user", "bot")))
    words = [("done", 5.1, "A"), ("right", 6.6, "B")]
    timed = [{"word": word, "start": at, "end": at + 0.3, "speaker": who} for word, at, who in words]
    user.with_suffix(".words.json").write_text(json.dumps(timed))
    rows, manifest = [Silence("end", user, 5.5, "complete")], tmp_path / "calls.csv"
    write_manifest(manifest, merge_import(manifest, rows, [], {user: (bot, None)}))
    with open_review(manifest) as review:
        drawn = ReviewPage(review).drawn(review.item("end"))
    zero = round(-drawn["start"] / drawn["peakStep"])
    before, after = slice(zero - 50, zero), slice(zero + 50, zero + 150)
    heard = [[max(side["peaks"][part]) > 20 for part in (before, after)] for side in drawn["sides"]]
    assert heard == [[True, False], [False, True]]
    assert [[word for *_, word in side["words"]] for side in drawn["sides"]] == [["done"], ["right"]]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_a_reviewer_hears_sees_and_corrects_by_key(manifest):
    expect = pytest.importorskip("playwright.sync_api").expect
    words = [("&amp;wait", 10.2, 0), ("hello", 7, 1), ("more", 11.4, 0)]
    timed = [{"word": word, "start": at, "end": at + 0.3, "channel": side} for word, at, side in words]
    manifest.with_name("call.words.json").write_text(json.dumps(timed))
    with reviewing(manifest) as (process, client), chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.goto(str(client.base_url))
        name = page.locator("#name")
        expect(name).to_have_text(CUT_OFF)
        expect(page.locator(".wave")).to_have_count(2)
        expect(page.locator(".words")).to_have_text(["&amp;waitmore", "hello"])
        page.keyboard.press("l")
        expect(page.locator(".play")).to_have_attribute("aria-pressed", "true")

        page.keyboard.press("E")
        expect(name).to_have_text(LEFT_OUT)
        assert labels(manifest) == AS_IMPORTED | {11: "complete"}
        page.keyboard.press("p")
        expect(page.locator("#status.failed")).to_contain_text("doesn't speak again")
        for key in ("e", "d", "u", "ArrowRight", "ArrowLeft", "Control+z"):
            page.keyboard.press(key)
        expect(page.locator("#status")).to_have_text(f"Undone: {LEFT_OUT}")
        expect(name).to_have_text(LEFT_OUT)
        assert labels(manifest) == AS_IMPORTED | {11: "complete"}

        page.select_option("#kind", "labelled")
        expect(page.locator("h2")).to_contain_text("Labelled")
        assert name.inner_text() in (PAUSE, END)
        process.kill()
        page.keyboard.press("d")
        expect(page.locator("#status.failed")).to_contain_text("has stopped")
        assert not faults
