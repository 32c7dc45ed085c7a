import asyncio
from dataclasses import dataclass, field

import pytest

from analyzers.models import load_model
from analyzers.network import Network
from tests.analyzers.calls import CPU_SCALE
from tests.standins import model_folder


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    """Makes a model folder from a script of scores. Without one, its score depends on the window."""
    return lambda p_end=None, **card: model_folder(tmp_path_factory.mktemp("model"), p_end, **card)


@pytest.fixture(scope="session")
def files(scripted):
    """An encoder and heads that give each window its own score."""
    return load_model(scripted()).paths


@dataclass
class EncoderSpy:
    """The silence length of each window encoded, and what a run costs on the fast clock or raises."""

    taus: list = field(default_factory=list)
    takes_s: float = 0.0
    error: Exception | None = None


@pytest.fixture
def encoder(monkeypatch):
    spy, read = EncoderSpy(), Network.read

    def watched(network, snapshot):
        is_warm_up = not snapshot.columns.any()
        if not is_warm_up:
            spy.taus.append(round(snapshot.tau, 3))
            if spy.error:
                raise spy.error
            if spy.takes_s:
                asyncio.get_running_loop().charge(spy.takes_s / CPU_SCALE)
        return read(network, snapshot)

    monkeypatch.setattr(Network, "read", watched)
    return spy
