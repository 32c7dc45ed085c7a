"""Hosts that are slow, busy or blocked, stale tokens, and proxies."""

import pytest
from huggingface_hub import close_session, constants

from analyzers import model_paths
from analyzers.errors import AnalyzerError
from analyzers.published import HEADS
from tests.fetching.release import HEADSETS, headset_path
from tests.servers import closed_port, hub_at, serve_socks_proxy

FIRST = headset_path(*HEADSETS[0])


@pytest.fixture
def proxy_at(monkeypatch):
    def use(address):
        for name in ("NO_PROXY", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.lower(), raising=False)
        monkeypatch.setenv("ALL_PROXY", address)
        close_session()

    yield use
    close_session()


@pytest.mark.parametrize(
    ("method", "status", "ending"),
    [("HEAD", 429, HEADS), ("HEAD", 503, "SHA256SUMS"), ("GET", 429, "ami_test.csv"), ("GET", 503, HEADS)],
)
def test_a_busy_hub_is_waited_for_aloud(replay, hub, method, status, ending):
    hub.fail(ending, status, status, method=method)
    finished = replay("fetch", "--limit", 1)
    assert finished.code == 0, finished.err
    assert hub.next_fault(ending, method) is None
    assert any(line.startswith("Waiting for") and str(status) in line for line in finished.err.splitlines())


def test_slow_hosts_are_waited_for_aloud(replay, hub, mirror, monkeypatch):
    monkeypatch.setattr("analyzers.hub.SAY_WAITING_AFTER_S", 0.1)
    monkeypatch.setattr("scenarios.ami.mirror.SAY_WAITING_AFTER_S", 0.1)
    hub.fail(HEADS, "slow", method="HEAD")
    mirror.fail(FIRST, "slow", "slow")
    finished = replay("fetch")
    assert finished.code == 0
    assert f"Waiting for {HEADS}" in finished.err
    assert f"Waiting for 127.0.0.1:{mirror.server_port}: no answer" in finished.err


def test_a_stale_token_is_dropped_for_public_files_and_blamed_for_others(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setenv("HF_TOKEN", "stale")
    assert model_paths()
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "other"))
    hub.refusal = 401
    with pytest.raises(AnalyzerError, match="token was refused"):
        model_paths()


def test_xet_is_never_asked(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    hub.extra_headers = {"X-Xet-Hash": "a" * 64, "X-Xet-Refresh-Route": f"{hub.url}/xet-token"}
    assert model_paths()
    assert not [path for _, path, _ in hub.requests if "xet" in path]
    assert constants.HF_HUB_DISABLE_XET is False


def test_a_blocked_storage_host_is_named_and_no_secret_is_shown(replay, hub):
    with closed_port() as storage, hub_at(hub.url.replace("//", "//me:secret@")):
        hub.extra_headers = {"Location": f"{storage.replace('127.0.0.1', 'localhost')}/file?signature=secret"}
        finished = replay("fetch")
    assert finished.code == 2
    assert f"from localhost:{storage.rpartition(':')[2]} " in finished.err.splitlines()[-1]
    assert "Waiting for" in finished.err
    assert "secret" not in finished.err


def test_both_hosts_are_reached_through_a_socks_proxy(replay, hub, mirror, proxy_at):
    with serve_socks_proxy() as proxy:
        proxy_at(f"socks5://127.0.0.1:{proxy.server_port}")
        assert replay("fetch").code == 0
    assert proxy.ports == {hub.server_port, mirror.server_port}


@pytest.mark.parametrize("has_models", [False, True])
@pytest.mark.parametrize("scheme", ["socks4", "socks5"])
def test_a_proxy_that_cannot_be_used_is_named_in_one_line(replay, proxy_at, has_models, scheme):
    if has_models:
        replay("fetch", "--limit", 1)
    with closed_port() as address:
        proxy_at(address.replace("http", scheme))
        finished = replay("fetch")
    assert finished.code == 2
    assert "ALL_PROXY" in finished.err.splitlines()[-1]
