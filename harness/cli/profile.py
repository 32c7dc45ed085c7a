"""`replay profile`."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json, Require
from harness.profiling.options import ProfileOptions


def profile(
    *,
    options: Annotated[ProfileOptions, FLATTENED] = ProfileOptions(),
    json: Json = False,
    require: Require = (),
) -> int:
    """Measure what each analyzer costs in CPU, delay and memory, in real time and in fresh processes."""
    from harness.cli import output
    from harness.cli.gate import gate
    from harness.comparing.figures import profile_paths
    from harness.comparing.limits import on_trial, parse_limits
    from harness.profiling.host import busy_warning
    from harness.profiling.profile import run_profile
    from harness.reports.profile_table import profile_table

    limits = parse_limits(require, profile_paths())
    with output.progress_bars() as progress:
        runs = run_profile(options, progress)
    if json:
        output.show_json({"runs": runs})
    else:
        output.show(profile_table(runs, output.width()))
    if warning := busy_warning(runs[0]["machine"]):
        output.say(f"warning: {warning}")
    output.say(f"Saved in {runs[0]['dir']}")
    return gate(limits, on_trial(runs, options.baseline))
