"""The plan of an import: check, label, save, summarise."""

import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.base.checks import check_jobs, check_range
from harness.base.extras import require
from harness.base.outputs import check_writable, replace_keeping_earlier
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.options import ImportOptions
from harness.sources.eot_bench import import_parquet
from harness.sources.import_audio import import_calls, import_meetings
from harness.sources.import_labels import import_transcripts
from harness.sources.import_sources import Found, Sources, find_sources
from scenarios.cells import parse_channel
from scenarios.errors import ScenarioError
from scenarios.labelling.outcome import MIN_GAP_S, REASONS, RULES, Rules
from scenarios.manifest import write_manifest
from scenarios.manifest_rows import MAX_PAUSE_S
from scenarios.manifest_table import MAX_ROWS, read_table
from scenarios.silence import Silence

BY_OUTCOME = (
    "Labels follow from who spoke next, so a user who was cut off counts as finished, "
    "and one who spoke again while waiting counts as pausing"
)


def run_import(
    paths: Sequence[Path], options: ImportOptions, progress: Progress = no_progress
) -> dict[str, Any]:
    """Write the manifest, and return what `--json` prints."""
    sources = find_sources(paths, options)
    out = options.out.expanduser()
    check_destination(out)
    check_jobs(options.jobs)
    if options.silero == "package":
        require("silero_vad", "silero")
    found = _label(sources, options, out, progress)
    _check_size(found)
    earlier = save_manifest(out, found.silences)
    n_complete = sum(silence.is_turn_end for silence in found.silences)
    recordings = dict.fromkeys(silence.audio for silence in found.silences)
    return {
        "manifest": str(out),
        "earlier_manifest": earlier and str(earlier),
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
    check_range("--reply-within", options.reply_within, MIN_GAP_S, MAX_PAUSE_S)
    check_range("--max-pause", options.max_pause, MIN_GAP_S, MAX_PAUSE_S)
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


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise BadInput(f"--out {path} must name a .csv file, such as calls.csv")
    if os.path.lexists(path):
        try:
            read_table(path)
        except ScenarioError:
            raise BadInput(f"{path} exists and is not a manifest; give another --out") from None
    check_writable(path)


def save_manifest(path: Path, silences: Iterable[Silence]) -> Path | None:
    """If a different manifest was there, perhaps with someone's corrections, returns where it is now."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        write_manifest(draft, silences)
        return replace_keeping_earlier(path, draft.read_bytes())
    finally:
        draft.unlink(missing_ok=True)
