"""`silences.csv`: one row of outcomes a silence."""

import csv
import io
from collections.abc import Iterable

from harness.scoring.outcomes import Outcome
from scenarios.cells import protect

COLUMNS = (
    *("id", "label", "t", "gap_s", "commit_s", "eager_s", "cancel_s", "response_s", "ended_by"),
    *("vad_offset_s", "split", "talk_over", "generation", "group", "text"),
    *("talk_over_s", "llm_calls", "llm_calls_used"),
)


def silences_csv(outcomes: Iterable[Outcome]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([_cell(getattr(outcome, column)) for column in COLUMNS] for outcome in outcomes)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return int(value)
    return protect(value) if isinstance(value, str) else value
