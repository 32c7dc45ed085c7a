"""How soon `replay review` shows the first of 5,000 silences, and the next after each key.

Needs chromium. From a clone: python -m benchmarks.review
"""

import statistics
import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from scenarios.manifest import write_manifest
from scenarios.sets import load_bundled_set
from tests.reports.browser import chromium

SILENCES, KEYS = 5000, 40
_ANOTHER_IS_SHOWN = "shown => document.getElementById('name').textContent !== shown"


def main() -> None:
    with TemporaryDirectory() as folder, chromium() as browser:
        manifest, page = Path(folder, "calls.csv"), browser.new_page()
        copies = enumerate(islice(cycle(load_bundled_set("bundled").silences), SILENCES))
        write_manifest(manifest, [replace(silence, id=f"copy-{number}") for number, silence in copies])
        began = time.perf_counter()
        command = [sys.executable, "-m", "harness", "review", str(manifest)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline())
                page.wait_for_selector("#name")
                print(f"From the command to the first silence: {time.perf_counter() - began:.2f} s")
                waits = []
                for key in islice(cycle("ed"), KEYS):
                    shown, began = page.inner_text("#name"), time.perf_counter()
                    page.keyboard.press(key)
                    page.wait_for_function(_ANOTHER_IS_SHOWN, arg=shown)
                    waits.append(time.perf_counter() - began)
                    time.sleep(0.5)
            finally:
                server.terminate()
    print(f"From a key to the next silence: median {statistics.median(waits):.2f} s, most {max(waits):.2f} s")


if __name__ == "__main__":
    main()
