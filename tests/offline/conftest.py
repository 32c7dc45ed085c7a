from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.base.pool import Pool


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def inline_workers(monkeypatch, empty_cache):
    threads_for_workers(monkeypatch)


def threads_for_workers(monkeypatch):
    """Threads for worker processes, whose start would take most of each test's time."""

    @contextmanager
    def thread_pool(jobs):
        with ThreadPoolExecutor(1) as executor:
            yield Pool(executor, 1)

    monkeypatch.setattr("harness.evaluating.cache.local_pool", thread_pool)
    monkeypatch.setattr("harness.evaluating.clips.local_pool", thread_pool)
