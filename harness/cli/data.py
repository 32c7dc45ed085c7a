"""The commands that bring silences in: `fetch`, `import` and `review`."""

import os
import shlex
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Annotated

from harness.cli import FLATTENED, Json, output
from harness.options import PORT, DataOptions, FetchOptions, ImportOptions


def fetch(*, options: Annotated[FetchOptions, FLATTENED] = FetchOptions()) -> None:
    """Download the published models and AMI silences, and make them the defaults.

    Only what is missing or damaged is fetched. REPLAY_CACHE moves the cache; HF_ENDPOINT and
    REPLAY_AMI_MIRROR move the two hosts; REPLAY_REVISION names a commit, tag or branch of the release.
    """
    from analyzers.files import cache_dir
    from analyzers.published import is_unpinned
    from harness.sources.fetch import run_fetch, what_runs

    with output.progress_bars() as progress:
        paths = run_fetch(options, progress)
    for path in paths:
        print(path)
    if is_unpinned():
        output.warn("these are not the pinned files, so tables say `published (unpinned)`")
    output.say(f"Licences and credit are in {cache_dir() / 'CREDITS.md'}")
    output.say(f"Done. With no flags, {what_runs()}.")


def import_(
    *source: Path, options: Annotated[ImportOptions, FLATTENED] = ImportOptions(), json: Json = False
) -> None:
    """Make a manifest from your own recordings or labels, and say what was left out.

    Args:
        source: Recordings, their transcripts or labels, folders, AMI annotations or eot-bench data.
    """
    from harness.reports.importing import import_summary
    from harness.sources.import_run import run_import

    imported = output.run_and_show(partial(run_import, source, options), import_summary, json)
    if missing := imported["missing_audio"]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        output.warn(f"the manifest can't be replayed until its audio is there: {missing[0]}{more}")
    if imported["earlier_manifest"]:
        output.say(
            f"The manifest that was in {imported['manifest']} is now in {imported['earlier_manifest']}"
        )
    manifest = shlex.quote(imported["manifest"])
    output.say(f"Saved. To replay it: replay --scenarios {manifest}")
    output.say(f"To check its labels by ear: replay review {manifest}")


def review(manifest: Path, *, model: str | None = None, port: int = 0, no_open: bool = False) -> None:
    """Listen to a manifest's silences in a browser, and correct their labels. Each key is saved at once.

    Args:
        manifest: The CSV file to correct.
        model: The model whose doubts come first. Default: the one that a replay would use.
        port: The port on 127.0.0.1; 0 takes any free one.
        no_open: Only print the page's address.
    """
    import webbrowser

    from harness.reports.page.review import ReviewPage
    from harness.reviewing.review import open_review
    from harness.reviewing.server import serve
    from harness.sources.lookup import find_model

    def announce(address: str) -> None:
        print(address, flush=True)
        output.say(f"Review {manifest} at that address. Ctrl-C stops.")
        # Without a display, a text browser would take over the terminal.
        has_display = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if has_display and sys.stdout.isatty() and not no_open:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    PORT.check("--port", port)
    doubter = find_model(DataOptions(model=model))
    with open_review(manifest.expanduser()) as opened:
        serve(opened, ReviewPage(opened), doubter, port, announce)
    reviewed = sum(bool(item.verdict) for item in opened.items.values())
    output.say(f"{reviewed} reviewed and saved. To replay: replay --scenarios {shlex.quote(str(manifest))}")
