import os
import signal
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from tests.commands import run_command

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never see what the user has fetched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPLAY_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which are not part of the project."""
    if not os.environ.get("REPLAY_TEST_DATA"):
        pytest.skip("REPLAY_TEST_DATA is not set")
    return Path(os.environ["REPLAY_TEST_DATA"]).resolve()


@pytest.fixture
def replay(capsys, tmp_path, monkeypatch):
    """The command, run from an empty folder on an 80-column terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    return partial(run_command, capsys)
