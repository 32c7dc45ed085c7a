"""A report's verdict, charts and one silence as a picture: `python -m benchmarks.report_picture PNG RUN...`.

Needs playwright, and chromium on the PATH.
"""

import sys
import tempfile
from pathlib import Path

from harness.cli.main import main
from tests.reports.browser import chromium, opened

LEFT_OUT = """
body { padding: 20px 24px 12px; }
section { margin-top: 20px; }
.top a, .caution, .why-links, #choice, #figures, #conditions, #tags, #terms, #scores, #cost, footer,
#silences > :is(h2, .note, .controls), .wide::before, .details ~ tr { display: none; }
"""


def take_picture(picture: str, *arguments: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "report.html")
        if failure := main(["report", *arguments, "--out", str(file)]):
            return failure
        with chromium() as browser, opened(browser, file, width=1160, scale=1.5) as page:
            page.evaluate("document.querySelector('.why-links a')?.click()")
            page.wait_for_timeout(200)
            page.add_style_tag(content=LEFT_OUT)
            page.locator("body").screenshot(path=picture)
    return 0


if __name__ == "__main__":
    sys.exit(take_picture(*sys.argv[1:]) if sys.argv[2:] else __doc__)
