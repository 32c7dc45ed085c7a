"""A comparison as CSV: a row for each run and each of its slices, with the JSON's paths as columns."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from harness.comparing.figures import leaves_of
from harness.reports.summary import Summary
from harness.reports.text import plain
from scenarios.cells import protect

_NAMING = ("name", "baseline", "scenarios", "model", "clock", "llm_latency")
_LEFT_OUT = ("settings", "slices", "clock_check")


def compare_csv(runs: Sequence[Summary]) -> str:
    rows = [{path: _cell(value) for path, value in leaves_of(row)} for run in runs for row in _rows(run)]
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(path for row in rows for path in row), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _rows(run: Summary) -> Iterator[dict[str, Any]]:
    naming = {key: run[key] for key in _NAMING} | {"condition": run["settings"]["condition"]}
    yield naming | {"by": None, "slice": None} | {key: run[key] for key in run if key not in _LEFT_OUT}
    for kind, parts in run["slices"].items():
        for name, figures in parts.items():
            yield naming | {"by": kind, "slice": name} | figures


def _cell(value: object) -> object:
    return protect(plain(value).plain) if isinstance(value, str) else value
