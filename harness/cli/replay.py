"""The main command."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.plan.options import ReplayOptions


def replay(
    *,
    options: Annotated[ReplayOptions, FLATTENED] = ReplayOptions(),
    published: bool = False,
    json: Json = False,
) -> None:
    """Replay labelled silences through a Pipecat pipeline, and compare end-of-turn analyzers.

    With no flags it compares stock, timer:1.2, far10, far15 and far15+far15_gen30.

    Args:
        published: Repeat the authors' replay, and show their figures beside the measured ones.
    """
    from harness.cli import output
    from harness.reports.summary import summarise
    from harness.reports.table import comparison_table
    from harness.reports.warnings import timing_warnings
    from harness.running.replay import run_replay

    if published:
        from harness.plan.published import as_published
        from harness.reports.published_table import published_table, with_authors_figures

        options = as_published(options)
    with output.progress_bars() as progress:
        runs = [summarise(run) for run in run_replay(options, progress)]
    if published:
        runs = with_authors_figures(runs)
    if json:
        output.show_json({"runs": runs})
    else:
        output.show(comparison_table(runs, output.width()))
        if published:
            output.show(published_table(runs, output.width()))
    for run in runs:
        for warning in timing_warnings(run):
            output.say(f"warning: {warning}")
    for run in runs:
        output.say(f"Saved in {run['dir']}")
