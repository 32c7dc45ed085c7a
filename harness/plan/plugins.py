"""Users' own analyzers, turn configurations and audio filters. Their code runs only in worker processes."""

import hashlib
import importlib
import importlib.util
import inspect
import re
import site
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from analyzers.compat import STOP_TIMEOUT_S
from analyzers.rules import MAX_BACKSTOP_S
from harness.base.settings import AnalyzerFacts
from harness.errors import BadInput
from harness.plan.analyzers import Analyzer, VadSettings

Factory = Callable[[], Any]

_FACTORY_NAME = "create"
_OUR_PACKAGES = ("analyzers", "harness", "scenarios")
_OUR_FOLDERS = [Path(__file__).resolve().parents[2] / name for name in _OUR_PACKAGES]


@dataclass(frozen=True)
class Plugin(Analyzer):
    """`source` is a factory, `package.module:name` or `file.py[:name]`. `inspected` adds the rest."""

    source: str | Factory
    stop_secs: float = 0.0
    code_hash: str = ""
    vad: VadSettings = VadSettings()
    needs_words: bool = False
    reads_words: bool = False

    suits_fast_clock = False
    is_fully_described = False

    def backstop_after_speech(self, vad_stop_secs: float) -> float:
        return vad_stop_secs + self.stop_secs

    def describe(self) -> AnalyzerFacts:
        return {"kind": "plug-in", "code_hash": self.code_hash, "stop_secs": self.stop_secs}

    def build(self) -> Any:
        if not isinstance(self.source, str):
            return self.source()
        where, _, name = self.source.partition(":")
        name = name or _only_factory(_module(where), where)
        found = getattr(_module(where), name)
        # No two calls can share an object, so a module that holds one is run again.
        return found() if callable(found) else getattr(_run(_module(where).__spec__), name)


def find_plugin(source: str | Factory, backstop: float | None = None) -> Plugin:
    if isinstance(source, str):
        module, _, factory = source.partition(":")
        name = f"{Path(module).stem}:{factory}".rstrip(":") if module.endswith(".py") else source
    else:
        name = getattr(source, "__name__", type(source).__name__).strip("<>")
    return Plugin(name, source, backstop or 0.0)


def inspected(plugin: Plugin) -> Plugin:
    """Builds one instance, to check it and to see how long it may wait and what it listens to."""
    from pipecat.turns.user_start import ExternalUserTurnStartStrategy
    from pipecat.turns.user_stop import ExternalUserTurnStopStrategy, LLMTurnCompletionUserTurnStopStrategy

    analyzer, strategy, strategies, params = _kinds()
    with _loading(plugin, "analyzer"):
        built = plugin.build()
        if not isinstance(built, _kinds()):
            raise BadInput(
                f"it gave a {type(built).__name__}, not a BaseTurnAnalyzer, BaseUserTurnStopStrategy, "
                "UserTurnStrategies or LLMUserAggregatorParams"
            )
    plugin = replace(plugin, code_hash=_code_hash(plugin))
    if isinstance(built, analyzer):
        return _waiting(plugin, _backstop_of(built))
    if rule := packed_rule(built):
        words, vad = rule.uses_words, VadSettings(**rule.vad.model_dump())
        plugin = replace(plugin, needs_words=words, reads_words=words, vad=vad)
        return _waiting(plugin, rule.backstop_s + rule.hold_s)
    if isinstance(built, strategy):
        waits = getattr(built, "wait_for_transcript", None)
        is_stock = type(built).__module__.startswith(("pipecat.", "analyzers."))
        plugin = replace(plugin, needs_words=bool(waits), reads_words=waits is not False or not is_stock)
    else:
        plugin = replace(plugin, needs_words=True, reads_words=True)
    turns = built.user_turn_strategies if isinstance(built, params) else built
    parts = [*turns.start, *turns.stop] if isinstance(turns, strategies) else [turns]
    by_stt = ExternalUserTurnStartStrategy | ExternalUserTurnStopStrategy
    if getattr(built, "filter_incomplete_user_turns", False) or any(
        isinstance(part, by_stt | LLMTurnCompletionUserTurnStopStrategy) for part in parts
    ):
        raise BadInput(
            f"{plugin.name} leaves turns to its STT or its LLM, and the simulated ones can't judge them; "
            "leave that strategy out"
        )
    if own := getattr(built, "vad_analyzer", None):
        plugin = replace(plugin, vad=VadSettings(**own.params.model_dump(include=set(VadSettings._fields))))
    # Where no analyzer promises an end, it is Pipecat's timeout.
    timeout = getattr(built, "user_turn_stop_timeout", STOP_TIMEOUT_S)
    stops = [part for part in parts if isinstance(part, strategy)]
    return _waiting(
        plugin, max((_backstop_of(analyzer_of(stop)) or timeout for stop in stops), default=timeout)
    )


def inspected_filter(plugin: Plugin) -> Plugin:
    from pipecat.audio.filters.base_audio_filter import BaseAudioFilter

    with _loading(plugin, "audio filter"):
        if not isinstance(built := plugin.build(), BaseAudioFilter):
            raise BadInput(f"it gave a {type(built).__name__}, not a BaseAudioFilter")
    return replace(plugin, code_hash=_code_hash(plugin))


def packed_rule(built: object) -> Any:
    """The rule in a strategy from `replay pack`, which is replayed as that rule would be; else None."""
    package = sys.modules.get(type(built).__module__.rpartition(".")[0])
    return analyzer_of(built).params.rule if hasattr(package, "PACKED_BY") else None


def analyzer_of(stop: object) -> Any:
    """The turn analyzer in a stop strategy, or None. Pipecat's has no public name for it."""
    from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer

    return next((each for each in vars(stop).values() if isinstance(each, BaseTurnAnalyzer)), None)


def _backstop_of(analyzer: object) -> float:
    """0 if it doesn't say."""
    seconds = getattr(getattr(analyzer, "params", None), "stop_secs", None)
    return float(seconds) if isinstance(seconds, int | float) and seconds > 0 else 0.0


def _waiting(plugin: Plugin, seconds: float) -> Plugin:
    """`--backstop` outranks what the plug-in says."""
    return replace(plugin, stop_secs=plugin.stop_secs or min(seconds, MAX_BACKSTOP_S))


def _kinds() -> tuple[Any, Any, Any, Any]:
    from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
    from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
    from pipecat.turns.user_stop import BaseUserTurnStopStrategy
    from pipecat.turns.user_turn_strategies import UserTurnStrategies

    return BaseTurnAnalyzer, BaseUserTurnStopStrategy, UserTurnStrategies, LLMUserAggregatorParams


@contextmanager
def _loading(plugin: Plugin, kind: str) -> Iterator[None]:
    """A module of the user's that has one of our packages' names is hidden by ours, which is loaded first."""
    where = Path(plugin.source.partition(":")[0] if isinstance(plugin.source, str) else "").expanduser()
    folder = (where.parent if where.suffix == ".py" else Path()).resolve()
    hidden = [
        name
        for name in _OUR_PACKAGES
        if folder / name not in _OUR_FOLDERS
        and any((*folder.glob(f"{name}.py"), *folder.glob(f"{name}/*.py")))
    ]

    def refuse_clash(pattern: str, text: str) -> None:
        for name in hidden:
            if re.search(pattern.format(name), text):
                raise BadInput(
                    f"{plugin.name} imports your `{name}`, which clashes with turn-replay's own package of "
                    "that name; rename yours, or move it inside a package of your own"
                )

    try:
        yield
    except (Exception, SystemExit) as error:
        refuse_clash(r"'{}\b", str(error))
        cause = error if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
        raise BadInput(
            f"can't load the {kind} {plugin.name} ({cause}); see docs/reference/plug-ins.md"
        ) from error
    for file in _users_modules():
        refuse_clash(r"(?m)^\s*(from|import) {}\b", file.read_text(errors="replace"))


def _users_modules() -> set[Path]:
    """The source files that this process has loaded from outside Python, its packages and this project."""
    installed = (
        sys.prefix + "/lib",
        sys.base_prefix + "/lib",
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
    theirs = [*_OUR_FOLDERS, *(Path(folder).resolve() for folder in installed)]
    names = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    files = (Path(str(name)).resolve() for name in names if str(name).endswith(".py"))
    return {file for file in files if not any(map(file.is_relative_to, theirs)) and file.is_file()}


def _code_hash(plugin: Plugin) -> str:
    """Covers the modules that it loaded, and those beside them, which it may load later."""
    from cloudpickle import dumps

    if isinstance(plugin.source, str):
        digest = hashlib.sha256(Path(inspect.getfile(_module(plugin.source.partition(":")[0]))).read_bytes())
    else:
        digest = hashlib.sha256(dumps(plugin.source))
    for folder in sorted({file.parent for file in _users_modules()}):
        packages = (marker.parent.rglob("*.py") for marker in folder.glob("*/__init__.py"))
        for file in sorted({*folder.glob("*.py")}.union(*packages)):
            digest.update(file.read_bytes() if file.is_file() else b"")
    return digest.hexdigest()


def _only_factory(module: ModuleType, where: str) -> str:
    """`create`, or else the module's one configuration, one class or one public function."""
    from pipecat.audio.filters.base_audio_filter import BaseAudioFilter

    *classes, strategies, params = _kinds()
    everything = vars(module).items()
    own = [(name, each) for name, each in everything if getattr(each, "__module__", None) == module.__name__]
    candidates = (
        [name for name in vars(module) if name == _FACTORY_NAME]
        or [name for name, each in everything if isinstance(each, params)]
        or [name for name, each in everything if isinstance(each, strategies)]
        or [
            name
            for name, each in own
            if inspect.isclass(each) and issubclass(each, (*classes, BaseAudioFilter))
        ]
        or [name for name, each in own if inspect.isfunction(each) and name[0] != "_"]
    )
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
    sys.path += [str(path.parent), str(Path.cwd())]
    return _run(importlib.util.spec_from_file_location(f"replay_plugin_{path.stem}", path))


def _run(spec: Any) -> ModuleType:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
