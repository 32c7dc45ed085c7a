"""The commands that bring silences in: `fetch` and `import`."""

import shlex
from pathlib import Path
from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.options import FetchOptions, ImportOptions


def fetch(*, options: Annotated[FetchOptions, FLATTENED] = FetchOptions()) -> None:
    """Download the published models and AMI silences, and make them the defaults.

    Only what is missing or damaged is fetched. REPLAY_CACHE moves the cache; HF_ENDPOINT and
    REPLAY_AMI_MIRROR move the two hosts.
    """
    from analyzers.files import cache_dir
    from analyzers.published import is_unpinned
    from harness.cli import output
    from harness.sources.fetch import run_fetch, what_runs

    with output.progress_bars() as progress:
        paths = run_fetch(options, progress)
    for path in paths:
        print(path)
    if is_unpinned():
        output.say("warning: these are not the pinned files, so tables say `published (unpinned)`")
    output.say(f"Licences and credit are in {cache_dir() / 'CREDITS.md'}")
    output.say(f"Done. With no flags, {what_runs()}.")


def import_(
    *source: Path, options: Annotated[ImportOptions, FLATTENED] = ImportOptions(), json: Json = False
) -> None:
    """Make a manifest from your own recordings or labels, and say what was left out.

    Args:
        source: Calls with a channel for each party, label files, folders, AMI annotations or eot-bench data.
    """
    from harness.cli import output
    from harness.reports.importing import import_summary
    from harness.sources.import_run import run_import

    with output.progress_bars() as progress:
        imported = run_import(source, options, progress)
    if json:
        output.show_json(imported)
    else:
        output.show(import_summary(imported))
    if missing := imported["missing_audio"]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        output.say(f"warning: the manifest can't be replayed until its audio is there: {missing[0]}{more}")
    if imported["earlier_manifest"]:
        output.say(
            f"The manifest that was in {imported['manifest']} is now in {imported['earlier_manifest']}"
        )
    output.say(f"Saved. To replay it: replay --scenarios {shlex.quote(imported['manifest'])}")
