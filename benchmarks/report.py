"""How a report copes with 5,000 silences in 5 runs: `python -m benchmarks.report`.

It replays a few bundled silences and repeats their logs under new ids, so the page's figures mean nothing.
Needs playwright, and chromium on the PATH.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from harness.comparing.load import load_runs
from harness.options import ReplayOptions
from harness.reports.page.build import build_page
from harness.running.replay import run_replay
from harness.sources.lookup import find_set
from harness.store.read import Run
from harness.store.record import EVENTS_FILE, RUN_FILE, encode
from tests.reports.browser import chromium, opened

REPLAYED, SILENCES = 20, 5000
# Until the frame after the action has been painted.
ACT = """async ([selector, value]) => {
  const node = document.querySelector(selector), began = performance.now();
  if (value === null) node.click();
  else Object.assign(node, { value }).dispatchEvent(new Event("input"));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - began;
}"""
ACTIONS = {
    "sort by id": ("[data-sort=id]", None),
    "sort by a run": ("th:last-child > [data-sort]", None),
    "next page": ("#next", None),
    "open a row": (".opener[aria-expanded=false]", None),
    "show pauses": ("#view", "pauses"),
    "find": ("#search", "the"),
}


def enlarge(run: Run) -> None:
    blocks = run.blocks()
    with (run.folder / EVENTS_FILE).open("wb") as file:
        for index, block in zip(range(SILENCES), cycle(blocks), strict=False):
            labels = block.labels | {"id": f"copy-{index}", "index": index, "group": f"call-{index // 10}"}
            file.write(encode(block._replace(labels=labels)))
    run.record.scenarios.silences = SILENCES
    (run.folder / RUN_FILE).write_text(run.record.model_dump_json())


def stopwatch() -> Callable[[str], None]:
    began = time.perf_counter()
    return lambda what: print(f"{what:<32}{time.perf_counter() - began:8.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_replay(ReplayOptions(scenarios="bundled", limit=REPLAYED, paced=0, jobs=1, out=scratch))
        runs = load_runs([scratch])
        for run in runs:
            enlarge(run)
        copies = zip(range(SILENCES), cycle(find_set("bundled", REPLAYED).silences), strict=False)
        recordings = {f"copy-{index}": replace(each, id=f"copy-{index}") for index, each in copies}
        file = Path(scratch, "report.html")

        print(f"{SILENCES} silences, {len(runs)} runs, with audio")
        done = stopwatch()
        file.write_text(build_page(load_runs([scratch]), recordings), encoding="utf-8")
        done("write the page")
        print(f"{'size':<32}{file.stat().st_size / 1e6:8.1f} MB")
        with chromium() as browser:
            done = stopwatch()
            with opened(browser, file) as page:
                done("open it, with charts and list")
                for name, action in ACTIONS.items():
                    print(f"{name:<32}{page.evaluate(ACT, list(action)):8.0f} ms")


if __name__ == "__main__":
    main()
