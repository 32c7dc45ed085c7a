"""The set and model that commands use when none is named. Only `replay fetch` changes them."""

from pathlib import Path

from analyzers.files import cache_dir, write_atomically


def default_set() -> str:
    return "ami160" if _marker("ami160").exists() else "bundled"


def default_model() -> str:
    return "published" if _marker("published").exists() else "bundled"


def make_default(name: str) -> None:
    """Recorded apart from the files, so that losing one is an error and not a change of default."""
    write_atomically(_marker(name), b"")


def _marker(name: str) -> Path:
    return cache_dir() / "defaults" / name
