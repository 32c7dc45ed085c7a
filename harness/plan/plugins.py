"""Users' own analyzers and stop strategies. Their code runs only in worker processes."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from analyzers.rules import MAX_BACKSTOP_S
from harness.base.settings import AnalyzerFacts
from harness.errors import BadInput
from harness.plan.analyzers import Analyzer

Factory = Callable[[], Any]

_FACTORY_NAME = "create"


@dataclass(frozen=True)
class Plugin(Analyzer):
    """`source` is a factory, `package.module:factory`, `file.py` or `file.py:factory`."""

    source: str | Factory
    code_hash: str = ""
    stop_secs: float = 0.0

    suits_fast_clock = False
    is_fully_described = False

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return vad_stop_secs + self.stop_secs

    def describe(self) -> AnalyzerFacts:
        return {"kind": "plug-in", "code_hash": self.code_hash, "stop_secs": self.stop_secs}

    def build(self) -> Any:
        return _factory(self.source)()


def find_plugin(source: str | Factory, backstop: float | None) -> Plugin:
    """Nothing is loaded until `inspected`."""
    if isinstance(source, str):
        module, _, factory = source.partition(":")
        name = f"{Path(module).stem}:{factory}".rstrip(":") if module.endswith(".py") else source
    else:
        name = getattr(source, "__name__", type(source).__name__).strip("<>")
    return Plugin(name, source, stop_secs=backstop or 0.0)


def inspected(plugin: Plugin) -> Plugin:
    """Builds one instance to check it. Its backstop is its `params.stop_secs` unless the user gave one."""
    try:
        subject = plugin.build()
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
        raise BadInput(f"can't load the analyzer {plugin.name} ({cause}); see docs/plug-ins.md") from None
    if not isinstance(subject, _kinds()):
        raise BadInput(
            f"{plugin.name} gave a {type(subject).__name__}; "
            "it must return a BaseTurnAnalyzer or a BaseUserTurnStopStrategy"
        )
    stop_secs = plugin.stop_secs or getattr(getattr(subject, "params", None), "stop_secs", 0.0)
    return replace(plugin, code_hash=_code_hash(plugin.source), stop_secs=min(stop_secs, MAX_BACKSTOP_S))


def _kinds() -> tuple[type, ...]:
    from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
    from pipecat.turns.user_stop import BaseUserTurnStopStrategy

    return BaseTurnAnalyzer, BaseUserTurnStopStrategy


def _code_hash(source: str | Factory) -> str:
    from cloudpickle import dumps

    code = (
        inspect.getsource(_module(source.partition(":")[0])).encode()
        if isinstance(source, str)
        else dumps(source)
    )
    return hashlib.sha256(code).hexdigest()


def _factory(source: str | Factory) -> Factory:
    if not isinstance(source, str):
        return source
    where, _, name = source.partition(":")
    module = _module(where)
    if name or hasattr(module, _FACTORY_NAME):
        return getattr(module, name or _FACTORY_NAME)
    own = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
    classes: list[Factory] = [each for each in own if inspect.isclass(each) and issubclass(each, _kinds())]
    candidates = classes or [each for each in own if inspect.isfunction(each) and each.__name__[0] != "_"]
    if len(candidates) != 1:
        raise BadInput(f"name the factory as {where}:NAME, or call it {_FACTORY_NAME}")
    return candidates[0]


@cache
def _module(where: str) -> ModuleType:
    """A file's neighbours can be imported, as can modules in the current folder."""
    if not where.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(where)
    path = Path(where).expanduser().resolve()
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"replay_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
