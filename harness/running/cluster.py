"""A pool whose workers are a Dask cluster's. Dask runs a lost worker's tasks again on the others."""

import asyncio
import io
import logging
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
from threadpoolctl import threadpool_limits

from analyzers.models import Model, load_model
from analyzers.rules import Precision
from harness.base.extras import require
from harness.base.pool import Pool, Result, Task
from harness.base.settings import Settings
from harness.base.software import cpu_name, software
from harness.errors import BadInput, RunFailed
from harness.plan.grid import Configuration
from harness.running.worker import load_pipecat
from scenarios.silence import Silence

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_S = 3
# How long a cluster may be without workers, as it is while a lone one restarts.
_WORKERLESS_S = 20
# Dask takes five minutes to give up on a worker that has gone silent, and only then moves its tasks.
_RESCHEDULING_S = 330

# The fast clock and the reuse of sessions patch the whole process, and a worker may have many threads.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class ClusterPool(Pool):
    """`cpus` names the workers' processors."""

    client: "Client"
    address: str
    cpus: list[str]

    def submit(self, task: Task[Result]) -> Callable[[], Result]:
        with self._explaining(task):
            result = super().submit(replace(task, work=_for_a_worker(task.work)))
        return self._explaining(task)(result)

    def _wait(self, future: "Future[Result]", timeout_s: float | None) -> Result:
        began = time.monotonic()
        while not wait([future], 1).done:
            _wait_for_a_worker(self.client)
            if timeout_s and time.monotonic() - began > timeout_s + _RESCHEDULING_S:
                raise TimeoutError
        return future.result()

    @contextmanager
    def _explaining(self, task: Task[Result]) -> Iterator[None]:
        try:
            yield
        except RunFailed:
            raise
        except (Exception, CancelledError) as error:
            raise RunFailed(
                f"the cluster at {self.address} failed at or near {task.about} ({_cause(error)}); "
                "what was finished is saved, and the same command resumes"
            ) from error


@contextmanager
def cluster_pool(
    address: str, configurations: Sequence[Configuration], silences: Sequence[Silence]
) -> Iterator[ClusterPool]:
    """Refused unless every worker has this software, and the audio and models at the same paths."""
    if not (sent := [each for each in configurations if each.clock == "fast"]):
        raise BadInput("--cluster runs only the fast clock; leave it out, or give --clock fast")
    require("distributed", "cluster")
    with _quiet_dask(), _connect(address) as client:
        sizes = {audio: audio.stat().st_size for audio in {silence.audio for silence in silences}}
        described = [(each, each.describe()) for each in sent]
        try:
            _wait_for_a_worker(client)
            answers = client.run(
                _beside_the_worker, _for_a_worker(partial(_check, described, sizes)), on_error="return"
            )
        except (_NoWorkers, OSError) as error:
            raise BadInput(
                f"can't use the cluster at {address} ({_cause(error)}); start workers: dask worker {address}"
            ) from None
        for worker, answer in answers.items():
            if isinstance(answer, BaseException):
                raise BadInput(
                    f"worker {worker} can't run this replay ({_cause(answer)}); every worker needs the same "
                    "turn-replay, and the audio and models at the same paths"
                )
        executor = client.get_executor(pure=False)
        yield ClusterPool(executor, len(answers), client, address, sorted(set(answers.values())))


def _connect(address: str) -> "Client":
    from distributed import Client, Security
    from distributed.comm import get_address_host_port, parse_address

    try:
        # The client would report these mistakes only as a timeout.
        get_address_host_port(address)
        if parse_address(address)[0] == "tls" and not Security().get_connection_args("client")["ssl_context"]:
            raise ValueError("Dask's configuration has no TLS certificates")
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(
            f"can't reach a Dask scheduler at {address} ({_cause(error)}); "
            "give the address that `dask scheduler` prints, as tcp://HOST:PORT"
        ) from None


class _NoWorkers(Exception):
    pass


def _wait_for_a_worker(client: "Client") -> None:
    deadline = time.monotonic() + _WORKERLESS_S
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise _NoWorkers(f"no worker for {_WORKERLESS_S} s")
        time.sleep(0.2)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Its log repeats, with tracebacks, what its exceptions say."""
    import distributed

    levels = {log: log.level for log in map(logging.getLogger, ("distributed", "distributed.client"))}
    for log in levels:
        log.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore", category=distributed.versions.VersionMismatchWarning):
            yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


def _cause(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class _Pickler(cloudpickle.Pickler):
    """A model holds paths into this machine's cache, so a worker is told only how to find it again."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Model):
            return _workers_model, (obj.reference, obj.precision, obj.fingerprint)
        return super().reducer_override(obj)


def _for_a_worker(work: Callable[[], Result]) -> Callable[[], Result]:
    pickled = io.BytesIO()
    _Pickler(pickled).dump(work)
    return partial(_run_alone, pickled.getvalue(), software())


# The rest runs on workers.


def _run_alone(pickled_work: bytes, expected: dict[str, str]) -> Any:
    # Checked for each task, because workers can join during a run.
    for name, version in software().items():
        if name != "python" and version != expected[name]:
            raise RunFailed(f"a worker's {name} is {version}, not {expected[name]}")
    with _one_at_a_time:
        _prepare_process()
        return pickle.loads(pickled_work)()


@cache
def _prepare_process() -> None:
    load_pipecat()
    threadpool_limits(1)


@cache
def _workers_model(reference: str, precision: Precision | None, fingerprint: str) -> Model:
    """Builds a derived encoder in the worker's own cache if it is not there."""
    model = load_model(reference, precision)
    if model.fingerprint != fingerprint:
        raise RunFailed(f"a worker's copy of model {reference} differs")
    return model


async def _beside_the_worker(work: Callable[[], Result]) -> Result:
    # `Client.run` uses the worker's event loop, which must stay free to send heartbeats.
    return await asyncio.to_thread(work)


def _check(described: Sequence[tuple[Configuration, Settings]], sizes: dict[Path, int]) -> str:
    """Returns the worker's processor."""
    for audio, size in sizes.items():
        if audio.stat().st_size != size:
            raise RunFailed(f"its copy of {audio} differs")
    for configuration, description in described:
        if configuration.describe() != description:
            raise RunFailed(f"its copy of {configuration.analyzer.name} differs")
    return cpu_name()
