import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from analyzers import published
from scenarios.ami import mirror as mirror_client
from tests.fetching.release import HEADER, HEADSETS, ROWS, headset_path, noise, publish, sha256, wav
from tests.servers import serve_hub, serve_mirror
from tests.standins import write_encoder, write_heads


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, hub, mirror):
    """Every test starts cold, with both hosts on loopback and short waits between tries."""
    monkeypatch.setenv("REPLAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(mirror_client, "RETRY_WAITS_S", (0,) * len(mirror_client.RETRY_WAITS_S))
    for module in ("analyzers.hub", "huggingface_hub.utils._http", "huggingface_hub.file_download"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(**vars(time) | {"sleep": lambda _: None}))
    return tmp_path / "cache"


@pytest.fixture
def impatient(monkeypatch):
    """Gives up on the mirror at the first fault."""
    monkeypatch.setattr(mirror_client, "RETRY_WAITS_S", ())


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    return {
        published.ENCODER: write_encoder(folder / "encoder.onnx").read_bytes(),
        published.HEADS: write_heads(folder / "heads.onnx", {0.2: 0.1, 0.5: 0.9}).read_bytes(),
        published.CLIP_END: b"clip-end",
        "eval/ami_test.csv": (HEADER + ROWS).encode(),
        "eval/ami_dev.csv": (HEADER + "ES2004a,A,0,20.000,complete,,1.000,3.000\n").encode(),
        **{name: f"text of {name}".encode() for name in published.NOTICES},
    }


@pytest.fixture
def hub(release, monkeypatch):
    """Holds the release, and the pins are those of its stand-in models."""
    encoder = release[published.ENCODER]
    stock = replace(published.STOCK_FP32, sha256=sha256(encoder))
    monkeypatch.setattr(published, "STOCK_FP32", stock)
    monkeypatch.setattr(published, "PINS", {name: sha256(release[name]) for name in published.PINS})
    with serve_hub() as hub:
        publish(hub, release)
        hub.add(stock.repo, stock.name, encoder, revision=stock.revision)
        yield hub


@pytest.fixture
def mirror():
    with serve_mirror() as mirror:
        for seed, headset in enumerate(HEADSETS):
            mirror.files[headset_path(*headset)] = wav(noise(30, seed))
        yield mirror
