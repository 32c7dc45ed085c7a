"""Pipecat's clip benchmark: one verdict at the end of each clip, complete if the score is above 0.5."""

import io
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import soundfile
import soxr

from analyzers.features import FFT_SIZE, HOP, SAMPLE_RATE, WINDOW_SAMPLES, Floats, LogMelStream, mel20
from analyzers.hub import HubFile, ask_hub
from analyzers.network import open_clip_model, shared_network
from harness.base.extras import require
from harness.base.pool import Task, local_pool
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.evaluating.scores import Flags, ModelFiles
from harness.options import EvalOptions
from harness.sources.lookup import find_model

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
    listed = ask_hub(f"the data set {data_set}", lambda api: api.dataset_info(data_set, timeout=10)).siblings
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


# The score of each classifier by name, and the seconds it took.
Answers = dict[str, tuple[float, float]]
Classifier = Callable[[Floats], Answers]


@dataclass(frozen=True, slots=True)
class _Result:
    is_complete: bool
    language: str
    source: str
    answers: Answers


class Classified(TypedDict):
    """Complete is the positive class. As Pipecat reports them, `fpr` and `fnr` are shares of all clips."""

    n: int
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    fpr: float | None
    fnr: float | None


class ClassifierFigures(Classified):
    inference_ms: dict[str, float]
    by_language: dict[str, Classified]
    by_source: dict[str, Classified]


class ClipBenchmark(TypedDict):
    clips: str
    model: str
    n_clips: int
    classifiers: dict[str, ClassifierFigures]


def run_clips(source: str, options: EvalOptions, progress: Progress = no_progress) -> ClipBenchmark:
    """Score the clips on all cores, a few in memory at a time. Returns what `--json` prints."""
    if options.scenarios or options.analyzer:
        raise BadInput("--clips judges one score for each clip; leave out --scenarios and --analyzer")
    clips = find_clips(source, options.limit, progress)
    label, classify = _classifier(options)
    with local_pool(options.jobs) as pool:
        results = list(pool.in_order(Task(partial(_judge, classify, clip), clip.where) for clip in clips))
    if not results:
        raise BadInput(f"{source} holds no clips; give another to --clips")
    return {
        "clips": source,
        "model": label,
        "n_clips": len(results),
        "classifiers": {name: _report(name, results) for name in results[0].answers},
    }


def clip_features(clip: Clip) -> Floats:
    """Log-mel of the last 8 s, padded in front as for Pipecat's published figures."""
    try:
        with soundfile.SoundFile(io.BytesIO(clip.audio)) as file:
            rate = file.samplerate
            file.seek(max(0, file.frames - (WINDOW_SAMPLES // SAMPLE_RATE + 1) * rate))
            audio = file.read(dtype="float32", always_2d=True).mean(axis=1)
    except soundfile.LibsndfileError as error:
        raise BadInput(f"can't decode {clip.where}; store clips as WAV, FLAC, Ogg or MP3") from error
    audio = soxr.resample(np.nan_to_num(audio), rate, SAMPLE_RATE)[-WINDOW_SAMPLES:]
    window = np.pad(audio, (WINDOW_SAMPLES - len(audio), 0))
    stream = LogMelStream()
    # The last column reaches past the clip's end, where Whisper mirrors the audio.
    stream.append(np.pad(window, (0, FFT_SIZE // 2 - HOP), "reflect"))
    return stream.snapshot(0.0, False).log_mel()


def _classifier(options: EvalOptions) -> tuple[str, Classifier]:
    path = Path(options.model or "").expanduser()
    if path.suffix != ".onnx":
        model = find_model(options)
        return model.label, partial(_ask_model, model.paths)
    if options.precision:
        raise BadInput("an ONNX file is run as it is; leave out --precision")
    open_clip_model(path)
    return path.name, partial(_ask_graph, path)


def _ask_model(files: ModelFiles, log_mel: Floats) -> Answers:
    network = shared_network(*files)
    began = time.perf_counter()
    p_base, pooled = network.encode(log_mel)
    answers = {"frozen": (p_base, time.perf_counter() - began)}
    if files[1]:
        p_end, _ = network.heads(pooled, mel20(log_mel), np.zeros(3, np.float32))
        answers["model"] = p_end, time.perf_counter() - began
    return answers


_graph_in_worker = cache(open_clip_model)


def _ask_graph(path: Path, log_mel: Floats) -> Answers:
    session = _graph_in_worker(path)
    began = time.perf_counter()
    probability = session.run(None, {"input_features": log_mel[None]})[0].item()
    return {"model": (probability, time.perf_counter() - began)}


def _judge(classify: Classifier, clip: Clip) -> _Result:
    return _Result(clip.is_complete, clip.language, clip.source, classify(clip_features(clip)))


def _report(name: str, results: Sequence[_Result]) -> ClassifierFigures:
    said, seconds = np.transpose([result.answers[name] for result in results])
    said, truth = said > 0.5, np.array([result.is_complete for result in results])

    def by(field: str) -> dict[str, Classified]:
        values = np.array([getattr(result, field) for result in results])
        return {
            str(each): _figures(said[values == each], truth[values == each]) for each in np.unique(values)
        }

    return {
        **_figures(said, truth),
        "inference_ms": {"mean": float(seconds.mean() * 1000), "p50": float(np.median(seconds) * 1000)},
        "by_language": by("language"),
        "by_source": by("source"),
    }


def _figures(said: Flags, truth: Flags) -> Classified:
    def share(count: int, total: int) -> float | None:
        return float(count / total) if total else None

    hits, n = (said & truth).sum(), len(said)
    return {
        "n": n,
        "accuracy": share((said == truth).sum(), n),
        "precision": share(hits, said.sum()),
        "recall": share(hits, truth.sum()),
        "f1": share(2 * hits, said.sum() + truth.sum()),
        "fpr": share(said.sum() - hits, n),
        "fnr": share(truth.sum() - hits, n),
    }
