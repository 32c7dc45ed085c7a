"""The main command."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json, Require
from harness.plan.options import ReplayOptions

# More folders than this would push the table off the screen.
_MOST_LISTED = 6


def replay(
    *,
    options: Annotated[ReplayOptions, FLATTENED] = ReplayOptions(),
    published: bool = False,
    json: Json = False,
    require: Require = (),
) -> int:
    """Replay labelled silences through a Pipecat pipeline, and compare end-of-turn analyzers.

    With no flags it compares stock, timer:1.2, far10, far15 and far15+far15_gen30.

    Args:
        published: Repeat the authors' replay, and show their figures beside the measured ones.
    """
    from harness.cli import output
    from harness.cli.gate import gate
    from harness.comparing.figures import replay_paths
    from harness.comparing.limits import on_trial, parse_limits
    from harness.comparing.trade_offs import with_trade_offs
    from harness.reports.summary import summarise
    from harness.reports.sweep_table import runs_table
    from harness.reports.warnings import timing_warnings
    from harness.running.replay import run_replay

    limits = parse_limits(require, replay_paths())
    if published:
        from harness.plan.published import as_published
        from harness.reports.published_table import published_table, with_authors_figures

        options = as_published(options)
    with output.progress_bars() as progress:
        runs = with_trade_offs([summarise(run) for run in run_replay(options, progress)])
    if published:
        runs = with_authors_figures(runs)
    if json:
        output.show_json({"runs": runs})
    else:
        output.show(runs_table(runs, output.width()))
        if published:
            output.show(published_table(runs, output.width()))
    for run in runs:
        for warning in timing_warnings(run):
            output.say(f"warning: {warning}")
    if len(runs) > _MOST_LISTED:
        output.say(f"Saved {len(runs)} runs in {options.out}")
    else:
        for run in runs:
            output.say(f"Saved in {run['dir']}")
    return gate(limits, on_trial(runs, options.baseline))
