"""Labelled clips in the parquet layout of Pipecat's smart-turn-data, from disk or from Hugging Face."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analyzers.hub import HubFile, NotFetched, hub_host
from harness.errors import BadInput
from harness.extras import require
from harness.progress import Progress

_HUB_PREFIX = "hf:"
PIPECAT_TEST_SET = f"{_HUB_PREFIX}pipecat-ai/smart-turn-data-v3.2-test"
_REQUIRED, _OPTIONAL = ("audio", "endpoint_bool"), ("language", "dataset")
_ROWS_AT_ONCE = 32


@dataclass(frozen=True, slots=True)
class Clip:
    """`audio` is an encoded file; `where` names the clip in errors; `source` is its `dataset` column."""

    where: str
    audio: bytes
    is_complete: bool
    language: str
    source: str


def find_clips(source: str, limit: int | None, progress: Progress) -> Iterator[Clip]:
    """From a parquet file, a folder of them, or `hf:OWNER/NAME`. A limit takes the first of each label."""
    require("pyarrow", "parquet")
    if source.startswith(_HUB_PREFIX):
        files: Iterable[Path] = _hub_files(source.removeprefix(_HUB_PREFIX))
    else:
        files = _local_files(Path(source).expanduser())
        for path in files:
            _open(path).close()
    clips = (clip for path in files for clip in _read(path, progress))
    return _limited(clips, limit) if limit else clips


def _local_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    # Hidden files include the ._ companions that macOS leaves in copied folders.
    files = sorted(file for file in path.rglob("[!.]*.parquet") if file.is_file())
    if not files:
        raise BadInput(f"no parquet file at {path}; give --clips a file, a folder or {_HUB_PREFIX}OWNER/NAME")
    return files


def _hub_files(data_set: str) -> Iterator[Path]:
    """Each file is downloaded only when it is reached, so that a limit stops early."""
    from huggingface_hub import HfApi

    try:
        # Asked once, where `list_repo_files` would retry for half a minute.
        listed = HfApi(os.environ.get("HF_ENDPOINT")).dataset_info(data_set, timeout=10).siblings
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        raise NotFetched(
            f"can't list the data set {data_set!r} on {hub_host()} ({type(error).__name__}); "
            "check its name and the connection, or give --clips a local file"
        ) from error
    names = sorted(file.rfilename for file in listed or () if file.rfilename.endswith(".parquet"))
    return (HubFile(data_set, name, "dataset").get() for name in names)


def _open(path: Path) -> Any:
    import pyarrow.parquet

    with _blamed_on(path):
        file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    if missing := [name for name in _REQUIRED if name not in file.schema_arrow.names]:
        raise BadInput(f"{path} has no {' or '.join(missing)} column; clips need {' and '.join(_REQUIRED)}")
    return file


def _read(path: Path, progress: Progress) -> Iterator[Clip]:
    file = _open(path)
    advance = progress(f"Clips of {path.name}", file.metadata.num_rows)
    for number, row in enumerate(_rows(file, path), 1):
        where = f"row {number} of {path.name}"
        audio = row["audio"].get("bytes") if isinstance(row["audio"], dict) else row["audio"]
        if not isinstance(audio, bytes):
            raise BadInput(f"{where} holds no audio; store each clip's encoded file in audio.bytes")
        if row["endpoint_bool"] not in (True, False):
            raise BadInput(f"{where} has endpoint_bool {row['endpoint_bool']!r}; it must be true or false")
        language, source = (str(row.get(name) or "unknown") for name in _OPTIONAL)
        advance()
        yield Clip(where, audio, bool(row["endpoint_bool"]), language, source)


def _rows(file: Any, path: Path) -> Iterator[dict[str, Any]]:
    columns = [name for name in _REQUIRED + _OPTIONAL if name in file.schema_arrow.names]
    with file, _blamed_on(path):
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
            yield from batch.to_pylist()


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise BadInput(f"{path} is not a readable parquet file; copy or download it again") from error


def _limited(clips: Iterator[Clip], limit: int) -> Iterator[Clip]:
    wanted = Counter({True: limit - limit // 2, False: limit // 2})
    for clip in clips:
        if wanted[clip.is_complete]:
            wanted[clip.is_complete] -= 1
            yield clip
        if not wanted.total():
            return
