"""`replay profile`."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.profiling.options import ProfileOptions


def profile(*, options: Annotated[ProfileOptions, FLATTENED] = ProfileOptions(), json: Json = False) -> None:
    """Measure what each analyzer costs in CPU, delay and memory, in real time and in fresh processes."""
    from harness.cli import output
    from harness.profiling.host import busy_warning
    from harness.profiling.profile import run_profile
    from harness.reports.profile_table import profile_table

    with output.progress_bars() as progress:
        runs = run_profile(options, progress)
    if json:
        output.show_json({"runs": runs})
    else:
        output.show(profile_table(runs, output.width()))
    if warning := busy_warning(runs[0]["machine"]):
        output.say(f"warning: {warning}")
    output.say(f"Saved in {runs[0]['dir']}")
