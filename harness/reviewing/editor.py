"""Changes a manifest row by row, leaving the user's other rows, columns and spelling as they are."""

import csv
import hashlib
import io
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenarios.cells import as_keyword, decimal_marks
from scenarios.files import drafted
from scenarios.manifest import TIME_COLUMNS, encode_manifest, parse_rows
from scenarios.recordings import RecordingFinder
from scenarios.silence import Silence
from scenarios.table import read_bytes, read_table

Cells = list[tuple[str, str]]
# All that a verdict changes.
_EDITED = ("label", "gap_s", "tags")


@dataclass
class _Record:
    """A row's text, or a line that is no row. A removed row keeps its place, in case it is put back."""

    text: str
    silence: Silence | None = None
    is_removed: bool = False


class ManifestEditor:
    def __init__(self, path: Path) -> None:
        self._path = path
        content, table = read_bytes(path), read_table(path)
        silences = parse_rows(table, RecordingFinder(path.parent))
        table.faults.raise_any()
        self.sha256 = hashlib.sha256(content).hexdigest()
        self._columns, self._delimiter = table.columns, table.delimiter
        times = (row.get(column, "") for row in table.rows.values() for column in TIME_COLUMNS)
        self._decimal_mark = max(decimal_marks(times, table.delimiter))

        lines = io.StringIO(content.decode(), newline="").readlines()
        self._newline = lines[0][len(lines[0].rstrip("\r\n")) :]
        self._records: list[_Record] = []
        at = 0
        while at < len(lines):
            silence, length = silences.get(at + 1), 1
            if silence and '"' in lines[at]:
                reader = self._reader(lines[each] for each in range(at, len(lines)))
                next(reader)
                length = reader.line_num
            self._records.append(_Record("".join(lines[at : at + length]), silence))
            at += length
        self._rows = {record.silence.id: record for record in self._records if record.silence}
        self._as_read = {name: (record.text, record.silence) for name, record in self._rows.items()}

    def silences(self) -> list[Silence]:
        return [record.silence for record in self._records if record.silence and not record.is_removed]

    def get(self, name: str) -> Silence | None:
        record = self._rows.get(name)
        return record.silence if record and not record.is_removed else None

    def cells(self, name: str) -> Cells:
        """A row's cells as they were read, by column."""
        if name not in self._as_read:
            return []
        return list(zip(self._columns, self._split(self._as_read[name][0]), strict=False))

    def remove(self, name: str) -> None:
        if name in self._rows:
            self._rows[name].is_removed = True

    def put(self, silence: Silence, cells: Cells) -> None:
        """Make a row say this. If it has none, it is made of `cells`, if they fit, or else of the silence."""
        ours = self._encoded(silence)
        if silence.id not in self._rows:
            fits = cells and [name for name, _ in cells] == self._columns[: len(cells)]
            values = [cell for _, cell in cells] if fits else [ours.get(name, "") for name in self._columns]
            self._insert(silence, self._joined(values))
        record = self._rows[silence.id]
        record.is_removed = False
        text, old = self._as_read.get(silence.id, (record.text, None))
        changed = [name for name in _EDITED if not old or getattr(old, name) != getattr(silence, name)]
        if "gap_s" in changed and silence.gap_s and "gap_s" not in self._columns:
            self._add_column("gap_s")
        if changed := [name for name in changed if name in self._columns]:
            values = self._split(text)
            values += [""] * (len(self._columns) - len(values))
            for name in changed:
                values[self._columns.index(name)] = ours[name]
            text = self._joined(values)
        record.text, record.silence = text, silence

    def save(self) -> None:
        texts = [record.text for record in self._records if not record.is_removed]
        ended = (text if text.endswith(("\n", "\r")) else text + self._newline for text in texts[:-1])
        content = ("".join(ended) + texts[-1]).encode()
        if (sha256 := hashlib.sha256(content).hexdigest()) != self.sha256:
            with drafted(target := self._path.resolve()) as draft:
                draft.write_bytes(content)
                shutil.copymode(target, draft)
            self.sha256 = sha256

    def _insert(self, silence: Silence, text: str) -> None:
        """Among the rows of its conversation, by time."""
        place = len(self._records)
        for at, record in enumerate(self._records):
            if record.silence and record.silence.group == silence.group:
                place = at if record.silence.t > silence.t else at + 1
                if place == at:
                    break
        self._rows[silence.id] = _Record(text, silence)
        self._records.insert(place, self._rows[silence.id])

    def _add_column(self, name: str) -> None:
        """To the header, wherever it is repeated. Rows may be shorter than it."""
        label = self._columns.index("label")
        for record in self._records:
            names = [] if record.silence else [as_keyword(cell) for cell in self._split(record.text)]
            if len(names) == len(self._columns) and names[label] == "label":
                record.text = record.text.rstrip("\r\n") + self._delimiter + name + self._newline
        self._columns.append(name)

    def _encoded(self, silence: Silence) -> dict[str, str]:
        (row,) = csv.DictReader(io.StringIO(encode_manifest(self._path, [silence]).decode(), newline=""))
        return row | {name: row[name].replace(".", self._decimal_mark) for name in TIME_COLUMNS}

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)

    def _split(self, text: str) -> list[str]:
        return next(self._reader(io.StringIO(text, newline="")), [])

    def _joined(self, cells: list[str]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self._newline
