"""Small tables of figures, for `eval` and `fit`."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group
from rich.table import Table

from harness.reports.text import plain


def grid(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> Group:
    """Names in the first column and figures in the rest, with notes below."""
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(plain(heading), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return Group("", plain(title, "bold"), table, *(plain(note, "dim") for note in notes))


def shown(value: float | None, form: str = "{:.2f}") -> str:
    return "-" if value is None else form.format(value)


def share(value: float | None) -> str:
    return shown(value, "{:.1%}")


def set_name(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic speech)" if synthetic else name
