"""`replay import`."""

import shlex
from pathlib import Path
from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.importing.options import ImportOptions


def import_(
    *source: Path, options: Annotated[ImportOptions, FLATTENED] = ImportOptions(), json: Json = False
) -> None:
    """Make a manifest from your own recordings or labels, and say what was left out.

    Args:
        source: Calls with a channel for each party, label files, folders, AMI annotations or eot-bench data.
    """
    from harness.cli import output
    from harness.importing.run import run_import
    from harness.importing.summary import import_summary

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
