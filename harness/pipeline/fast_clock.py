"""An event loop that skips idle time but still charges for compute.

Pipecat reads `time.time` and `time.monotonic` directly and infers on thread pools, so all of those follow
the loop while it runs. Other threads of the process keep the real ones.
"""

import asyncio
import selectors
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from unittest.mock import patch

Result = TypeVar("Result")

# Fixed, so that rounding is the same in every run; not zero, which Pipecat takes for "never".
_START = 1024.0
_EPOCH = 1_700_000_000.0
_one_at_a_time = threading.Lock()


def run_fast(main: Coroutine[Any, Any, Result], cpu_scale: float = 0.0) -> Result:
    """Like `asyncio.run`, with each second of CPU taking `cpu_scale` seconds of the loop's time."""
    loop = FastLoop(cpu_scale)
    with _one_at_a_time, _following(loop), asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(main)


class FastLoop(asyncio.SelectorEventLoop):
    """Work on the loop delays the loop. A pool's jobs run at once but finish in turn, beside the loop."""

    def __init__(self, cpu_scale: float) -> None:
        self._now = _START
        self._cpu_scale = cpu_scale
        self._credited = 0.0
        self._inline = False
        self._charged_up_to = self.cpu_time()
        self._pools: defaultdict[Executor, deque[tuple[Future, Callable[[], Any]]]] = defaultdict(deque)
        super().__init__(_SkippingSelector(self._pass_time))

    def time(self) -> float:
        return self._now

    def cpu_time(self) -> float:
        """CPU seconds used, counting work that was remembered instead of done."""
        return time.thread_time() + self._credited

    def charge(self, seconds: float) -> None:
        """Count CPU time that the running code saved by reusing a result."""
        self._credited += seconds

    @contextmanager
    def jobs_inline(self) -> Iterator[None]:
        """Within this, `run_in_executor` is work on the loop: right for jobs far shorter than a frame."""
        self._inline = True
        try:
            yield
        finally:
            self._inline = False

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future:  # type: ignore[override]
        if not self._inline:
            return super().run_in_executor(executor, func, *args)
        future = self.create_future()
        future.set_result(func(*args))
        return future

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

    def _start_next(self, pool: Executor) -> None:
        queue = self._pools[pool]
        while queue and not queue[0][0].set_running_or_notify_cancel():
            queue.popleft()
        if not queue:
            return
        future, job = queue[0]
        began = self.cpu_time()
        try:
            deliver = partial(future.set_result, job())
        except Exception as error:
            deliver = partial(future.set_exception, error)
        took = self.cpu_time() - began
        self._charged_up_to += took
        self.call_later(took * self._cpu_scale, self._finish, pool, deliver)

    def _finish(self, pool: Executor, deliver: Callable[[], None]) -> None:
        deliver()
        self._pools[pool].popleft()
        self._start_next(pool)

    def _pass_time(self, idle: float) -> None:
        cpu = self.cpu_time()
        self._now += max(idle, (cpu - self._charged_up_to) * self._cpu_scale)
        self._charged_up_to = cpu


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


@contextmanager
def _following(loop: FastLoop) -> Iterator[None]:
    owner, current = threading.get_ident(), threading.get_ident
    real_time, real_monotonic, real_submit = time.time, time.monotonic, ThreadPoolExecutor.submit

    def submit(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        if current() != owner:
            return real_submit(pool, job, *args, **kwargs)
        return loop.submit(pool, partial(job, *args, **kwargs))

    with (
        patch.object(time, "time", lambda: loop.time() + _EPOCH if current() == owner else real_time()),
        patch.object(time, "monotonic", lambda: loop.time() if current() == owner else real_monotonic()),
        patch.object(ThreadPoolExecutor, "submit", submit),
    ):
        yield
