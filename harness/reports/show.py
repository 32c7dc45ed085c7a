"""A run's worst silences, for the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table

from harness.reports.grid import shown
from harness.reports.summary import summarise
from harness.reports.table import describe_runs
from harness.reports.text import plain
from harness.reports.timeline import harm, result_of
from harness.scoring.outcomes import Outcome
from harness.store.runs import Run

_TEXT_TAIL = 60


def run_heading(run: Run) -> Group:
    return Group(plain(run.name, "bold"), *map(plain, describe_runs([summarise(run)])))


def worst_silences(run: Run, count: int) -> Group:
    """Up to `count` of each label. A pause that did no harm is never among the worst."""
    ranked = sorted(run.outcomes, key=lambda each: (harm(each), each.gap_s or 0), reverse=True)
    pauses = [outcome for outcome in ranked if not outcome.is_turn_end and harm(outcome)]
    ends = [outcome for outcome in ranked if outcome.is_turn_end]
    return Group(
        run_heading(run),
        *_listing("Pauses with a talk-over, a split or a wasted LLM call", pauses, count),
        *_listing("Slowest turn ends", ends, count),
        "",
        plain("Times are seconds from the end of speech. To draw one: replay show RUN ID", "dim"),
    )


def _listing(title: str, outcomes: Sequence[Outcome], count: int) -> list[RenderableType]:
    if not outcomes:
        return ["", plain(f"{title}: none", "bold")]
    times = {"Commit": "commit_s", "Reply": "response_s"}
    if not outcomes[0].is_turn_end:
        times = {"Gap": "gap_s"} | times
    listed = outcomes[:count]
    table = Table(
        Column("ID", overflow="fold", min_width=min(40, max(len(outcome.id) for outcome in listed))),
        Column("Result", no_wrap=True),
        *(Column(heading, justify="right", no_wrap=True) for heading in times),
        Column("Last words", overflow="fold"),
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
        pad_edge=False,
        show_edge=False,
    )
    for outcome in listed:
        figures = (shown(getattr(outcome, name)) for name in times.values())
        table.add_row(plain(outcome.id), result_of(outcome), *figures, plain(_last_words(outcome.text)))
    return ["", plain(f"{title}: {len(listed)} of {len(outcomes)}", "bold"), table]


def _last_words(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _TEXT_TAIL else f"…{text[-_TEXT_TAIL:].split(' ', 1)[-1]}"
