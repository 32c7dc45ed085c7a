"""`replay` itself, and `replay profile`."""

from dataclasses import replace
from typing import Annotated

from harness.cli import FLATTENED, Json, Require, Slices, output
from harness.options import ProfileOptions, ReplayOptions

# More folders than this would push the table off the screen.
_MOST_LISTED = 6


def replay(
    *,
    options: Annotated[ReplayOptions, FLATTENED] = ReplayOptions(),
    published: bool = False,
    by: Slices = (),
    json: Json = False,
    require: Require = (),
) -> int:
    """Replay labelled silences through a Pipecat pipeline, and compare end-of-turn analyzers.

    With no flags it compares stock, timer:1.2, far10, far15 and far15+far15_gen30.

    Args:
        published: Repeat the authors' replay, and show their figures beside the measured ones.
    """
    from harness.comparing.comparison import Compared, compare_runs, slices_of
    from harness.comparing.limits import check, parse_limits, replay_paths
    from harness.comparing.verdict import verdicts
    from harness.plan.grid import as_published
    from harness.reports.compare import closing_report
    from harness.reports.heading import timing_warnings
    from harness.reports.published import authors_figures, published_table
    from harness.reports.runs import outcomes_report
    from harness.reports.verdict import cautions
    from harness.running.replay import run_replay
    from harness.sources.fetch import fetch_set
    from harness.sources.lookup import doubt_about_sample
    from harness.store.read import Run

    limits = parse_limits(require, replay_paths())
    options = as_published(options) if published else options
    shown_early = False

    def show_outcomes(runs: list[Compared]) -> None:
        theirs = published_table(runs, doubt_about_sample()) if published else []
        output.show(outcomes_report(runs, output.width()) + theirs)

    def while_cost_is_measured(runs: list[Run]) -> None:
        nonlocal shown_early
        progress.clear()
        show_outcomes(compare_runs(runs, has_baseline=options.has_baseline))
        shown_early = True

    with output.progress_bars() as progress:
        # So that a set with nothing to slice is refused before it is replayed.
        silences = fetch_set(options.scenarios, options.limit, progress, options.tag).silences if by else ()
        for kind in by:
            slices_of([replace(each, tags=tuple(each.all_tags)) for each in silences], kind)
        saved = run_replay(options, progress, None if json else while_cost_is_measured)
    runs = compare_runs(saved, by, has_baseline=options.has_baseline)
    if json:
        doubt = doubt_about_sample() if published else None
        theirs = [{**run, "authors": authors_figures(run, doubt)} for run in runs] if published else runs
        output.show_json({"runs": theirs, "verdicts": verdicts(runs)})
        output.warn(*cautions(runs))
    else:
        if not shown_early:
            show_outcomes(runs)
        output.show(closing_report(runs, output.width()))
    for run in runs:
        output.warn(*timing_warnings(run))
    for reused, words in ((False, "Saved in {}"), (True, "Reused {}; --fresh measures again")):
        folders = [str(run.folder) for run in saved if run.reused == reused]
        for where in folders if len(folders) <= _MOST_LISTED else [f"{options.out} ({len(folders)} runs)"]:
            output.say(words.format(where))
    return output.gate(check(limits, runs, has_baseline=options.has_baseline))


def profile(
    *,
    options: Annotated[ProfileOptions, FLATTENED] = ProfileOptions(),
    json: Json = False,
    require: Require = (),
) -> int:
    """Measure what each analyzer costs in CPU, delay and memory, in real time and in fresh processes."""
    from harness.comparing.limits import check, parse_limits, profile_paths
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
        output.warn(warning)
    output.say(f"Saved in {runs[0]['dir']}")
    return output.gate(check(limits, runs, has_baseline=options.has_baseline))
