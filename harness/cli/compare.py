"""`replay compare`."""

from pathlib import Path
from typing import Literal

from harness.cli.flags import Json, Require
from harness.comparing.slices import By
from harness.errors import BadInput

# Markdown has no width. This one keeps about six runs side by side, and gives more a row each.
_MARKDOWN_WIDTH = 100


def compare(
    *runs: Path,
    baseline: str | None = None,
    llm_latency: float | None = None,
    shared: bool = False,
    by: tuple[By, ...] = (),
    format: Literal["table", "markdown", "csv", "json"] = "table",
    json: Json = False,
    require: Require = (),
    fail_on_regression: bool = False,
) -> int:
    """Compare saved runs, and say which differences are noise.

    Args:
        runs: Run folders, the baseline first; or a folder of them, where stock is the baseline.
        baseline: The name or folder of the run to compare with, or none.
        llm_latency: Score the runs again at this many seconds from starting a reply to its first sound.
        shared: Compare runs of different sets on the silences that they share.
        by: Also measure slices of the silences. Repeatable.
        format: How to print the comparison.
        fail_on_regression: Exit 1 if splits, talk-over, LLM calls or response time are worse beyond noise.
    """
    from harness.cli import output
    from harness.cli.gate import gate
    from harness.comparing.comparison import candidates, compare_runs
    from harness.comparing.figures import figures_of, replay_paths
    from harness.comparing.limits import parse_limits, regressions
    from harness.comparing.runs import load_runs
    from harness.reports.compare_csv import compare_csv
    from harness.reports.compare_table import compare_table
    from harness.reports.markdown import as_markdown

    if json and format not in ("table", "json"):
        raise BadInput(f"--json and --format {format} disagree; give one of them")
    has_baseline = (baseline or "").lower() != "none"
    loaded = load_runs(
        runs, llm_latency=llm_latency, shared=shared, baseline=baseline if has_baseline else None
    )
    if fail_on_regression and not (has_baseline and len(loaded) > 1):
        raise BadInput("--fail-on-regression needs a baseline and another run; give both, the baseline first")
    compared = compare_runs(loaded, by, has_baseline=has_baseline)
    limits = parse_limits(require, replay_paths().union(*map(figures_of, compared)))

    if json or format == "json":
        output.show_json({"runs": compared})
    elif format == "csv":
        print(compare_csv(compared), end="")
    elif format == "markdown":
        print(as_markdown(compare_table(compared, _MARKDOWN_WIDTH)))
    else:
        output.show(compare_table(compared, output.width()))
    if loaded[0].only:
        output.say(f"Compared on the {len(loaded[0].only)} silences that the runs share.")
    if len({run.llm_latency for run in loaded}) > 1:
        output.say("warning: these runs differ in LLM latency; give --llm-latency to score them all at one")
    checked = candidates(compared)
    return gate(limits, checked, list(regressions(checked)) if fail_on_regression else [])
