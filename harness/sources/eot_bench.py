"""LiveKit's eot-bench data as a scenario set."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from analyzers.files import cache_dir, write_atomically
from analyzers.hub import HubFile
from harness.base.extras import require
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.sources.import_sources import Found
from scenarios.manifest import read_manifest, write_manifest
from scenarios.sets import ScenarioSet

ENGLISH = HubFile(
    "livekit/eot-bench-data",
    "data/en/validation-00000-of-00001.parquet",
    repo_type="dataset",
    revision="ca9d98a9686b920a2d8c9eb984224ba9be74e4dd",
    sha256="e475d435c8e693912243e8a810bf7e34a59e01e208551ce5b362c9c778b0fdc4",
)


def fetch_eot_bench() -> ScenarioSet:
    """The English turns, downloaded and converted on first use."""
    manifest = cache_dir() / "eot-bench" / ENGLISH.revision / "silences.csv"
    if not manifest.exists():
        require("pyarrow", "parquet")
        file = ENGLISH.get()
        manifest.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(manifest.with_name(".lock")):
            # The manifest comes last, so a conversion that was cut short is done again.
            if not manifest.exists():
                write_manifest(manifest, import_parquet([file], manifest.parent / "audio").silences)
    return ScenarioSet("eot-bench", tuple(read_manifest(manifest)))


def import_parquet(
    files: Sequence[Path], audio_dir: Path, channel: int | None = None, progress: Progress = no_progress
) -> Found:
    """Unpack each turn's audio into `audio_dir`, and return the silences."""
    require("pyarrow", "parquet")
    from scenarios.importers.eot_bench import count_turns, read_turns

    found = Found(conversations=sum(map(count_turns, files)))
    step = progress("Unpacking turns", found.conversations)
    seen: set[str] = set()
    for file in files:
        for turn in read_turns(file, audio_dir, channel):
            for silence in turn.labelled.silences:
                if silence.id in seen:
                    raise BadInput(f"{file} repeats the silence {silence.id!r}; give each turn its own id")
                seen.add(silence.id)
            write_atomically(turn.path, turn.audio)
            found.add(turn.labelled)
            step()
    return found
