"""Every monkeypatch in the harness. Classes stay themselves and functions keep their signatures, so that a
plug-in's own code runs as it does in a bot.
"""

import asyncio
import hashlib
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from itertools import product
from typing import Any, NamedTuple, Protocol
from unittest.mock import patch

import numpy as np
from loguru import logger
from onnxruntime import InferenceSession, SessionOptions

from harness.errors import RunFailed

ENCODER_INPUT = "input_features"
# Given the real function, and then its arguments.
Around = Callable[..., Any]


def intercepted(owner: object, name: str, around: Around) -> AbstractContextManager[object]:
    """Within this, calls of a class's or an object's method go through `around`."""
    real = getattr(owner, name)
    return patch.object(owner, name, wraps(real)(lambda *args, **kwargs: around(real, *args, **kwargs)))


# Failures


class _Watch(NamedTuple):
    """What has gone wrong in one call. A task's exception is no failure once something has awaited it."""

    errors: list[RunFailed]
    crashed: list[asyncio.Task]


_own_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)
_watches: dict[int, _Watch] = {}


def note_error(message: object, cause: BaseException | None = None) -> None:
    """Fails the call that is running. A thread belongs to none, so its error counts against them all."""
    cause, text = cause or sys.exception(), str(message)
    # Libraries' words for an exception name their own objects, and not its type.
    if cause and (message is cause or re.search("exception|error has been caught", text, re.I)):
        text = f"{type(cause).__name__}: {cause}"
    error = RunFailed(text)
    error.__cause__ = cause
    own = _own_watch.get()
    for watch in [own] if own else _watches.values():
        watch.errors.append(error)


@cache
def take_over_logging() -> None:
    """Print nothing, and hear each error at its source, whatever a plug-in does to its logging."""

    def remove(real: Around, self: Any, handler_id: int | None = None) -> None:
        # Loguru's first handler is gone already, and removing it twice raises.
        if handler_id != 0:
            real(self, handler_id)
        if handler_id is None:
            # For `logger.catch` and `logger.log`, which call none of the methods below.
            logger.add(lambda message: note_error(message.record["message"]), level="ERROR", colorize=False)

    def error(real: Around, self: Any, message: object, /, *args: Any, **kwargs: Any) -> None:
        if not isinstance(self, logging.Logger):
            note_error(str(message).format(*args, **kwargs) if args or kwargs else message)
        elif self.name == "asyncio" and kwargs.get("exc_info"):
            note_error(message, kwargs["exc_info"][1])
        # A library's own threads, such as a Dask worker's, log errors that are no call's.
        elif _own_watch.get():
            note_error(str(message) % args if args else message)
        real(self, message, *args, **kwargs)

    def create_task(real: Around, *args: Any, **kwargs: Any) -> asyncio.Task:
        task = real(*args, **kwargs)
        if watch := _own_watch.get():
            task.add_done_callback(lambda done: watch.crashed.extend(filter(_is_unheard, [done])))
        return task

    patches = [
        intercepted(type(logger), "remove", remove),
        intercepted(asyncio.BaseEventLoop, "create_task", create_task),
        intercepted(
            threading, "excepthook", lambda real, crash: note_error(crash.exc_value, crash.exc_value)
        ),
    ]
    for kind, level in product((type(logger), logging.Logger), ("error", "exception", "critical")):
        patches.append(intercepted(kind, level, error))
    for each in patches:
        each.__enter__()
    logger.remove()


def _is_unheard(task: Any) -> bool:
    """Whether it raised, and nothing asked. asyncio itself tells of that only when it frees the task."""
    return task._log_traceback


@contextmanager
def failing_on_errors() -> Iterator[None]:
    """Raises the first error that this task, its children or a thread logged or died of.

    Pipecat catches exceptions in processors, tasks, handlers and the VAD, logs them and carries on. Left
    alone, a broken analyzer would be scored as one that heard nothing.
    """
    take_over_logging()
    watch = _Watch([], [])
    token, _watches[id(watch)] = _own_watch.set(watch), watch
    try:
        yield
        for crash in [task.exception() for task in watch.crashed if _is_unheard(task)]:
            note_error(crash, crash)
    finally:
        del _watches[id(watch)]
        _own_watch.reset(token)
    if watch.errors:
        raise watch.errors[0]


# The fast clock

_EPOCH = 1_700_000_000.0


class Clock(Protocol):
    """What `FastLoop` offers in place of the system's time and threads."""

    def time(self) -> float: ...
    def stopwatch(self) -> float: ...
    def cpu_time(self) -> float: ...
    def charge(self, seconds: float) -> None: ...
    def block(self, seconds: float) -> None: ...
    def submit(self, pool: Executor, job: Callable[[], Any]) -> Future: ...


class _Followed(threading.local):
    clock: Clock | None = None


_followed = _Followed()


def _switching(real: Callable[..., Any], fast: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(real)
    def switch(*args: Any, **kwargs: Any) -> Any:
        clock = _followed.clock
        return real(*args, **kwargs) if clock is None else fast(clock, *args, **kwargs)

    return switch


def _in_nanoseconds(read: Callable[[Clock], float]) -> Callable[[Clock], int]:
    return lambda clock: round(read(clock) * 1e9)


_READINGS: dict[str, Callable[[Clock], float]] = {
    "time": lambda clock: clock.time() + _EPOCH,
    "monotonic": lambda clock: clock.time(),
    "perf_counter": lambda clock: clock.stopwatch(),
}
_FAST_TIME: dict[str, Callable[..., Any]] = {
    **_READINGS,
    **{f"{name}_ns": _in_nanoseconds(read) for name, read in _READINGS.items()},
    "sleep": lambda clock, seconds: clock.block(seconds),
}
# Made once, so that a name which a plug-in took with `from time import ...` follows every later call too.
_TIME = {name: _switching(getattr(time, name), fast) for name, fast in _FAST_TIME.items()}
_submit = _switching(
    ThreadPoolExecutor.submit,
    lambda clock, pool, job, /, *args, **kwargs: clock.submit(pool, partial(job, *args, **kwargs)),
)


@contextmanager
def following(clock: Clock | None) -> Iterator[None]:
    """Within this, `time` and thread pools follow the clock in this thread, and stay real in others.

    With None nothing changes yet, but a module imported meanwhile will follow a later clock.
    """
    with ExitStack() as patches:
        for name, function in _TIME.items():
            patches.enter_context(patch.object(time, name, function))
        patches.enter_context(patch.object(ThreadPoolExecutor, "submit", _submit))
        if clock:
            from pipecat.frames.frames import VADUserStartedSpeakingFrame, VADUserStoppedSpeakingFrame

            for frame in (VADUserStartedSpeakingFrame, VADUserStoppedSpeakingFrame):
                patches.enter_context(intercepted(frame, "__init__", _stamped))
        patches.callback(setattr, _followed, "clock", _followed.clock)
        _followed.clock = clock
        yield


def _stamped(init: Callable[..., None], frame: object, *args: Any, **kwargs: Any) -> None:
    """These frames took the real `time.time` for their second field when Pipecat was imported."""
    init(frame, *args, **(kwargs if len(args) > 1 else {"timestamp": time.time()} | kwargs))


# ONNX Runtime

_loaded: dict[tuple[object, ...], dict[str, Any]] = {}


def only_the_vad(path: str) -> bool:
    """For measuring cost, where analyzers must load their models as they would in a bot."""
    return path.endswith("silero_vad.onnx")


@contextmanager
def reusing_sessions(only: Callable[[str], bool] = lambda path: True) -> Iterator[None]:
    """Within this, sessions on the same file with the same options share one loaded model."""

    def load(init: Callable[..., None], session: Any, path_or_bytes: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike) or not only(path := str(path_or_bytes)):
            return init(session, path_or_bytes, *args, **kwargs)
        changed = os.path.isfile(path) and os.stat(path).st_mtime_ns  # noqa: PTH113, PTH116
        key = (path, changed, *kwargs, *map(_described, (*args, *kwargs.values())))
        if key not in _loaded:
            # A plain session, so that nothing a subclass has set reaches the others.
            first = InferenceSession.__new__(InferenceSession)
            init(first, path_or_bytes, *args, **kwargs)
            _warm_up(first)
            _loaded[key] = vars(first)
        vars(session).update(_loaded[key])

    with intercepted(InferenceSession, "__init__", load):
        yield


def _described(argument: object) -> str:
    if not isinstance(argument, SessionOptions):
        return repr(argument)
    settings = (name for name, member in vars(SessionOptions).items() if isinstance(member, property))
    return repr([getattr(argument, name) for name in settings])


def _warm_up(session: InferenceSession) -> None:
    """An encoder's first pass is slow, and would be charged to whichever silence a worker began with."""
    match [(each.name, each.type, each.shape[1:]) for each in session.get_inputs()]:
        case [(name, "tensor(float)", [int(bands), int(columns)])] if name == ENCODER_INPUT:
            session.run(None, {name: np.zeros((1, bands, columns), np.float32)})


@contextmanager
def remembering_encoders() -> Iterator[None]:
    """On the fast clock, answers a repeated window from memory and charges what it first took."""
    answers: dict[tuple[object, ...], tuple[list[np.ndarray], float]] = {}

    def run(real: Around, session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        clock, window = _followed.clock, input_feed.get(ENCODER_INPUT)
        if clock is None or len(input_feed) > 1 or not isinstance(window, np.ndarray):
            return real(session, output_names, input_feed, run_options)
        key = (session._sess, *(output_names or ()), window.shape, hashlib.sha256(window.tobytes()).digest())
        if key in answers:
            clock.charge(answers[key][1])
        else:
            began = clock.cpu_time()
            answers[key] = real(session, output_names, input_feed, run_options), clock.cpu_time() - began
        return [output.copy() for output in answers[key][0]]

    with intercepted(InferenceSession, "run", run):
        yield
