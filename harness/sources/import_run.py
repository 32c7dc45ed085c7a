"""The plan of an import: check, label, save, summarise."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from harness.base.extras import require
from harness.base.outputs import check_output, write_output
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.options import ImportOptions
from harness.sources.eot_bench import import_parquet
from harness.sources.import_audio import import_calls, import_meetings
from harness.sources.import_labels import import_transcripts
from harness.sources.import_sources import Found, Kind, Sources, find_sources
from scenarios.cells import parse_channel
from scenarios.labelling.outcome import REASONS, RULES, Rules
from scenarios.manifest import encode_manifest
from scenarios.table import MAX_ROWS, read_table

BY_OUTCOME = (
    "Labels follow from who spoke next, so a user who was cut off counts as finished, "
    "and one who spoke again while waiting counts as pausing"
)


class Imported(TypedDict):
    """What `--json` prints."""

    manifest: str
    earlier_manifest: str | None
    source: Kind
    conversations: int
    n_complete: int
    n_incomplete: int
    left_out: dict[str, int]
    missing_audio: list[str]
    notes: list[str]


def run_import(paths: Sequence[Path], options: ImportOptions, progress: Progress = no_progress) -> Imported:
    sources = find_sources(paths, options)
    out = options.out.expanduser()
    check_output(out, "a manifest", suffix=".csv", recognise=read_table)
    if options.silero == "package":
        require("silero_vad", "silero")
    found = _label(sources, options, out, progress)
    _check_size(found)
    earlier = write_output(out, encode_manifest(out, found.silences), keep_earlier=True)
    n_complete = sum(silence.is_turn_end for silence in found.silences)
    recordings = dict.fromkeys(silence.audio for silence in found.silences)
    return {
        "manifest": str(out),
        "earlier_manifest": str(earlier) if earlier else None,
        "source": sources.kind,
        "conversations": found.conversations,
        "n_complete": n_complete,
        "n_incomplete": len(found.silences) - n_complete,
        "left_out": dict(found.left_out.most_common()),
        "missing_audio": [str(recording) for recording in recordings if not recording.is_file()],
        "notes": sources.notes + found.notes + [BY_OUTCOME] * (sources.kind != "parquet"),
    }


def _label(sources: Sources, options: ImportOptions, out: Path, progress: Progress) -> Found:
    channel = parse_channel(options.user_channel or "")
    rules = _rules(sources, options)
    match sources.kind:
        case "audio":
            return import_calls(sources, channel, rules, options, progress)
        case "labels":
            return import_transcripts(sources, channel, rules, options)
        case "ami":
            return import_meetings(sources, rules, options, progress)
        case "parquet":
            return import_parquet(sources.files, out.with_name(f"{out.stem}-audio"), channel, progress)


def _rules(sources: Sources, options: ImportOptions) -> Rules:
    rules = RULES[options.rules or ("meeting" if sources.kind == "ami" else "call")]
    return replace(
        rules,
        reply_within_s=options.reply_within or rules.reply_within_s,
        max_pause_s=options.max_pause or rules.max_pause_s,
    )


def _check_size(found: Found) -> None:
    if len(found.silences) > MAX_ROWS:
        raise BadInput(
            f"{len(found.silences):,} silences are over a manifest's {MAX_ROWS:,}; import fewer files"
        )
    if not found.silences:
        why = "; ".join(f"{count}: {REASONS[reason]}" for reason, count in found.left_out.most_common())
        raise BadInput(
            f"no silence could be labelled ({why or 'the user never speaks'}); "
            "check that each party has a channel or labels of their own, and which is the user"
        )
