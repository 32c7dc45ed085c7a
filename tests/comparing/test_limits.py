import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.comparing.limits import figures_of, on_trial, parse_limits, profile_paths, replay_paths
from tests.comparing.saved import save_run, silences


@pytest.fixture
def pair(replay):
    return save_run("results", "stock", 0.2), save_run("results", "quick", 0.5)


@pytest.mark.parametrize(
    ("limit", "miss"),
    [
        ("split_rate<=0.5", None),
        (" split_rate <= 50 % ", None),
        ("split_rate<0.5", "split_rate is 0.5"),
        ("response_s.p90>=1.4", "response_s.p90 is 1.3"),
        ("ended_by.complete.never_ended==0", None),
        ("counts.split_rate.0<=20", None),
        ("intervals.split_rate.1<=55%", "intervals.split_rate.1 is 0.6"),
        ("differences.response_s.p50.high<=0.2", "differences.response_s.p50.high is 0.3"),
        ("core_share<=100%", "core_share was not measured"),
        ("core_share>=0", "core_share was not measured"),
    ],
)
def test_a_miss_exits_1_and_names_the_metric(replay, pair, limit, miss):
    finished = replay("compare", *pair, "--require", "n_complete>0", "--require", limit, "--json")
    line = finished.err.splitlines()[0]
    assert finished.code == (1 if miss else 0)
    assert (miss or "Limits met by quick") in line
    assert len(json.loads(finished.out)["runs"]) == 2


def test_the_baseline_is_checked_only_when_it_is_alone_or_there_is_none(replay, pair):
    requests = (pair, pair[:1], (*pair, "--baseline", "none"))
    assert [replay("compare", *each, "--require", "split_rate<=0.5").code for each in requests] == [0, 1, 1]


def test_in_a_grid_no_run_of_the_baseline_is_checked_unless_there_is_no_other():
    def run(name, condition):
        settings = {"analyzer": {"name": name}, "condition": condition, "vad": {}, "frame_ms": 20}
        return {"settings": settings | {"llm_latency": 0.8}}

    grid = [run(name, condition) for condition in ("clean", "phone") for name in ("stock", "far15")]
    assert on_trial(grid, has_baseline=True) == grid[1::2]
    assert on_trial(grid[::2], has_baseline=True) == grid[::2]
    assert on_trial(grid, has_baseline=False) == grid


def test_a_run_that_is_exempt_as_the_baseline_is_named(replay, pair):
    assert "as the baseline: stock" in replay("compare", *pair, "--require", "split_rate<=0.5").err


@pytest.mark.parametrize("command", [(), ("profile",)])
@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ("splt_rate<=0.1", "did you mean split_rate"),
        ("response_s<=2", "response_s.p50"),
        ("split_rate", "in quotes"),
        ("split_rate<=nan", "not a limit"),
        ("split_rate<=10", "0.10 or 10%"),
        ("core_share<=5", "write 5%"),
        ("rss_mb<=10%", "leave out the %"),
    ],
)
def test_a_mistyped_limit_is_refused_before_any_work(replay, command, limit, said):
    finished = replay(*command, "--require", limit)
    [line] = finished.err.splitlines()
    assert (finished.code, said in line, Path("results").exists()) == (2, True, False)


@given(st.integers(0, 1000))
def test_a_rate_exactly_at_its_limit_meets_it(count):
    texts = [f"split_rate{test}{count / 10}%" for test in ("<=", ">=")]
    run = {"name": "far15", "split_rate": count / 1000}
    assert [limit.miss(run) for limit in parse_limits(texts, ["split_rate"])] == [None, None]


def test_only_a_change_beyond_noise_is_a_regression(replay, pair):
    def checked(*runs):
        return replay("compare", *runs, "--fail-on-regression")

    assert checked(pair[0], save_run("busy", "stock", 0.23)).code == 0
    slower, splitting = checked(*pair), checked(*reversed(pair))
    assert (slower.code, splitting.code) == (1, 1)
    assert ("response_s.p50" in slower.err, "split_rate" in slower.err) == (True, False)
    assert "stock is worse than quick: split_rate" in splitting.err


def test_too_few_silences_to_find_a_regression_is_no_pass(replay):
    runs = [save_run("results", f"timer:{at}", at, silences(2)) for at in (0.2, 0.5)]
    finished = replay("compare", *runs, "--fail-on-regression")
    assert (finished.code, "too few silences" in finished.err) == (1, True)


def test_a_replay_is_held_to_its_limits_and_any_of_its_figures_can_have_one(replay):
    arguments = ("--baseline", "timer:2", "--analyzer", "timer:1", "--limit", 2, "--paced", 0, "--jobs", 1)
    _, run = replay(*arguments, "--require", "commit_s.p50<=1.5", "--json").runs
    assert {path for path, value in figures_of(run).items() if value is not None} <= replay_paths()
    finished = replay(*arguments, "--require", "commit_s.p50<=0.5")
    assert (finished.code, "timer:1 misses commit_s.p50<=0.5" in finished.err) == (1, True)


def test_a_profile_is_held_to_its_limits_and_any_of_its_figures_can_have_one(replay):
    arguments = ("--baseline", "none", "--analyzer", "timer:1", "--seconds", 1, "--repeats", 1, "--json")
    finished = replay("profile", *arguments, "--require", "rss_mb<=1", "--require", "stage_share.vad<=100%")
    assert (finished.code, finished.err.count("misses"), "rss_mb is" in finished.err) == (1, 1, True)
    figures = figures_of(json.loads(finished.out)["runs"][0])
    assert {path for path, value in figures.items() if value is not None} <= profile_paths()
