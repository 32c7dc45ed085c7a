"""What an import kept and left out, as a table."""

from harness.reports.tables import Document, Table, counted
from harness.sources.import_run import Imported
from scenarios.labelling.outcome import REASONS


def import_summary(imported: Imported) -> Document:
    kept = [("Kept: turn ends", imported["n_complete"]), ("Kept: pauses", imported["n_incomplete"])]
    left_out = [(f"Left out: {REASONS[key]} ({key})", count) for key, count in imported["left_out"].items()]
    unit = "turn" if imported["source"] == "parquet" else "conversation"
    table = Table(
        f"Silences in {counted(imported['conversations'], unit)}",
        ("", "Count"),
        [(name, str(count)) for name, count in kept + left_out],
        [f"{note}." for note in imported["notes"]],
    )
    return [table]
