"""The plan of an import: check, label, save, summarise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from harness.base.extras import require
from harness.base.outputs import check_output, write_output, writing_to
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.options import ImportOptions
from harness.sources.eot_bench import import_parquet
from harness.sources.import_batch import import_calls, import_meetings
from harness.sources.import_sources import (
    Found,
    Kind,
    Skipped,
    Sources,
    find_sources,
    name_skipped,
    skipped_lines,
    why_none,
)
from scenarios.cells import listed, parse_channel
from scenarios.corrections import CUT_OFF, REVIEWED, Corrections, load, merge_import
from scenarios.importers.calls import Request
from scenarios.labelling.outcome import RULES, Rules
from scenarios.manifest import encode_manifest
from scenarios.recordings import readable
from scenarios.silence import Silence
from scenarios.table import MAX_ROWS, read_table

BY_OUTCOME = (
    "Labels follow from who spoke next, so a user who was cut off and gave way counts as finished, "
    "and one who spoke again while waiting counts as pausing"
)


class SpeakerFound(TypedDict):
    name: str
    is_user: bool
    conversations: int
    speech_s: float


class ReplyTimes(TypedDict):
    """From the user's turn ends until the other side is heard."""

    p50: float
    p90: float


class Imported(TypedDict):
    """What `--json` prints."""

    manifest: str
    earlier_manifest: str | None
    source: Kind
    rules: str | None
    conversations: int
    n_complete: int
    n_incomplete: int
    n_cut_off: int
    n_reviewed: int
    reply_s: ReplyTimes | None
    left_out: dict[str, int]
    speakers: list[SpeakerFound]
    skipped: list[Skipped]
    missing_audio: list[str]
    notes: list[str]


def run_import(paths: Sequence[Path], options: ImportOptions, progress: Progress = no_progress) -> Imported:
    sources = find_sources(paths, options)
    out = options.out.expanduser()
    check_output(out, "a manifest", suffix=".csv", recognise=read_table)
    load(Corrections, out)  # If they are damaged, that is said before any work.
    if options.silero == "package":
        require("silero_vad", "silero")
    found = _label(sources, options, out, progress)
    skipped = [name_skipped(file, reason) for file, reason in found.skipped + sources.skipped]
    _check_size(found, skipped[: len(found.skipped)] or skipped)
    with writing_to(out):
        silences = merge_import(out, found.silences, found.dropped, found.other_party)
    earlier = write_output(out, encode_manifest(out, silences), keep_earlier=True)
    n_complete = sum(silence.is_turn_end for silence in silences)
    recordings = dict.fromkeys(silence.audio for silence in silences)
    remarks = defaultdict(list)
    for remark, name in found.remarks:
        remarks[remark].append(name)
    return {
        "manifest": readable(str(out)),
        "earlier_manifest": readable(str(earlier)) if earlier else None,
        "source": sources.kind,
        "rules": None if sources.kind == "parquet" else _rules_name(sources, options),
        "conversations": found.conversations,
        "n_complete": n_complete,
        "n_incomplete": len(silences) - n_complete,
        "n_cut_off": sum(CUT_OFF in silence.tags and not silence.is_turn_end for silence in silences),
        "n_reviewed": sum(REVIEWED in silence.tags for silence in silences),
        "reply_s": _reply_times(silences),
        "left_out": dict(found.left_out.most_common()),
        "speakers": [
            {
                "name": name,
                "is_user": is_user,
                "conversations": count,
                "speech_s": round(found.speech_s[name, is_user], 1),
            }
            for (name, is_user), count in found.appearances.most_common()
        ],
        "skipped": skipped,
        "missing_audio": [readable(str(recording)) for recording in recordings if not recording.is_file()],
        "notes": [readable(f"{remark} ({listed(names)})") for remark, names in remarks.items()]
        + found.notes
        + [BY_OUTCOME] * (sources.kind != "parquet"),
    }


def _label(sources: Sources, options: ImportOptions, out: Path, progress: Progress) -> Found:
    channel = parse_channel(options.user_channel or "")
    rules, audio_dir = _rules(sources, options), out.absolute().with_name(f"{out.stem}-audio")
    if sources.kind == "ami":
        return import_meetings(sources, rules, options, progress)
    if sources.kind == "parquet":
        return import_parquet(sources.files, audio_dir, channel, progress)
    return import_calls(
        sources, Request(options.user, channel, options.silero, audio_dir), rules, options, progress
    )


def _reply_times(silences: Sequence[Silence]) -> ReplyTimes | None:
    waits = [
        silence.b_onset_s for silence in silences if silence.is_turn_end and silence.b_onset_s is not None
    ]
    if not waits:
        return None
    p50, p90 = np.percentile(waits, (50, 90)).round(3).tolist()
    return {"p50": p50, "p90": p90}


def _rules_name(sources: Sources, options: ImportOptions) -> str:
    return options.rules or ("meeting" if sources.kind == "ami" else "call")


def _rules(sources: Sources, options: ImportOptions) -> Rules:
    rules = RULES[_rules_name(sources, options)]
    return replace(
        rules,
        reply_within_s=options.reply_within or rules.reply_within_s,
        max_pause_s=options.max_pause or rules.max_pause_s,
    )


def _check_size(found: Found, skipped: list[Skipped]) -> None:
    if len(found.silences) > MAX_ROWS:
        raise BadInput(
            f"{len(found.silences):,} silences are over a manifest's {MAX_ROWS:,}; import fewer files"
        )
    if not found.silences:
        lines = skipped_lines(skipped) or [why_none(found)]
        raise BadInput(lines[0] if len(lines) == 1 else "\n  ".join(["nothing could be imported:", *lines]))
