import shutil
import subprocess

import pytest

from harness.cli.main import main
from harness.reports.page import audio
from tests.reports.browser import CHROMIUM, chromium, opened
from tests.reports.scripted import MARKUP, RESUMES, SPEECH, commit, hasty, patient, score, write_run

expect = pytest.importorskip("playwright.sync_api").expect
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
    return [*SPEECH, score(0.3, 0.4), commit(at) if silence.is_turn_end else RESUMES[0]]


def report(out, *arguments):
    assert main(list(map(str, ["report", *arguments, "--out", out]))) == 0
    return out


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def loaded(browser, saved, tmp_path_factory):
    """One page for most tests. A script error or a request in any of them fails its teardown."""
    folder = tmp_path_factory.mktemp("page")
    runs = write_run(folder, saved.found, hasty), write_run(folder, saved.found, rising, NAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audio, "MAX_CLIPS", 12)
        file = report(folder / "page.html", *runs, "--audio", "--scenarios", saved.manifest)
    with opened(browser, file) as page:
        page.evaluate(_NOTE_SOUNDS)
        yield page


@pytest.fixture
def page(loaded):
    loaded.click("#reset")
    return loaded


@pytest.fixture(scope="module")
def wide(browser, saved, tmp_path_factory):
    """Ten runs, on a phone."""
    folder = tmp_path_factory.mktemp("wide")
    runs = [write_run(folder, saved.found, (hasty, patient)[n % 2], f"analyzer-{n}") for n in range(10)]
    with opened(browser, report(folder / "page.html", *runs), width=360) as page:
        yield page


def listed(page):
    return page.locator(".opener").all_inner_texts()


def test_every_chart_is_drawn(page):
    charts = page.locator("[data-chart]").evaluate_all("all => all.map(each => each.dataset.chart)")
    assert charts == ["trade-off-0", "responses-0", "scores-1", "generation_rate"]
    assert page.locator("[data-chart]:has(.main-svg .trace)").count() == 4
    page.select_option("#scores select", label="hasty")
    assert page.evaluate("document.getElementById('scores-chart').data[0].median") == [0.9]


def test_names_and_manifest_text_stay_text(page):
    page.fill("#search", "onerror")
    assert page.locator(".about bdi").text_content() == MARKUP
    assert page.locator(".about span").text_content().startswith("<i>tag</i>")
    for where in (".card h3", ".who b", ".legendtext", "[data-sort]", "h1"):
        assert any(NAME in text for text in page.locator(where).all_text_contents()), where
    assert page.locator("img, i, svg a, [href=x]").count() == 0
    assert page.evaluate("window.ran") is None


def test_the_list_sorts_and_turns_from_the_keyboard(page):
    page.select_option("#view", "turn-ends")
    heading = page.locator("[data-sort]").last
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
    page.check("#audible")
    page.locator("header").get_by_text("Pauses cut by hasty").click()
    expect(page.locator("#count")).to_have_text("1\N{EN DASH}15 of 20")
    assert not page.is_checked("#audible")
    assert page.locator(".details .result").all_inner_texts() == ["talk-over", "held"]
    page.fill("#search", "no such words")
    assert page.inner_text("#count") == "No silence matches"


def test_the_tone_sounds_when_the_chosen_agent_would_speak(page):
    page.fill("#search", "word39x")
    for lane, response_s in enumerate([1.1, 2.19]):
        page.evaluate("sounds.length = 0")
        page.locator(".play").nth(lane).click()
        page.wait_for_selector(".play[aria-pressed=true]")
        speech, tone = page.evaluate("sounds")
        assert tone["when"] - speech["when"] == pytest.approx(2.039 + response_s, abs=0.002)
        assert speech["seconds"] == pytest.approx(2.039 + 3.6, abs=0.01)
    page.locator(".play").nth(1).click()
    assert page.locator(".play[aria-pressed=true]").count() == 0


def test_closing_a_row_stops_only_its_own_audio(page):
    page.check("#audible")
    page.locator(".opener").nth(1).click()
    page.locator(".play").last.click()
    playing = page.locator(".play[aria-pressed=true]")
    expect(playing).to_have_count(1)
    page.locator(".opener").first.click()
    assert playing.count() == 1


def test_results_can_be_searched_and_the_list_reset(page):
    whole = listed(page)
    page.fill("#search", "talk-over")
    assert page.inner_text("#count").endswith("of 20")
    page.locator("[data-sort=id]").click()
    page.click("#reset")
    assert (listed(page), page.input_value("#search"), page.locator("[aria-sort]").count()) == (whole, "", 0)


def test_a_colleague_opens_the_same_filter_sort_and_silence_from_the_address(page):
    page.select_option("#view", "turn-ends")
    page.fill("#search", "word")
    page.locator("[data-sort]").last.click()
    page.click("#next")
    page.locator(".opener").nth(2).click()
    address, shown = page.url, listed(page)
    page.goto("about:blank")
    page.goto(address)
    opened_row = page.locator(".opener[aria-expanded=true]")
    expect(opened_row).to_have_text("s5")
    expect(opened_row).to_be_in_viewport()
    assert (listed(page), page.input_value("#search")) == (shown, "word")
    assert page.locator("[aria-sort=descending]").text_content() == NAME

    page.goto(address.split("#")[0] + "#silence=s38&sort=nonsense&page=-3&show=constructor")
    expect(opened_row).to_have_text("s38")
    page.goto(address.split("#")[0] + "#silence=gone")
    expect(page.locator("#count")).to_contain_text("No silence gone here")
    page.evaluate(_NOTE_SOUNDS)


def test_a_tags_figures_lead_to_its_silences(page):
    row = page.locator("#tags tr", has_text="<i>tag</i>")
    assert row.locator("b").all_inner_texts() == ["100%", "0%"]
    row.get_by_role("link").click()
    expect(page.locator(".opener")).to_have_text(["s0"])


def test_the_page_and_its_charts_follow_a_dark_theme(page):
    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{style}")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page.emulate_media(color_scheme="dark")
    assert brightness("body", "backgroundColor") < 50 < 200 < brightness(".xtick text", "fill")
    page.emulate_media(color_scheme="light")
    assert brightness("body", "backgroundColor") > 200 > 50 > brightness(".xtick text", "fill")


def test_on_a_phone_a_wide_table_says_so_and_keeps_its_ids_and_headings(wide):
    assert wide.evaluate("document.documentElement.scrollWidth") <= 360
    assert wide.locator(".details .canvas").first.bounding_box()["width"] <= 360
    frame = wide.locator("#silences .wide > .scroll")
    frame.scroll_into_view_if_needed()
    frame.evaluate("node => node.scrollTo(1e4, 1e4)")
    for selector in (".opener", "[data-sort]"):
        expect(wide.locator(selector).last).to_be_in_viewport()


def test_every_run_has_its_own_colour(wide):
    styles = wide.locator("#figures .swatch").evaluate_all("all => all.map(each => each.style.cssText)")
    assert len(set(styles)) == 10


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on the PATH")
def test_print_keeps_every_run(wide):
    printed = subprocess.run(
        ["pdftotext", "-", "-"], input=wide.pdf(), capture_output=True, check=True
    ).stdout
    figures, silences = printed.decode().split("The figures")[1].split("Every silence")
    for n in range(10):
        assert f"analyzer-{n}" in figures.split("By tag")[0]
        assert silences.count(f"analyzer-{n}:") == 15
