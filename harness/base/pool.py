"""Worker processes that stay quiet, use one thread each, and never outlive their parent."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import loky
import psutil

from harness.errors import RunFailed

Result = TypeVar("Result")

# Idle BLAS threads spin, which would be counted against whichever analyzer last multiplied matrices.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@dataclass(frozen=True)
class Task(Generic[Result]):
    """Work for a worker. `about` names it in errors; past `timeout_s` on an idle machine it has hung."""

    work: Callable[[], Result]
    about: str
    timeout_s: float | None = None


@dataclass(frozen=True)
class Pool:
    executor: Executor
    size: int

    def submit(self, task: Task[Result]) -> Callable[[], Result]:
        """Start a task. Calling the result waits for it."""
        try:
            with _ctrl_c_held_back():
                future = self.executor.submit(task.work)
        except BrokenExecutor as error:
            future = Future()
            future.set_exception(error)
        return lambda: self._result(future, task)

    def in_order(self, tasks: Iterable[Task[Result]], ahead: int = 4) -> Iterator[Result]:
        """Results in the tasks' order, with only `ahead` tasks a worker in memory."""
        started: deque[Callable[[], Result]] = deque()
        for task in tasks:
            started.append(self.submit(task))
            if len(started) >= ahead * self.size:
                yield started.popleft()()
        while started:
            yield started.popleft()()

    def _result(self, future: "Future[Result]", task: Task[Result]) -> Result:
        try:
            return self._wait(future, task.timeout_s)
        except TimeoutError:
            raise RunFailed(f"{task.about} hung: no answer in {task.timeout_s:.0f} s") from None
        except SystemExit as error:
            raise RunFailed(f"{task.about} failed: SystemExit: {error}") from error
        except BrokenExecutor as error:
            raise RunFailed(
                f"a worker process died, at or near {task.about}; if memory ran out, lower --jobs"
            ) from error

    def _wait(self, future: "Future[Result]", timeout_s: float | None) -> Result:
        waited_s, seconds = 0.0, _workers_seconds()
        while not wait([future], timeout_s and 1).done:
            if (waited_s := waited_s + next(seconds)) > (timeout_s or 0):
                raise TimeoutError
        return future.result()


def _workers_seconds() -> Iterator[float]:
    """Asked once a second, how much of it the workers had: little, if they were kept waiting for a core."""
    spent: dict[psutil.Process, float] = {}
    while True:
        shares = []
        for worker in psutil.Process().children():
            with suppress(psutil.Error):
                before, spent[worker] = spent.get(worker, 0.0), sum(worker.cpu_times()[:2])
                if worker.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
                    shares.append(spent[worker] - before)
        # Never nothing, since some systems call a sleeping process running.
        yield min(max(0.1, max(shares, default=1)), 1)


def core_count() -> int:
    """Cores this process may use, allowing for affinity and container quotas."""
    return loky.cpu_count()


@contextmanager
def local_pool(jobs: int | None = None) -> Iterator[Pool]:
    """Fresh interpreters, started on first use. Unlike `multiprocessing`'s, they never import `__main__`."""
    size = jobs or core_count()
    executor = loky.ProcessPoolExecutor(
        size, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD
    )
    try:
        yield Pool(executor, size)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A worker that starts meanwhile inherits the mask, which covers it until it can ignore the signal."""
    with ExitStack() as restore:
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _start_worker(parent: int) -> None:
    from loguru import logger

    logger.remove()
    # Ctrl-C is for the parent, which then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What an analyzer prints must not end up in the table or the JSON.
    os.dup2(2, 1)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(parent)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
