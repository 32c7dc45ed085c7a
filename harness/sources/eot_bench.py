"""LiveKit's eot-bench data: a row for each user turn, with its audio and its silences."""

import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile

from analyzers.files import cache_dir
from analyzers.hub import HubFile
from harness.base.extras import require
from harness.base.outputs import write_output
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.sources.import_sources import Found
from scenarios.cells import parse_label, shown
from scenarios.labelling.outcome import MIN_GAP_S, Labelled
from scenarios.manifest import write_manifest
from scenarios.silence import Label, Silence

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

ENGLISH = HubFile(
    "livekit/eot-bench-data",
    "data/en/validation-00000-of-00001.parquet",
    repo_type="dataset",
    revision="ca9d98a9686b920a2d8c9eb984224ba9be74e4dd",
    sha256="e475d435c8e693912243e8a810bf7e34a59e01e208551ce5b362c9c778b0fdc4",
)
_COLUMNS = ("id", "audio", "silence_spans")
_MAX_PAUSE_S = 5.0


def cached_manifest() -> Path:
    """Named for how it is grouped, so that one converted otherwise is not taken for it."""
    return cache_dir() / "eot-bench" / ENGLISH.revision / "by-session.csv"


def fetch_english(progress: Progress) -> None:
    """The manifest comes last, so a conversion that was cut short is done again."""
    if not (manifest := cached_manifest()).exists():
        require("pyarrow", "parquet")
        found = import_parquet([ENGLISH.get()], manifest.parent / "audio", progress=progress)
        write_manifest(manifest, found.silences)


def import_parquet(
    files: Sequence[Path], audio_dir: Path, channel: int | None = None, progress: Progress = no_progress
) -> Found:
    """Unpack each turn's audio into `audio_dir`, a few rows at a time, and return the silences."""
    require("pyarrow", "parquet")
    from pyarrow import ArrowException

    tables = {file: _open(file) for file in files}
    found = Found(conversations=sum(table.metadata.num_rows for table in tables.values()))
    step = progress("Unpacking turns", found.conversations)
    seen: set[str] = set()
    for file, table in tables.items():
        columns = [name for name in (*_COLUMNS, "language") if name in table.schema_arrow.names]
        number = 1
        try:
            for row in (row for batch in table.iter_batches(8, columns=columns) for row in batch.to_pylist()):
                labelled = _unpack(row, audio_dir, channel)
                for silence in labelled.silences:
                    if silence.id in seen:
                        raise ValueError(f"it repeats the silence {shown(silence.id)}")
                    seen.add(silence.id)
                found.add(labelled)
                step()
                number += 1
        except (ArrowException, soundfile.LibsndfileError, KeyError, TypeError, ValueError) as error:
            reason = error.error_string if isinstance(error, soundfile.LibsndfileError) else error
            raise BadInput(
                f"{file}, row {number}: not an eot-bench turn ({reason}): correct or remove the row"
            ) from error
    return found


def _open(file: Path) -> "ParquetFile":
    from pyarrow import ArrowException, parquet

    try:
        table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except ArrowException as error:
        raise BadInput(f"{file} is not a whole parquet file: download it again") from error
    if missing := [name for name in _COLUMNS if name not in table.schema_arrow.names]:
        raise BadInput(f"{file} has no {' or '.join(missing)} column: give a file of eot-bench's data")
    return table


def _unpack(row: dict[str, Any], audio_dir: Path, channel: int | None) -> Labelled:
    """Audio is named by its hash, so it never takes another recording's name."""
    audio = _encoded(row["audio"])
    info = soundfile.info(io.BytesIO(audio))
    if (channel is None and info.channels > 1) or (channel or 0) >= info.channels:
        raise ValueError(f"it has {info.channels} channels; --user-channel must name one")
    path = audio_dir / f"{hashlib.sha256(audio).hexdigest()[:20]}.{info.format.lower()}"
    spans = sorted(row["silence_spans"] or (), key=lambda span: float(span["start"]))
    labelled = Labelled()
    for position, span in enumerate(spans, start=1):
        start, end = float(span["start"]), float(span["end"])
        if not 0 <= start <= end:
            raise ValueError(f"{shown(str(row['id']))} has a silence from {start:g} to {end:g}")
        label = _label_of(span) or ("complete" if position == len(spans) else "incomplete")
        gap_s = round(end - start, 6)
        if start > info.duration:
            labelled.left_out["past_audio"] += 1
        elif label == "complete" or MIN_GAP_S <= gap_s <= _MAX_PAUSE_S:
            labelled.silences.append(
                Silence(
                    id=f"{row['id']}@{start:.3f}",
                    audio=path,
                    t=round(start, 6),
                    label=label,
                    gap_s=None if label == "complete" else gap_s,
                    channel=channel,
                    group=_session_of(str(row["id"])),
                    tags=(str(row["language"]),) if row.get("language") else (),
                )
            )
        else:
            labelled.left_out["short_pause" if gap_s < MIN_GAP_S else "long_silence"] += 1
    write_output(path, audio)
    return labelled


def _label_of(span: dict[str, Any]) -> Label | None:
    """`eot` or `hold`, where a span has a label of its own."""
    return parse_label(str(span["label"])) if span.get("label") else None


def _session_of(turn_id: str) -> str:
    """Ids are `en__SPEAKER_SESSION__user_turn_NNN`. A session's turns are one conversation."""
    return re.sub(r"(?<=.)__user_turn_\d+$", "", turn_id)


def _encoded(audio: Any) -> bytes:
    if not isinstance(audio, dict) or not (audio.get("bytes") or audio.get("array")):
        raise ValueError("its audio has neither bytes nor an array")
    if audio.get("bytes"):
        return bytes(audio["bytes"])
    file = io.BytesIO()
    soundfile.write(file, np.asarray(audio["array"]).clip(-1, 1), audio["sampling_rate"], format="FLAC")
    return file.getvalue()
