from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from analyzers import StreamingEOTAnalyzer, model_paths
from analyzers.errors import AnalyzerError
from analyzers.hub import HubFile
from analyzers.published import CLIP_END, ENCODER, HEADS, clip_end_path, stock_fp32_path
from tests.fetching.release import publish, sha256


def downloads(hub, name):
    return [path for method, path, _ in hub.requests if method == "GET" and path.endswith(name)]


def test_a_bot_gets_the_published_files_with_their_licences_and_then_needs_no_host(hub, release, cache):
    StreamingEOTAnalyzer()
    assert downloads(hub, HEADS)
    hub.requests.clear()
    assert [Path(path).read_bytes() for path in model_paths()] == [release[ENCODER], release[HEADS]]
    assert not hub.requests
    assert (Path(model_paths()[0]).parent / "LICENSE").read_bytes() == release["LICENSE"]
    assert "Carletta" in (cache / "CREDITS.md").read_text()


def test_a_bot_gets_an_error_and_no_other_heads_when_the_hub_refuses(hub):
    hub.refusal = 403
    with pytest.raises(AnalyzerError, match="HTTP 403"):
        StreamingEOTAnalyzer()


def test_the_stock_and_clip_end_models_come_on_demand(hub, release):
    model_paths()
    assert not downloads(hub, CLIP_END) + downloads(hub, "gpu.onnx")
    assert clip_end_path().read_bytes() == release[CLIP_END]
    assert stock_fp32_path().read_bytes() == release[ENCODER]


def test_a_file_with_the_wrong_hash_is_not_kept(hub, release, cache):
    publish(hub, release | {CLIP_END: b"something else"}, listed=release)
    with pytest.raises(AnalyzerError, match="SHA-256"):
        clip_end_path()
    assert not list(cache.rglob(CLIP_END))


@pytest.mark.parametrize("get", [lambda: Path(model_paths()[1]), clip_end_path])
def test_a_file_damaged_later_is_an_error_that_opens_no_connection(hub, get):
    get().write_bytes(b"damaged")
    hub.requests.clear()
    with pytest.raises(AnalyzerError, match="damaged"):
        get()
    assert not hub.requests


def test_a_refused_and_then_cut_transfer_of_a_data_set_is_completed(hub):
    data = bytes(range(256)) * 100
    hub.add("a/b", "data/en.parquet", data, repo_type="dataset", revision="c" * 40)
    hub.fail("en.parquet", 403, "cut")
    assert HubFile("a/b", "data/en.parquet", "dataset", "c" * 40, sha256(data)).get().read_bytes() == data


def test_callers_at_the_same_time_share_one_download(hub):
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda _: model_paths(), range(3)))) == 1
    assert len(downloads(hub, HEADS)) == 1


def test_an_unwritable_cache_is_named(cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(AnalyzerError, match="REPLAY_CACHE"):
        model_paths()
