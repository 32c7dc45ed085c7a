"""LiveKit's eot-bench data: a row for each user turn, whose last silence is the turn's end."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import soundfile
from pyarrow import parquet

from scenarios.cells import shown
from scenarios.errors import ScenarioError
from scenarios.labelling.outcome import MIN_GAP_S, Labelled
from scenarios.silence import Silence

_COLUMNS = ("id", "audio", "silence_spans")
_MAX_PAUSE_S = 5.0


@dataclass(frozen=True)
class Turn:
    """A row's audio, as the file that `path` should hold, and its silences."""

    path: Path
    audio: bytes
    labelled: Labelled


def count_turns(file: Path) -> int:
    with _open(file) as table:
        return int(table.metadata.num_rows)


def read_turns(file: Path, audio_dir: Path, channel: int | None) -> Iterator[Turn]:
    """A few rows at a time. Audio is named by its hash, so it never takes another recording's name."""
    with _open(file) as table:
        columns = [name for name in (*_COLUMNS, "language") if name in table.schema_arrow.names]
        rows = (row for batch in table.iter_batches(8, columns=columns) for row in batch.to_pylist())
        number = 0
        try:
            for row in rows:
                yield _turn(row, audio_dir, channel)
                number += 1
        except (pyarrow.ArrowException, soundfile.LibsndfileError, KeyError, TypeError, ValueError) as error:
            reason = error.error_string if isinstance(error, soundfile.LibsndfileError) else error
            raise ScenarioError(
                f"{file}, row {number + 1}: not an eot-bench turn ({reason}): correct or remove the row"
            ) from error


def _open(file: Path) -> parquet.ParquetFile:
    try:
        table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except pyarrow.ArrowException as error:
        raise ScenarioError(f"{file} is not a whole parquet file: download it again") from error
    if missing := [name for name in _COLUMNS if name not in table.schema_arrow.names]:
        raise ScenarioError(f"{file} has no {' or '.join(missing)} column: give a file of eot-bench's data")
    return table


def _turn(row: dict[str, Any], audio_dir: Path, channel: int | None) -> Turn:
    audio = _encoded(row["audio"])
    info = soundfile.info(io.BytesIO(audio))
    if (channel is None and info.channels > 1) or (channel or 0) >= info.channels:
        raise ValueError(f"it has {info.channels} channels; --user-channel must name one")
    path = audio_dir / f"{hashlib.sha256(audio).hexdigest()[:20]}.{info.format.lower()}"
    spans = sorted((float(span["start"]), float(span["end"])) for span in row["silence_spans"] or ())
    labelled = Labelled()
    for position, (start, end) in enumerate(spans, start=1):
        if not 0 <= start <= end:
            raise ValueError(f"{shown(str(row['id']))} has a silence from {start:g} to {end:g}")
        is_last, gap_s = position == len(spans), round(end - start, 6)
        if start > info.duration:
            labelled.left_out["past_audio"] += 1
        elif is_last or MIN_GAP_S <= gap_s <= _MAX_PAUSE_S:
            labelled.silences.append(
                Silence(
                    id=f"{row['id']}@{start:.3f}",
                    audio=path,
                    t=round(start, 6),
                    label="complete" if is_last else "incomplete",
                    gap_s=None if is_last else gap_s,
                    channel=channel,
                    group=str(row["id"]),
                    tags=(str(row["language"]),) if row.get("language") else (),
                )
            )
        else:
            labelled.left_out["short_pause" if gap_s < MIN_GAP_S else "long_silence"] += 1
    return Turn(path, audio, labelled)


def _encoded(audio: Any) -> bytes:
    if not isinstance(audio, dict) or not (audio.get("bytes") or audio.get("array")):
        raise ValueError("its audio has neither bytes nor an array")
    if audio.get("bytes"):
        return bytes(audio["bytes"])
    file = io.BytesIO()
    soundfile.write(file, np.asarray(audio["array"]).clip(-1, 1), audio["sampling_rate"], format="FLAC")
    return file.getvalue()
