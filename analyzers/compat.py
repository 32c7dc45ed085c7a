"""Everything that depends on Pipecat's version or on how it is laid out inside.

Pipecat is imported only where it is needed, so that finding its files costs no start-up time.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

from analyzers.errors import AnalyzerError

if TYPE_CHECKING:
    from pipecat.expressive.perception import PerceptionSignal
    from pipecat.frames.frames import Frame
    from pipecat.services.settings import LLMSettings

Found = TypeVar("Found")

PIPECAT_VERSIONS = "pipecat-ai>=1.15,<2"
STOP_TIMEOUT_S = 5.0


@cache
def pipecat_file(name: str) -> Path:
    """A file that Pipecat ships, wherever it keeps it and however it was installed."""
    spec = find_spec("pipecat")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in Path(folder, "audio").rglob(name):
            return path
    raise AnalyzerError(f"the installed Pipecat has no {name}; install a version that has, such as 1.19")


def blank_llm_settings() -> "LLMSettings":
    """Settings for a service that has none. Pipecat wants None for each, except its collections."""
    from pipecat.services.settings import LLMSettings

    names = (field.name for field in fields(LLMSettings) if field.name not in ("extra", "extensions"))
    return LLMSettings(**dict.fromkeys(names))  # type: ignore[arg-type]


@cache
def aggregator_adds_transcripts() -> bool:
    """Whether the user aggregator puts the turn's final transcripts before a speculation's own text."""
    return tuple(map(int, version("pipecat-ai").split(".")[:2])) >= (1, 17)


def finalizes_transcript(frame: "Frame") -> bool:
    """From 1.17, an STT can say that its transcript is whole in a frame with no text."""
    return type(frame).__name__ == "TranscriptionFinalizedFrame"


@contextmanager
def keeping_transcript(strategy: Any) -> Iterator[None]:
    """1.19 forgets the turn's words when the VAD restarts, so after a cough it waits for its stop timeout."""
    text = strategy._text
    yield
    strategy._text = strategy._text or text


def merged_perception(
    earlier: "list[PerceptionSignal] | None", latest: "list[PerceptionSignal]"
) -> "list[PerceptionSignal]":
    """How the user sounded, as the aggregator keeps it: at first the latest reading, later a merge of all."""
    from pipecat.expressive import perception

    merge = getattr(perception, "merge_perception", None)
    return merge(earlier, latest) if merge else latest


def held_by_caller(kind: type[Found]) -> Found | None:
    """The nearest object of this kind that a calling function has in hand.

    Pipecat gives an analyzer neither its strategy nor the VAD's stop, and a strategy not its aggregator.
    Each is an argument of the calls that lead here.
    """
    call: FrameType | None = sys._getframe(2)
    while call and not call.f_globals.get("__name__", "").startswith("asyncio."):
        arguments = call.f_code.co_varnames[: call.f_code.co_argcount]
        for value in map(call.f_locals.get, arguments):
            if isinstance(value, kind):
                return value
        call = call.f_back
    return None


def vad_delay_s(strategy: object) -> float | None:
    """The `stop_secs` of the VAD stop that is being handled. In another task, only the strategy has it."""
    from pipecat.frames.frames import VADUserStoppedSpeakingFrame

    stop = held_by_caller(VADUserStoppedSpeakingFrame)
    return stop.stop_secs if stop else getattr(strategy, "_stop_secs", None)


def stop_timeout_s() -> float:
    """The `user_turn_stop_timeout` of the pipeline that is calling, or failing that Pipecat's default."""
    return getattr(_calling_controller(), "_user_turn_stop_timeout", STOP_TIMEOUT_S)


def llm_alone_ends_turns() -> bool:
    """Whether the calling pipeline ends a turn on the LLM's verdict without waiting for other strategies."""
    from pipecat.turns.user_turn_strategies import StrategyMode

    controller = _calling_controller()
    if getattr(controller, "_stop_mode", None) != StrategyMode.FIRST:
        return False
    return any(stop.waits_for_inference for stop in controller.user_turn_strategies.stop)


def _calling_controller() -> Any:
    from pipecat.turns.user_turn_controller import UserTurnController

    return held_by_caller(UserTurnController)
