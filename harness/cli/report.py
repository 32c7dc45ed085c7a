"""`replay report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.errors import BadInput

MAX_RUNS = 24
# Silences times runs.
MAX_TIMELINES = 100_000


def report(
    *runs: Path,
    out: Path = Path("report.html"),
    baseline: str | None = None,
    shared: bool = False,
    audio: Annotated[bool | None, Parameter(negative="--no-audio")] = None,
    scenarios: str | None = None,
) -> None:
    """Write saved runs as one HTML page that opens offline.

    Args:
        runs: Run folders, the baseline first; or a folder of them, where stock is the baseline.
        out: The page. It may replace an earlier report, and no other file.
        baseline: The name or folder of the run to compare with. Default: the first.
        shared: Report runs of different silences on those they share.
        audio: Embed the audio, for anyone who gets the page to hear. Default: only a bundled set's.
        scenarios: With --audio, the set or manifest that the baseline ran on.
    """
    from analyzers.files import write_atomically
    from harness.cli import output
    from harness.comparing.runs import load_runs
    from harness.destinations import writing_to
    from harness.reports.page.audio import choose_recordings
    from harness.reports.page.build import build_page
    from harness.reports.page.destination import check_destination

    out = out.expanduser()
    check_destination(out)
    loaded = load_runs(runs, shared=shared, baseline=baseline)
    silences = len(loaded[0].only or range(loaded[0].record.scenarios.silences))
    if len(loaded) > MAX_RUNS or len(loaded) * silences > MAX_TIMELINES:
        raise BadInput(
            f"a page holds up to {MAX_RUNS} runs and {MAX_TIMELINES} timelines, not {len(loaded)} runs of "
            f"{silences} silences; name fewer runs, or use `replay compare`"
        )
    recordings = choose_recordings(loaded, audio, scenarios, output.say)
    with output.progress_bars() as progress:
        page = build_page(loaded, recordings, progress).encode(errors="replace")
    with writing_to(out):
        write_atomically(out, page)
    output.say(f"Saved {out} ({len(page) / 1e6:.1f} MB, {'with' if recordings else 'no'} audio)")
