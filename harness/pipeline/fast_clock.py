"""An event loop that skips idle time but still charges for compute."""

import asyncio
import selectors
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

from harness.pipeline.patches import following

Result = TypeVar("Result")

# Fixed, so that rounding is the same in every run; not zero, which Pipecat takes for "never".
_START = 1024.0
_one_at_a_time = threading.Lock()


def run_fast(main: Coroutine[Any, Any, Result], cpu_scale: float = 0.0) -> Result:
    """Like `asyncio.run`, with each second of CPU taking `cpu_scale` seconds of the loop's time."""
    loop = FastLoop(cpu_scale)
    with _one_at_a_time, following(loop), asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(main)


class FastLoop(asyncio.SelectorEventLoop):
    """Work on the loop delays the loop. A pool's jobs run at once but finish in turn, beside the loop."""

    def __init__(self, cpu_scale: float) -> None:
        self._now = self._stopwatch = _START
        self._cpu_scale = cpu_scale
        self._credited = self._blocked = 0.0
        self._charged_up_to = self._busy_time()
        self._pools: defaultdict[Executor, deque[tuple[Future, Callable[[], Any]]]] = defaultdict(deque)
        super().__init__(_SkippingSelector(self._pass_time))

    def time(self) -> float:
        return self._now

    def stopwatch(self) -> float:
        """Like `time`, but it also moves within a step of the loop, so that code can time itself."""
        self._stopwatch = max(self._stopwatch, self._now + self._busy_time() - self._charged_up_to)
        return self._stopwatch

    def cpu_time(self) -> float:
        """CPU seconds used, counting work that was remembered instead of done."""
        return time.thread_time() + self._credited

    def charge(self, seconds: float) -> None:
        """Count CPU time that the running code saved by reusing a result."""
        self._credited += seconds

    def block(self, seconds: float) -> None:
        """Hold up the running code, as `time.sleep` does, whatever the scale."""
        self._blocked += seconds

    def submit(self, pool: Executor, job: Callable[[], Any]) -> Future:
        future: Future = Future()
        self._pools[pool].append((future, job))
        if len(self._pools[pool]) == 1:
            self._start_next(pool)
        return future

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        # The loop never sleeps, so it needs no waking.
        return self.call_soon(callback, *args, context=context)

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Its jobs ran on this thread. The base class would wait on another, which this loop can't do."""

    def _busy_time(self) -> float:
        return self._blocked + (self._cpu_scale and self._cpu_scale * self.cpu_time())

    def _start_next(self, pool: Executor) -> None:
        queue = self._pools[pool]
        while queue and not queue[0][0].set_running_or_notify_cancel():
            queue.popleft()
        if not queue:
            return
        future, job = queue[0]
        began = self._busy_time()
        try:
            deliver = partial(future.set_result, job())
        except Exception as error:
            deliver = partial(future.set_exception, error)
        took = self._busy_time() - began
        self._charged_up_to += took
        self.call_later(took, self._finish, pool, deliver)

    def _finish(self, pool: Executor, deliver: Callable[[], None]) -> None:
        deliver()
        self._pools[pool].popleft()
        self._start_next(pool)

    def _pass_time(self, idle: float) -> None:
        busy = self._busy_time()
        self._now += max(idle, busy - self._charged_up_to)
        self._charged_up_to = busy


class _SkippingSelector(selectors.SelectSelector):
    def __init__(self, pass_time: Callable[[float], None]) -> None:
        super().__init__()
        self._pass_time = pass_time

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            raise RuntimeError("everything is waiting on something outside the fast clock; use --clock real")
        self._pass_time(timeout)
        # The first entry is the loop's own wake-up pipe.
        return super().select(0) if len(self.get_map()) > 1 else []
