import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.scoring.intervals import Resamples
from tests.comparing.simulation import WORLDS, coverage, single_run_coverage


@pytest.mark.parametrize("name", [name for name in WORLDS if not name.startswith(("40", "16"))])
def test_intervals_hold_the_true_difference_about_95_times_in_100(name):
    held = coverage(WORLDS[name], trials=100)
    assert min(held.values()) >= 0.89, held
    assert "no events" in held or "rare" not in name


@pytest.mark.parametrize("name", ["5 conversations of 16", "3 conversations of 50"])
def test_one_runs_intervals_hold_the_truth_though_its_conversations_differ(name):
    held = single_run_coverage(WORLDS[name], trials=150)
    assert min(held.values()) >= 0.9, held


def test_the_conversations_said_to_be_needed_do_settle_a_difference():
    world, random = WORLDS["16 conversations of 5"], np.random.default_rng(0)

    def interval(conversations):
        groups, splits, _ = world.draw(random, (5,) * conversations)
        return Resamples(groups).mean_change(*splits, span=1)

    reach = np.median([np.ptp(interval(6)) / 2 for _ in range(50)])
    more = Resamples(np.repeat(range(6), 5)).more_needed(-0.15, (-0.15 - reach, -0.15 + reach))
    assert 0.7 <= np.mean([interval(6 + more)[1] < 0 for _ in range(100)]) <= 0.97


def test_an_interval_is_no_wider_than_theory_says_on_a_large_set():
    random = np.random.default_rng(0)
    before, after = random.normal(size=(2, 50_000))
    resamples = Resamples([str(n) for n in range(50_000)])
    reach = 1.96 * np.sqrt(2 / 50_000)
    low, high = resamples.mean_change(before, after, span=8)
    assert (high - low) / 2 == pytest.approx(reach, rel=0.2)
    low, high = resamples.percentile_change(before, after, 0.5)
    assert (high - low) / 2 == pytest.approx(1.253 * reach, rel=0.3)


def test_no_events_leave_room_for_about_three_unseen_ones():
    low, high = Resamples([str(n % 8) for n in range(100)]).mean_change(np.zeros(100), np.zeros(100), 1)
    assert -low == high == pytest.approx(0.03, abs=0.003)


def test_a_change_in_one_conversation_is_noise_and_the_same_spread_over_all_is_not():
    resamples, before = Resamples([str(n // 20) for n in range(200)]), np.zeros(200)
    in_one, in_all = (np.arange(200) < 20) * 1.0, (np.arange(200) % 10 == 0) * 1.0
    assert resamples.mean_change(before, in_one, 1)[0] < 0 < resamples.mean_change(before, in_all, 1)[0]


@pytest.mark.parametrize(("share", "least"), [(0.5, 5), (0.9, 29), (0.99, 299)])
def test_a_percentile_needs_enough_silences(share, least):
    for count in (least - 1, least):
        values = np.arange(count) * 1.0
        interval = Resamples(["one"] * count).percentile_change(values, values + 1, share)
        assert interval == (pytest.approx((1, 1)) if count == least else None)


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.floats(0, 4), st.floats(0, 4)), min_size=5))
def test_intervals_repeat_and_mirror_when_the_runs_swap(rows):
    groups, before, after = map(np.array, zip(*rows, strict=True))
    for interval in (
        lambda *runs: Resamples(groups).mean_change(*runs, 4),
        lambda *runs: Resamples(groups).percentile_change(*runs, 0.5),
    ):
        low, high = interval(before, after)
        assert low <= high
        assert interval(after, before) == pytest.approx((-high, -low), abs=1e-9)
