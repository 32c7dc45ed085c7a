"""What an import kept and left out, whom it found, and what the recordings themselves show."""

from harness.reports.tables import Document, Line, Table, counted, share
from harness.sources.import_run import Imported
from harness.sources.import_sources import skipped_lines
from scenarios.corrections import CUT_OFF
from scenarios.labelling.outcome import REASONS

_MAX_SPEAKERS = 20
_MAX_REASON_LINES = 3


def import_summary(imported: Imported) -> Document:
    counts = [("Kept: turn ends", imported["n_complete"]), ("Kept: pauses", imported["n_incomplete"])]
    if imported["n_reviewed"]:
        counts.append(("Of those, as set in review", imported["n_reviewed"]))
    counts += [(f"Left out: {REASONS[key]} ({key})", count) for key, count in imported["left_out"].items()]
    unit = "turn" if imported["source"] == "parquet" else "conversation"
    silences = Table(
        f"Silences in {counted(imported['conversations'], unit)}",
        ("", "Count"),
        [(name, str(count)) for name, count in counts],
        [f"{note}." for note in imported["notes"]],
    )
    return [silences, *_speakers(imported), *_other_side(imported), *_skipped(imported)]


def _speakers(imported: Imported) -> Document:
    speakers = imported["speakers"]
    rows = [
        (
            speaker["name"],
            "user" if speaker["is_user"] else "other side",
            str(speaker["conversations"]),
            f"{speaker['speech_s']:.0f}",
        )
        # The rarest are the likeliest to be misspelt.
        for speaker in speakers[: _MAX_SPEAKERS // 2] + speakers[_MAX_SPEAKERS // 2 :][-_MAX_SPEAKERS // 2 :]
    ]
    more = [f"And {len(speakers) - len(rows)} more, which --json lists."] * (len(speakers) > len(rows))
    headings = ("Name or channel", "Taken as", "Conversations", "Speech, s")
    return [Table("Speakers", headings, rows, more, word_columns=(0, 1))] if rows else []


def _other_side(imported: Imported) -> Document:
    lines: Document = []
    if reply := imported["reply_s"]:
        lines.append(f"The other side replied in a median {reply['p50']:.2f} s (p90 {reply['p90']:.2f} s).")
    if imported["rules"] == "call" and (pauses := imported["n_incomplete"]):
        cut_in = imported["n_cut_off"]
        lines.append(
            f"It cut in on {cut_in} of the user's {counted(pauses, 'pause')} ({share(cut_in / pauses)})"
            + (f", tagged {CUT_OFF}." if cut_in else ".")
        )
    return lines


def _skipped(imported: Imported) -> Document:
    lines = (
        " ".join(map(str.strip, line.split("\n")[:_MAX_REASON_LINES]))
        for line in skipped_lines(imported["skipped"])
    )
    heading = Line("Skipped, or gave nothing", "title")
    return [heading, *(Line(line, "code") for line in lines)] if imported["skipped"] else []
