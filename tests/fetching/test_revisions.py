"""The authors upload again."""

from pathlib import Path

import pytest

from analyzers import StreamingEOTAnalyzer, StreamingEOTParams, model_paths, published
from analyzers.errors import AnalyzerError
from analyzers.published import COMMIT_TABLES, EAGER_TABLES, ENCODER, HEADS, REPO
from harness.options import DataOptions
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model, find_set
from tests.fetching.release import HEADER, ROWS, publish, sha256
from tests.standins import write_heads

ONE_ROW = (HEADER + ROWS.splitlines()[0]).encode()
MODELS_ONLY = ("fetch", "--scenarios", "none")


def tables(far15, eager_for):
    commit = f'model,far_budget,theta\nheads,0.15,"{far15}"\nfrozen_v32,0.15,"(1.0, 1.0, 0.02)"\n'
    eager = f'commit,budget,theta_e,theta_c\nfar15,0.3,"(0.4, 0.3, 0.2)","{eager_for}"\n'
    return {COMMIT_TABLES: commit.encode(), EAGER_TABLES: eager.encode()}


@pytest.fixture
def newer(release, tmp_path):
    heads = write_heads(tmp_path / "newer.onnx", 0.3).read_bytes()
    return release | {HEADS: heads, "eval/ami_test.csv": ONE_ROW, "eval/ami_dev.csv": ONE_ROW}


@pytest.mark.parametrize("tags_with_sha256", [True, False])
def test_the_pinned_files_and_their_manifests_are_found_in_the_history(hub, release, newer, tags_with_sha256):
    hub.tags_with_sha256 = tags_with_sha256
    publish(hub, release | {ENCODER: b"another encoder"})
    publish(hub, newer)
    publish(hub, {"README.md": b"the models have moved"})
    StreamingEOTAnalyzer()
    assert [Path(path).read_bytes() for path in model_paths()] == [release[ENCODER], release[HEADS]]
    assert len(fetch_set("ami-test").silences) == 6


def test_a_file_fetched_later_comes_from_the_same_commit(hub, release):
    model_paths()
    publish(hub, release | {"eval/ami_test.csv": ONE_ROW})
    assert len(fetch_set("ami-test").silences) == 6


def test_pinned_files_need_no_list_of_hashes_nor_a_mirror_that_knows_commits(replay, hub, release):
    hub.files.clear()
    for name, data in release.items():
        hub.add(REPO, name, data)
    model_paths()
    assert not [path for _, path, _ in hub.requests if path.endswith("SHA256SUMS")]
    assert replay("fetch").code == 0


def test_a_history_without_the_pinned_files_gives_no_other_heads(replay, hub, cache):
    published.PINS[HEADS] = sha256(b"never uploaded")
    with pytest.raises(AnalyzerError, match="any commit"):
        StreamingEOTAnalyzer()
    assert "--unpinned" in replay("fetch").err
    assert not list(cache.rglob("*.onnx"))


def test_a_revision_is_named_by_a_setting(replay, hub, release, newer, monkeypatch):
    other_manifest, other_heads = (
        publish(hub, files) for files in (release | {"eval/ami_test.csv": ONE_ROW}, newer)
    )
    publish(hub, release)
    monkeypatch.setenv("REPLAY_REVISION", other_heads)
    with pytest.raises(AnalyzerError, match=other_heads):
        model_paths()
    monkeypatch.delenv("REPLAY_REVISION")
    assert replay("fetch").code == 0
    for wrong in (other_heads, "no-such-tag"):
        monkeypatch.setenv("REPLAY_REVISION", wrong)
        assert replay("fetch").code == 2
    assert len(find_set(None).silences) == 6
    monkeypatch.setenv("REPLAY_REVISION", other_manifest)
    assert replay("fetch").code == 0
    assert len(find_set(None).silences) == 1


def test_other_heads_are_taken_only_when_asked_for_and_with_their_own_rules(replay, hub, release, newer):
    publish(hub, newer | tables((0.7, 0.6, 0.5), eager_for=(0.7, 0.6, 0.5)))
    assert replay("fetch").code == 0
    assert find_model(DataOptions()).label == "published"
    assert replay(*MODELS_ONLY, "--unpinned").code == replay("fetch").code == 0
    model = find_model(DataOptions())
    assert (model.label, model.paths[1].read_bytes()) == ("published (unpinned)", newer[HEADS])
    rule = StreamingEOTParams.from_rule("far15", eager="far15_gen30").rule
    assert (rule.commit, rule.eager) == ((0.7, 0.6, 0.5), (0.4, 0.3, 0.2))
    assert len(find_set(None).silences) == 1

    assert replay("fetch", "--pinned").code == 0
    assert find_model(DataOptions()).paths[1].read_bytes() == release[HEADS]
    assert StreamingEOTParams.from_rule("far15").rule.commit == (0.98, 0.88, 0.8)
    assert len(find_set(None).silences) == 6


@pytest.mark.parametrize(
    "rules",
    [{}, tables((0.98, 0.88, 0.8), (0.98, 0.88, 0.8)), tables((0.5, 7, 0.5), ()), {COMMIT_TABLES: b"a\n1"}],
    ids=["no tables", "the old tables", "out of range", "other columns"],
)
def test_new_heads_never_run_on_old_thresholds(replay, hub, newer, rules):
    publish(hub, newer | rules)
    assert "replay fit" in replay(*MODELS_ONLY, "--unpinned").err
    with pytest.raises(AnalyzerError, match="replay fit"):
        StreamingEOTAnalyzer()
    refused = replay("--analyzer", "far15")
    assert (refused.code, "replay fit" in refused.err) == (2, True)


def test_an_eager_table_made_for_the_old_commit_rule_is_left_out(replay, hub, newer):
    publish(hub, newer | tables((0.7, 0.6, 0.5), eager_for=(0.98, 0.88, 0.8)))
    replay(*MODELS_ONLY, "--unpinned")
    with pytest.raises(AnalyzerError, match="no eager table"):
        StreamingEOTParams.from_rule("far15", eager="far15_gen30")


@pytest.mark.parametrize("name", [HEADS, "eval/ami_test.csv"])
def test_unpinned_files_must_still_match_the_hosts_list(replay, hub, release, name):
    publish(hub, release | {name: b"something else"}, listed=release)
    assert "SHA-256" in replay("fetch", "--unpinned").err


def test_a_cache_that_version_0_1_filled_is_used_as_it_is(replay, hub, release, cache):
    fetch_set("ami160")
    (cache / "hub").rename(cache / "elsewhere")
    for name, data in release.items():
        path = cache / "hub/models" / REPO / "main" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.with_name(f".{path.name}.sha256").write_text(sha256(data))
    (cache / "defaults").mkdir()
    for name in ("ami160", "published"):
        (cache / "defaults" / name).touch()
    hub.requests.clear()
    assert (find_set(None).name, find_model(DataOptions()).paths[1].read_bytes()) == (
        "ami160",
        release[HEADS],
    )
    assert (replay("fetch").code, hub.requests) == (0, [])
