"""Users' own analyzers, turn configurations and audio filters. Their code runs only in worker processes."""

import importlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.base.settings import AnalyzerFacts
from harness.plan.analyzers import Analyzer, VadSettings

Factory = Callable[[], Any]

OUR_FOLDERS = [Path(__file__).resolve().parents[2] / name for name in ("analyzers", "harness", "scenarios")]
# Each plug-in's modules, by its source and its code's hash.
_imported: dict[tuple[str, str], dict[str, ModuleType]] = {}


@dataclass(frozen=True)
class Plugin(Analyzer):
    """`source` is a factory, `package.module` or `file.py`. Inspecting it fills in the rest.

    Attributes:
        attribute: What to take from that module.
        imports_afresh: Its modules hold objects that have a call's state, so each call needs its own.
    """

    source: str | Factory
    attribute: str = ""
    code_hash: str = ""
    vad: VadSettings = VadSettings()
    needs_words: bool = False
    reads_words: bool = False
    suits_fast_clock: bool = False
    imports_afresh: bool = False

    is_fully_described = False
    counts_from_vad_stop = True

    @property
    def is_file(self) -> bool:
        return str(self.source).endswith(".py")

    @property
    def folder(self) -> Path:
        """Where its imports are looked for first."""
        return Path(str(self.source)).parent if self.is_file else Path.cwd()

    def describe(self) -> AnalyzerFacts:
        return {"kind": "plug-in", "code_hash": self.code_hash, "stop_secs": self.stop_secs}

    def build(self) -> Any:
        if not isinstance(self.source, str):
            return self.source()
        with self.imported() as module:
            found = getattr(module, self.attribute)
            return found() if callable(found) else found

    @contextmanager
    def imported(self) -> Iterator[ModuleType]:
        """Its module, with its own neighbours: two versions of a bot have helpers of the same names."""
        source = str(self.source)
        name = f"replay_plugin_{Path(source).stem}" if self.is_file else source
        neighbours = {name.partition(".")[0], *(entry.stem for entry in self.folder.iterdir())}

        def loaded() -> Iterable[str]:
            return users_modules(each for each in sys.modules if each.partition(".")[0] in neighbours)

        for each in {*loaded(), *[name] * (self.is_file or self.imports_afresh)}:
            sys.modules.pop(each, None)
        sys.modules.update({} if self.imports_afresh else _imported.get((source, self.code_hash), {}))
        sys.path[:] = dict.fromkeys([str(self.folder), *sys.path, str(Path.cwd())])
        if self.is_file and name not in sys.modules:
            spec: Any = importlib.util.spec_from_file_location(name, source)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        yield importlib.import_module(name)
        _imported[source, self.code_hash] = {each: sys.modules[each] for each in (name, *loaded())}


def find_plugin(given: str | Factory, backstop: float | None = None) -> Plugin:
    name, source, attribute = getattr(given, "__name__", type(given).__name__).strip("<>"), given, ""
    if isinstance(given, str):
        name, source, attribute, *_ = given, *re.split(r":(?=\w+$)", given), ""
        if source.endswith(".py"):
            name = f"{Path(source).stem}:{attribute}".rstrip(":")
            source = str(Path(source).expanduser().resolve())
    return Plugin(name, source, attribute, stop_secs=backstop or 0.0)


def users_modules(names: Iterable[str]) -> dict[str, Path]:
    """Where those of these loaded modules are that are no part of Python, its packages or this project."""
    installed = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    theirs = [*OUR_FOLDERS, *(Path(folder).resolve() for folder in installed)]
    found = {}
    for name in list(names):
        module = getattr(sys.modules[name], "__dict__", {})
        # A folder with no __init__.py has only a path.
        place = Path(module.get("__file__") or next(iter(module.get("__path__", ())), "")).resolve()
        is_source = place.suffix == ".py" or (place.name == name.rpartition(".")[2] and place.is_dir())
        if is_source and not any(map(place.is_relative_to, theirs)):
            found[name] = place
    return found
