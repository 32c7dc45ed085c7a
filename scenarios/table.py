"""A manifest file as rows of named cells, and the report of what is wrong with them."""

import csv
import difflib
import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from scenarios.cells import as_keyword, shown, unprotect
from scenarios.errors import ScenarioError

MAX_BYTES = 64 * 2**20
MAX_ROWS = 200_000
MAX_REPORTED = 50
HEADER_WITHIN_LINES = 30
COLUMNS = ("audio", "t", "label", "gap_s", "b_onset_s", "turn_s", "channel", "id", "group", "text", "tags")

_KNOWN = {*COLUMNS, "meeting", "speaker"}
_ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "path", "audio_file", "audio_path"), "audio"),
    **dict.fromkeys(("time", "time_s", "t_s"), "t"),
    "gap": "gap_s",
    "b_onset": "b_onset_s",
    "a_turn_s": "turn_s",
    "tag": "tags",
}
# Unknown columns are ignored, but a misspelling of one of these would change the replay unnoticed.
_MUST_NOT_BE_MISSED = ("gap_s", "b_onset_s", "channel")
_FORMS = ({"audio", "t", "label"}, {"meeting", "channel", "t", "label"})


class Faults(defaultdict[int, list[str]]):
    """What is wrong with a file, by line number, so that it can all be told at once."""

    def __init__(self, path: Path) -> None:
        super().__init__(list)
        self.path = path

    @contextmanager
    def on(self, line: int) -> Iterator[None]:
        try:
            yield
        except ScenarioError as error:
            self[line].append(str(error))

    def raise_any(self) -> None:
        """Raise one error with a line for each bad row; rows with the very same fault share a line."""
        lines_by_fault = defaultdict(list)
        for line in sorted(self):
            lines_by_fault["; ".join(self[line])].append(line)
        report = [f"{_name_lines(lines)}: {fault}" for fault, lines in lines_by_fault.items()]
        if len(report) == 1:
            raise ScenarioError(f"{self.path}, {report[0]}")
        if len(report) > MAX_REPORTED:
            unlisted = sum(map(len, list(lines_by_fault.values())[MAX_REPORTED:]))
            report[MAX_REPORTED:] = [f"and {unlisted} more"]
        if report:
            raise ScenarioError("\n  ".join([f"{self.path} has {len(self)} bad rows:", *report]))


@dataclass
class Table:
    """The rows under a manifest's header by line number, and the faults found in them so far."""

    delimiter: str
    columns: list[str]
    faults: Faults
    rows: dict[int, dict[str, str]] = field(default_factory=dict)


def read_table(path: Path) -> Table:
    """Split a manifest into cells, skipping titles above the header, blank rows and repeated headers."""
    text = io.StringIO(read_text(path, save_as='"CSV UTF-8"'), newline="")
    header_line, delimiter, columns = _find_header(path, text)
    _check_header(f"{path}, line {header_line}", columns)
    table = Table(delimiter, columns, Faults(path))
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    while len(table.rows) + len(table.faults) <= MAX_ROWS:
        line = header_line + reader.line_num + 1
        try:
            _add_row(table, line, next(reader))
        except csv.Error as error:
            table.faults[line].append(f"can't be split into cells ({error}): check its quotation marks")
        except StopIteration:
            if not table.rows and not table.faults:
                raise ScenarioError(f"{path} has no rows under its header: add one per silence") from None
            return table
    raise ScenarioError(f"{path} has more than {MAX_ROWS:,} rows: split it")


def read_bytes(path: Path) -> bytes:
    """A manifest or label file, which has a limit on its size."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ScenarioError(f"can't read {path} ({error.strerror}): check the path") from error
    if len(data) > MAX_BYTES:
        raise ScenarioError(f"{path} is over the limit of {MAX_BYTES >> 20} MB: split it")
    return data


def read_text(path: Path, save_as: str = "UTF-8") -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ScenarioError(f"{path}, line {line}: not UTF-8 text: save it as {save_as}") from error


def _find_header(path: Path, text: io.StringIO) -> tuple[int, str, list[str]]:
    """Consume `text` up to the header. The delimiter is the one that yields the required columns."""
    missing = _FORMS[0]
    for number, line in enumerate(islice(text, HEADER_WITHIN_LINES), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter))
            columns = _column_names(cells)
            if any(form <= set(columns) for form in _FORMS):
                return number, delimiter, columns
            missing = min(missing, _FORMS[0] - set(columns), key=len)
    lacking = "header" if missing == _FORMS[0] else f"{' or '.join(sorted(missing))} column"
    raise ScenarioError(f"{path} has no {lacking}: start it with the line audio,t,label,gap_s")


def _column_names(cells: list[str]) -> list[str]:
    names = [as_keyword(cell) for cell in cells]
    present = set(names)
    return [name if _ALIASES.get(name) in present else _ALIASES.get(name, name) for name in names]


def _check_header(where: str, columns: list[str]) -> None:
    for name in sorted(_KNOWN):
        if columns.count(name) > 1:
            raise ScenarioError(f"{where}: two columns are read as {name}: remove or rename one")
    unknown = set(columns) - _KNOWN
    for name in _MUST_NOT_BE_MISSED:
        if name not in columns and (close := difflib.get_close_matches(name, unknown, 1, cutoff=0.85)):
            raise ScenarioError(
                f"{where}: column {shown(close[0])} is unknown: did you mean {name}? Times are in seconds"
            )


def _add_row(table: Table, line: int, cells: list[str]) -> None:
    cells = [cell.strip() for cell in cells]
    row = {name: unprotect(cell) for name, cell in zip(table.columns, cells, strict=False) if name in _KNOWN}
    label = row.get("label", "").lower()
    if not any(cells) or (label == "label" and _column_names(cells) == table.columns):
        return
    if any(cells[len(table.columns) :]):
        table.faults[line].append(
            f"more cells than the header: quote any cell with a {table.delimiter!r} in it"
        )
    else:
        table.rows[line] = row


def _name_lines(lines: list[int]) -> str:
    if len(lines) == 1:
        return f"line {lines[0]}"
    listed = ", ".join(map(str, lines[:20]))
    return f"lines {listed} and {len(lines) - 20} more" if len(lines) > 20 else f"lines {listed}"
