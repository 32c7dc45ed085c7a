"""What a plan must know of a plug-in, found by building it in a worker process."""

import hashlib
import inspect
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns.user_start import ExternalUserTurnStartStrategy
from pipecat.turns.user_stop import (
    BaseUserTurnStopStrategy,
    ExternalUserTurnStopStrategy,
    LLMTurnCompletionUserTurnStopStrategy,
)
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from analyzers.compat import STOP_TIMEOUT_S
from analyzers.rules import MAX_BACKSTOP_S
from harness.errors import BadInput
from harness.pipeline.bot import packed_rule
from harness.pipeline.recorder import analyzer_of, unwrapped
from harness.plan.analyzers import VadSettings
from harness.plan.plugins import OUR_FOLDERS, Plugin, users_modules

_FACTORY_NAME = "create"
_CONFIGURATIONS = LLMUserAggregatorParams, UserTurnStrategies
_CLASSES = BaseTurnAnalyzer, BaseUserTurnStopStrategy
_LEFT_TO_SERVICES = (
    ExternalUserTurnStartStrategy | ExternalUserTurnStopStrategy | LLMTurnCompletionUserTurnStopStrategy
)
# Modules that are known to use no socket and no thread of their own.
_ONLY_COMPUTES = re.compile(
    r"pipecat\.(turns\.(?!.*classifier).*|processors\.aggregators\..*"
    r"|.*\.(silero|local_smart_turn_v3|rnnoise_filter))|analyzers\.(analyzer|eager|timer)"
)


def inspected(plugin: Plugin) -> Plugin:
    """With how long it may wait, and what it listens to."""
    plugin, parts = _loaded(plugin, "analyzer", (*_CLASSES, *_CONFIGURATIONS))
    built = parts[0]
    if getattr(built, "filter_incomplete_user_turns", False) or any(
        isinstance(part, _LEFT_TO_SERVICES) for part in parts
    ):
        raise BadInput(
            f"{plugin.name} leaves turns to its STT or its LLM, and the simulated ones can't judge them; "
            "leave that strategy out"
        )
    # Where no analyzer promises an end, it is Pipecat's timeout.
    timeout = getattr(built, "user_turn_stop_timeout", STOP_TIMEOUT_S)
    stops = [part for part in parts if isinstance(part, BaseUserTurnStopStrategy)]
    backstop = max(
        (_backstop_of(analyzer_of(stop)) or timeout for stop in stops), default=_backstop_of(built)
    )
    needs_words = reads_words = isinstance(built, _CONFIGURATIONS)
    vad = getattr(getattr(built, "vad_analyzer", None), "params", None)
    if rule := packed_rule(built):
        needs_words = reads_words = rule.uses_words
        backstop, vad = rule.backstop_s + rule.hold_s, rule.vad
    elif isinstance(built, BaseUserTurnStopStrategy):
        waits = getattr(built, "wait_for_transcript", None)
        needs_words = bool(waits)
        reads_words = waits is not False or not _ONLY_COMPUTES.fullmatch(type(built).__module__)
    return replace(
        plugin,
        stop_secs=plugin.stop_secs or min(backstop, MAX_BACKSTOP_S),
        vad=VadSettings(**vad.model_dump(include=set(VadSettings._fields))) if vad else VadSettings(),
        needs_words=needs_words,
        reads_words=reads_words,
        suits_fast_clock=plugin.suits_fast_clock or bool(rule),
    )


def inspected_filter(plugin: Plugin) -> Plugin:
    return _loaded(plugin, "audio filter", (BaseAudioFilter,))[0]


def _loaded(plugin: Plugin, role: str, kinds: tuple[type, ...]) -> tuple[Plugin, list[Any]]:
    """The plug-in, ready to build for any number of calls, and the parts of one that it built."""
    try:
        if isinstance(plugin.source, str) and not plugin.attribute:
            with plugin.imported() as module:
                plugin = replace(plugin, attribute=_only_factory(module, kinds))
        parts = _parts(plugin.build())
        if not isinstance(parts[0], kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise BadInput(f"it gave a {type(parts[0]).__name__}, not a {wanted}")
        if _shared(parts, plugin):
            plugin = replace(plugin, imports_afresh=True)
            if shared := _shared(parts, plugin):
                raise BadInput(f"calls can't share one {shared}; give a function that makes a new one")
    except (Exception, SystemExit) as error:
        _refuse_clash(plugin, r"'{}\b", str(error))
        cause = error if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
        raise BadInput(
            f"can't load the {role} {plugin.name} ({cause}); see docs/reference/plug-ins.md"
        ) from error
    files = {file for file in users_modules(sys.modules).values() if file.is_file()}
    for file in files:
        _refuse_clash(plugin, r"(?m)^\s*(from|import) {}\b", file.read_text(errors="replace"))
    only_computes = all(_ONLY_COMPUTES.fullmatch(type(part).__module__) for part in parts)
    return replace(plugin, code_hash=_code_hash(plugin, files), suits_fast_clock=only_computes), parts


def _parts(whole: Any) -> list[Any]:
    """It, and every strategy, analyzer and VAD in it."""
    inside: list[Any] = []
    if isinstance(whole, LLMUserAggregatorParams):
        strategies = whole.user_turn_strategies or UserTurnStrategies()
        inside = [strategies, *whole.user_mute_strategies, whole.vad_analyzer]
    elif isinstance(whole, UserTurnStrategies):
        inside = [*(whole.start or ()), *map(unwrapped, whole.stop or ())]
    elif isinstance(whole, BaseUserTurnStopStrategy):
        inside = [analyzer_of(whole)]
    return [whole, *(part for each in inside if each is not None for part in _parts(each))]


def _shared(parts: list[Any], plugin: Plugin) -> str | None:
    """The class of one of these parts that the next call would get too."""
    again = _parts(plugin.build())
    return next((type(part).__name__ for part in parts if any(part is each for each in again)), None)


def _backstop_of(analyzer: object) -> float:
    """0 if it doesn't say."""
    seconds = getattr(getattr(analyzer, "params", None), "stop_secs", None)
    return float(seconds) if isinstance(seconds, int | float) and seconds > 0 else 0.0


def _refuse_clash(plugin: Plugin, pattern: str, text: str) -> None:
    """A module of the user's that has one of our packages' names is hidden by ours, which is loaded first."""
    for ours in OUR_FOLDERS:
        files = (*plugin.folder.glob(f"{ours.name}.py"), *plugin.folder.glob(f"{ours.name}/*.py"))
        if files and plugin.folder != ours.parent and re.search(pattern.format(ours.name), text):
            raise BadInput(
                f"{plugin.name} imports your `{ours.name}`, which clashes with turn-replay's own package of "
                "that name; rename yours, or move it inside a package of your own"
            )


def _code_hash(plugin: Plugin, loaded: set[Path]) -> str:
    """Covers the modules that it loaded, and those beside them, which it may load later."""
    if isinstance(plugin.source, str):
        with plugin.imported() as module:
            digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    else:
        digest = hashlib.sha256(cloudpickle.dumps(plugin.source))
    for folder in sorted({file.parent for file in loaded}):
        packages = (marker.parent.rglob("*.py") for marker in folder.glob("*/__init__.py"))
        for file in sorted({*folder.glob("*.py")}.union(*packages)):
            digest.update(file.read_bytes() if file.is_file() else b"")
    return digest.hexdigest()


def _only_factory(module: ModuleType, kinds: tuple[type, ...]) -> str:
    """`create`, or else the module's one configuration, function that makes one, class or public function."""
    everything = vars(module)
    own = {name: each for name, each in everything.items() if inspect.getmodule(each) is module}
    functions = [name for name in own if inspect.isfunction(own[name]) and name[0] != "_"]
    choices = [[_FACTORY_NAME] * (_FACTORY_NAME in everything)]
    for kind in (kind for kind in _CONFIGURATIONS if kind in kinds):
        choices.append([name for name, each in everything.items() if isinstance(each, kind)])
        choices.append([name for name in functions if _makes(own[name], kind)])
    choices.append([name for name, each in own.items() if inspect.isclass(each) and issubclass(each, kinds)])
    names = next(filter(None, choices), functions)
    if len(names) != 1:
        raise BadInput(
            f"add :{' or :'.join(names) or 'NAME'} to say what to run, or call that {_FACTORY_NAME}"
        )
    return names[0]


def _makes(function: Any, kind: type) -> bool:
    code = function.__code__
    return kind.__name__ in code.co_names and code.co_argcount == len(function.__defaults__ or ())
