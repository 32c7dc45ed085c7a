"""`replay` itself, and `replay profile`."""

from typing import Annotated, cast

from harness.cli.flags import FLATTENED, Json, Require
from harness.options import ProfileOptions, ReplayOptions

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
    from harness.comparing.comparison import is_best_trade_off
    from harness.comparing.limits import on_trial, parse_limits, replay_paths
    from harness.reports.published import authors_figures, published_table
    from harness.reports.runs import runs_table, timing_warnings
    from harness.running.replay import run_replay
    from harness.store.summary import Summary, summarise

    limits = parse_limits(require, replay_paths())
    if published:
        from harness.plan.grid import as_published

        options = as_published(options)
    with output.progress_bars() as progress:
        runs = [summarise(run) for run in run_replay(options, progress)]
    marked = [{**run, "best_trade_off": is_best_trade_off(run, runs)} for run in runs]
    if published:
        marked = [its | {"authors": authors_figures(run)} for run, its in zip(runs, marked, strict=True)]
    if json:
        output.show_json({"runs": marked})
    else:
        output.show(runs_table(runs, output.width()) + (published_table(runs) if published else []))
    for run in runs:
        for warning in timing_warnings(run):
            output.say(f"warning: {warning}")
    if len(runs) > _MOST_LISTED:
        output.say(f"Saved {len(runs)} runs in {options.out}")
    else:
        for run in runs:
            output.say(f"Saved in {run['dir']}")
    return output.gate(limits, on_trial(cast(list[Summary], marked), options.baseline))


def profile(
    *,
    options: Annotated[ProfileOptions, FLATTENED] = ProfileOptions(),
    json: Json = False,
    require: Require = (),
) -> int:
    """Measure what each analyzer costs in CPU, delay and memory, in real time and in fresh processes."""
    from harness.cli import output
    from harness.comparing.limits import on_trial, parse_limits, profile_paths
    from harness.profiling.profile import busy_warning, run_profile
    from harness.reports.profile import profile_table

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
    return output.gate(limits, on_trial(runs, options.baseline))
