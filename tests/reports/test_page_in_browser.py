import pytest

from harness.cli.main import main
from tests.reports.browser import CHROMIUM, chromium, opened
from tests.reports.scripted import MARKUP, SPEECH, commit, event, hasty, score, write_run

pytest.importorskip("playwright")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")

NAME = '<a href="x">b</a>&amp;</script>'
_NOTE_SOUNDS = """() => {
  window.sounds = [];
  for (const kind of [AudioBufferSourceNode, OscillatorNode]) {
    const start = kind.prototype.start;
    kind.prototype.start = function (when) {
      sounds.push({ when, seconds: this.buffer?.duration });
      start.call(this, when);
    };
  }
}"""


def rising(silence):
    """Holds every pause, and takes longer on each turn end."""
    at = 1 + int(silence.id[1:]) / 100
    return [*SPEECH, score(0.3, 0.4), *[commit(at), event("reply_heard", at + 0.8)] * silence.is_turn_end]


@pytest.fixture(scope="module")
def loaded(saved, tmp_path_factory):
    """One page for all the tests. A script error or a request in any of them fails its teardown."""
    folder = tmp_path_factory.mktemp("page")
    runs = write_run(folder, saved.found, hasty), write_run(folder, saved.found, rising, NAME)
    arguments = ["report", *runs, "--audio", "--scenarios", saved.manifest, "--out", folder / "page.html"]
    assert main(list(map(str, arguments))) == 0
    with chromium() as browser, opened(browser, folder / "page.html") as page:
        page.evaluate(_NOTE_SOUNDS)
        yield page


@pytest.fixture
def page(loaded):
    loaded.fill("#search", "")
    loaded.select_option("#view", "all")
    return loaded


def listed(page):
    return page.locator(".opener").all_inner_texts()


def test_every_chart_is_drawn(page):
    charts = page.locator("[data-chart]").evaluate_all("all => all.map(each => each.dataset.chart)")
    assert charts == ["trade-off", "responses", "scores-1", "generation_rate"]
    assert page.locator("[data-chart]:has(.main-svg .trace)").count() == 4
    page.select_option("#scorer", label="hasty")
    assert page.evaluate("document.getElementById('score-chart').data[0].median") == [0.9]


def test_names_and_manifest_text_stay_text(page):
    page.fill("#search", "onerror")
    assert page.locator(".about bdi").text_content() == MARKUP
    assert page.locator(".about span").text_content() == "<i>tag</i>"
    for where in (".card h3", ".who b", ".legendtext", "[data-sort]", "h1"):
        assert any(NAME in text for text in page.locator(where).all_text_contents()), where
    assert page.locator("img, i, svg a, [href=x]").count() == 0
    assert page.evaluate("window.ran") is None


def test_the_list_sorts_and_turns_from_the_keyboard(page):
    page.select_option("#view", "turn-ends")
    heading = page.locator("[data-sort='1']")
    heading.press("Enter")
    assert listed(page)[:2] == ["s39", "s37"]
    heading.press("Enter")
    assert listed(page)[:2] == ["s1", "s3"]
    assert page.locator("[aria-sort=ascending]").text_content() == NAME
    page.locator("#next").press("Enter")
    assert listed(page) == ["s31", "s33", "s35", "s37", "s39"]
    page.locator(".opener").last.press("Space")
    assert page.locator(".details").count() == 2
    heading.press("Enter")
    assert page.locator("[aria-sort]").count() == 0


def test_the_verdict_links_to_the_silences_behind_it(page):
    page.locator("header").get_by_text("Pauses split by hasty").click()
    assert page.inner_text("#count") == "1\N{EN DASH}15 of 20"
    assert page.locator(".details .result").all_inner_texts() == ["talk-over", "held"]
    page.fill("#search", "no such words")
    assert page.inner_text("#count") == "No silence matches"


def test_the_tone_sounds_when_the_chosen_agent_would_speak(page):
    page.fill("#search", "word21x")
    for lane, response_s in enumerate([1.1, 2.01]):
        page.evaluate("sounds.length = 0")
        page.locator(".play").nth(lane).click()
        page.wait_for_selector(".play[aria-pressed=true]")
        speech, tone = page.evaluate("sounds")
        assert tone["when"] - speech["when"] == pytest.approx(2.021 + response_s, abs=0.002)
        assert speech["seconds"] == pytest.approx(2.021 + 3.6, abs=0.01)
    page.locator(".play").nth(1).click()
    assert page.locator(".play[aria-pressed=true]").count() == 0


def test_a_narrow_screen_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360", timeout=10_000)
    assert page.locator(".details .canvas").first.bounding_box()["width"] <= 360
    page.set_viewport_size({"width": 1200, "height": 900})
