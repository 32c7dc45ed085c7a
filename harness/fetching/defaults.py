"""The set and model that commands use when none is named. Only `replay fetch` changes them."""

from pathlib import Path

from analyzers.files import cache_dir, write_atomically
from analyzers.models import BUILT_IN


def default_set() -> str:
    return "ami160" if _marker("ami160").exists() else "bundled"


def default_model() -> str:
    if _marker("published").exists():
        return "published"
    return "bundled" if "bundled" in BUILT_IN else "frozen"


def make_default(name: str) -> None:
    """Recorded apart from the files, so that losing one is an error and not a change of default."""
    write_atomically(_marker(name), b"")


def _marker(name: str) -> Path:
    return cache_dir() / "defaults" / name
