"""The commands that read saved runs: `compare`, `show` and `report`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from harness.cli import Json, Require, Slices, Tags, output
from harness.errors import BadInput
from harness.options import Range
from harness.reports.tables import as_markdown

# Markdown has no width. This one keeps about six runs side by side, and gives more a row each.
_MARKDOWN_WIDTH = 100


def compare(
    *runs: Path,
    baseline: str | None = None,
    llm_latency: float | None = None,
    shared: bool = False,
    by: Slices = (),
    tag: Tags = (),
    format: Literal["table", "markdown", "csv", "json"] = "table",
    json: Json = False,
    require: Require = (),
    fail_on_regression: bool = False,
) -> int:
    """Compare saved runs, and say which differences are noise.

    Args:
        runs: Run folders, the baseline first; a folder of them, which keeps its replay's baseline; or two
            such folders, before and after, whose runs are paired by name.
        baseline: The name or folder of the run to compare with, or none.
        llm_latency: Score the runs again at this many seconds from starting a reply to its first sound.
        shared: Compare runs of different sets on the silences that they share.
        format: How to print the comparison.
        fail_on_regression: Exit 1 if cut-offs, talk-over, LLM calls, waits or missing replies clearly grew.
    """
    from harness.comparing.comparison import compare_runs
    from harness.comparing.limits import check, figures_of, parse_limits, replay_paths
    from harness.comparing.load import has_baseline, load_runs
    from harness.comparing.verdict import verdicts
    from harness.reports.compare import compare_csv, compare_report
    from harness.reports.verdict import cautions

    if json and format not in ("table", "json"):
        raise BadInput(f"--json and --format {format} disagree; give one of them")
    gated = bool(require or fail_on_regression)
    loaded = load_runs(runs, llm_latency=llm_latency, shared=shared, baseline=baseline, tags=tag, gated=gated)
    with_baseline = has_baseline(runs, loaded, baseline)
    compared = compare_runs(loaded, by, has_baseline=with_baseline)
    if fail_on_regression and not any(run["baseline"] for run in compared):
        raise BadInput(
            "--fail-on-regression needs a baseline and another run; give both, the baseline first, or name "
            "one with --baseline"
        )
    limits = parse_limits(require, replay_paths().union(*map(figures_of, compared)))

    if json or format == "json":
        output.show_json({"runs": compared, "verdicts": verdicts(compared)})
    elif format == "csv":
        print(compare_csv(compared), end="")
    elif format == "markdown":
        print(as_markdown(compare_report(compared, _MARKDOWN_WIDTH)))
    else:
        output.show(compare_report(compared, output.width()))
    if json or format in ("json", "csv"):
        output.warn(*cautions(compared))
    if shared and loaded[0].only:
        output.say(f"Compared on the {len(loaded[0].only)} silences that the runs share.")
    if len({run.llm_latency for run in loaded}) > 1:
        output.warn("these runs differ in LLM latency; give --llm-latency to score them all at one")
    return output.gate(check(limits, compared, has_baseline=with_baseline, regressions=fail_on_regression))


def show(run: Path, id: str | None = None, /, *, worst: int = 10, tag: Tags = ()) -> None:
    """List a run's worst silences, or draw one as a timeline and say why it ended as it did.

    Args:
        run: A run folder.
        id: The silence to draw.
        worst: How many silences of each label to list.
    """
    from harness.reports.show import silence_timeline, worst_silences
    from harness.store.read import load_run

    Range(1, 10_000).check("--worst", worst)
    loaded = load_run(run).tagged(tag)
    output.show(worst_silences(loaded, worst) if id is None else silence_timeline(loaded, id, output.width()))


MAX_RUNS = 24
# Silences times runs.
MAX_TIMELINES = 100_000


def report(
    *runs: Path,
    out: Path = Path("report.html"),
    baseline: str | None = None,
    shared: bool = False,
    tag: Tags = (),
    audio: Annotated[bool | None, Parameter(negative="--no-audio")] = None,
    scenarios: str | None = None,
) -> None:
    """Write saved runs as one HTML page that opens offline.

    Args:
        runs: Run folders, the baseline first; or a folder of them, which keeps its replay's baseline.
        out: The page. It may replace an earlier report, and no other file.
        baseline: The name or folder of the run to compare with, or none.
        shared: Report runs of different silences on those they share.
        audio: Embed the audio, for anyone who gets the page to hear. Default: only a bundled set's.
        scenarios: With --audio, the set or manifest that the baseline ran on.
    """
    from harness.base.outputs import check_output, write_output
    from harness.comparing.load import has_baseline, load_runs
    from harness.reports.page.audio import choose_recordings
    from harness.reports.page.build import build_page, is_report

    out = out.expanduser()
    check_output(out, "a report", recognise=is_report)
    loaded = load_runs(runs, shared=shared, baseline=baseline, tags=tag)
    silences = len(loaded[0].only or range(loaded[0].record.scenarios.silences))
    if len(loaded) > MAX_RUNS or len(loaded) * silences > MAX_TIMELINES:
        raise BadInput(
            f"a page holds up to {MAX_RUNS} runs and {MAX_TIMELINES} timelines, not {len(loaded)} runs of "
            f"{silences} silences; name fewer runs, or use `replay compare`"
        )
    recordings = choose_recordings(loaded, audio, scenarios)
    with output.progress_bars() as progress:
        page = build_page(loaded, recordings, progress, has_baseline=has_baseline(runs, loaded, baseline))
    write_output(out, content := page.encode(errors="replace"))
    output.say(f"Saved {out} ({len(content) / 1e6:.1f} MB, {'with' if recordings else 'no'} audio)")
