from pathlib import Path

import pytest

from analyzers import published
from analyzers.published import HEADS
from harness.reports.published import authors_figures
from harness.sources.lookup import find_set
from scenarios.window import read_window
from tests.fetching.release import HEADER, headset_path, publish, sha256, wav
from tests.standins import write_heads


def test_the_authors_four_rows_are_replayed_with_their_rules_and_their_figures_marked_as_theirs(
    replay, hub, mirror, release
):
    window = read_window(next(each for each in find_set("bundled").silences if each.is_turn_end))
    mirror.files[headset_path("EN2002a", 2)] = wav(window.samples)
    t = window.offset / 16000
    rows = f"EN2002a,C,2,{t},complete,,,\nEN2002a,C,2,{t + 0.01},incomplete,0.9,,\n"
    heads = {0.2: 0.1, 0.5: 0.9, 1.2: 0.9}
    release = release | {HEADS: write_heads(Path("heads.onnx"), heads).read_bytes()}
    published.PINS[HEADS] = sha256(release[HEADS])
    publish(hub, release | {"eval/ami_test.csv": (HEADER + rows).encode()})

    command = ("--published", "--paced", 0, "--jobs", 1)
    runs = replay(*command, "--json").runs
    stock, far10, far15, eager = runs
    assert [run["name"] for run in runs] == ["stock-fp32", "far10", "far15", "far15+far15_gen30"]
    assert [path for _, path, _ in hub.requests if path.endswith("gpu.onnx")]
    # A score of 0.9 passes far15's threshold at 0.5 s, and far10's only at 1.2 s.
    assert far10["commit_s"]["p50"] - far15["commit_s"]["p50"] == pytest.approx(0.7, abs=0.15)
    assert [run["published"]["split_rate"] for run in (far10, far15, eager)] == [0, 1, 1]
    assert "not the published sample" in far10["authors"]["not_like_for_like"][0]
    assert set(far10["authors"]["inside_our_interval"].values()) == {None}
    assert stock["authors"]["figures"] != far10["authors"]["figures"]
    assert {(run["scenarios"], run["model"]) for run in runs[1:]} == {("ami160", "published")}
    table = replay(*command).out
    assert all(part in table for part in ("Authors'", "42.5%", "not measured here"))
    assert "Not like for like: this ami160 is not the published sample" in table
    assert max(map(len, table.splitlines())) <= 80


def far15_run(**changes):
    intervals = {"split_rate": (0.06, 0.2), "commit_s": {"p50": (1.194, 1.2), "p90": (1.2, 1.26)}}
    run = {"name": "far15", "model": "published", "n_complete": 80, "n_incomplete": 80}
    return run | {"intervals": {"published": intervals}} | changes


def test_a_figure_is_inside_if_it_could_have_been_rounded_from_inside():
    inside = authors_figures(far15_run(), None)["inside_our_interval"]
    paths = ("split_rate", "commit_s.p50", "commit_s.p90", "response_s.mean")
    assert [inside[path] for path in paths] == [False, True, False, None]
    assert authors_figures({"name": "timer:1"}, None) is None


@pytest.mark.parametrize(
    ("changes", "doubt"),
    [({}, "other times"), ({"n_complete": 10}, None), ({"model": "published (unpinned)"}, None)],
)
def test_no_figure_is_judged_on_another_sample_or_model(changes, doubt):
    authors = authors_figures(far15_run(**changes), doubt)
    assert len(authors["not_like_for_like"]) == 1
    assert set(authors["inside_our_interval"].values()) == {None}


@pytest.mark.parametrize(
    "flag",
    ["--analyzer=far5", "--scenarios=bundled", "--model=frozen", "--llm-latency=1", "--condition=phone"],
)
def test_a_flag_that_would_change_the_rows_is_refused(replay, hub, flag):
    finished = replay("--published", flag)
    assert (finished.code, finished.err.count("\n")) == (2, 1)
    assert flag.partition("=")[0] in finished.err
    assert not hub.requests
