"""Headless Chromium kept off the network, though not off this machine."""

import shutil
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not CHROMIUM:
        raise SystemExit("this needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


@contextmanager
def opened(browser, file, width=1200, scale=1):
    """The report once it is drawn. A script error, or a request for anything but the file, is raised."""
    page = browser.new_page(viewport={"width": width, "height": 900}, device_scale_factor=scale, offline=True)
    address, faults = file.resolve().as_uri(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.split("#")[0] != address and faults.append(request.url))
    try:
        page.goto(address)
        page.wait_for_selector("#rows tr")
        yield page
    finally:
        page.close()
    if faults:
        raise AssertionError(faults)
