"""`replay show`."""

from pathlib import Path


def show(run: Path, id: str | None = None, /, *, worst: int = 10) -> None:
    """List a run's worst silences, or draw one as a timeline and say why it ended as it did.

    Args:
        run: A run folder.
        id: The silence to draw.
        worst: How many silences of each label to list.
    """
    from harness.cli import output
    from harness.plan.checks import check_range
    from harness.reports.show import worst_silences
    from harness.reports.show_timeline import silence_timeline
    from harness.store.runs import load_run

    check_range("--worst", worst, 1, 10_000)
    loaded = load_run(run)
    output.show(worst_silences(loaded, worst) if id is None else silence_timeline(loaded, id, output.width()))
