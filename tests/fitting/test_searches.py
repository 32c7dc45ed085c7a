import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzers.rules import NEVER, PUBLISHED_POINTS, Rule
from harness.evaluating.scores import LIVE_POINTS, timer
from harness.fitting import search as wide
from harness.fitting import search_published as published
from harness.fitting.search import allowance
from tests.fitting.samples import (
    LATENCY_S,
    budgets,
    first_firing,
    mean_of_ends,
    score_sets,
    scores_of,
    share_of_pauses,
)

GRID = [step / 50 for step in range(51)]
TRIPLES = np.array(list(product(GRID, repeat=3)))
# With scores of these three values, these thresholds do all that any on the grid can.
COARSE_VALUES, COARSE_GRID = [0.1, 0.5, 0.9], [0.1, 0.5, 0.9, NEVER]
COARSE_CHOICES = np.array(list(product(COARSE_GRID, repeat=len(LIVE_POINTS))))
few = settings(max_examples=15)


@few
@given(score_sets(PUBLISHED_POINTS), budgets)
def test_the_published_commit_search_picks_the_triple_that_trying_them_all_picks(scores, budget):
    queried = scores.rows(scores.lasts_s > 0.2)
    fired_s = first_firing(queried, TRIPLES)
    within = share_of_pauses(queried, fired_s) <= budget
    latency, recall = mean_of_ends(queried, np.minimum(fired_s, 3)), mean_of_ends(queried, fired_s < 3)
    best = np.lexsort((-recall, latency, ~within))[0]
    assert published.fit_commit(scores, budget).commit == (
        tuple(TRIPLES[best]) if within.any() else (NEVER,) * 3
    )


@few
@given(score_sets(PUBLISHED_POINTS), st.tuples(*[st.sampled_from([0.2, 0.52, 0.92])] * 3), budgets)
def test_the_published_eager_search_picks_the_triple_that_trying_them_all_picks(scores, commit, budget):
    queried = scores.rows(scores.lasts_s > 0.2)
    triples = list(product(*([step for step in GRID if step <= most] + [NEVER] for most in commit)))
    commit_s = np.minimum(first_firing(queried, [commit]), 3)
    called_s = np.minimum(first_firing(queried, triples), commit_s)
    calls = share_of_pauses(queried, called_s)
    response = mean_of_ends(queried, np.maximum(commit_s, called_s + LATENCY_S))
    best = np.lexsort((calls, response, calls > budget))[0]
    fitted = published.fit_eager(scores, Rule(commit=commit), budget)
    assert fitted.eager == (triples[best] if calls[best] <= budget else (NEVER,) * 3)


def least_latency(scores, choices, budget, longest_s):
    fired_s, least = first_firing(scores, choices), math.inf
    for tenths in range(2, round(longest_s * 10) + 1):
        commit_s = np.minimum(fired_s, tenths / 10)
        within = share_of_pauses(scores, commit_s) <= budget
        least = min(least, mean_of_ends(scores, commit_s)[within].min(initial=math.inf))
    return least


def assert_best(scores, rule, choices, budget, longest_s):
    commit_s = scores.decided_by(rule).commit_s
    if (least := least_latency(scores, choices, budget, longest_s)) == math.inf:
        assert rule == timer(longest_s)
    else:
        assert share_of_pauses(scores, commit_s) <= budget
        assert mean_of_ends(scores, commit_s) == pytest.approx(least)


@settings(max_examples=30)
@given(score_sets(LIVE_POINTS, COARSE_VALUES), budgets, st.sampled_from([1.0, 3.0, 4.0]))
def test_no_rule_within_the_budget_is_quicker_than_the_wide_searchs(scores, budget, longest_s):
    rule = wide.fit_commit(scores, budget, longest_s, LIVE_POINTS)
    assert_best(scores, rule, COARSE_CHOICES, budget, longest_s)


@pytest.mark.parametrize("seed", range(3))
def test_the_wide_search_is_exact_on_the_full_grid_with_many_silences(seed):
    random, points = np.random.default_rng(seed), (0.2, 0.8)
    ends = [(None, random.beta(3, 2, 2)) for _ in range(70)]
    pauses = [(random.uniform(0.1, 2.5), random.beta(2, 3, 2)) for _ in range(130)]
    scores = scores_of(points, *ends, *pauses)
    rule = wide.fit_commit(scores, 0.2, 3.0, points)
    assert_best(scores, rule, list(product([*GRID, NEVER], repeat=2)), 0.2, 3.0)


@given(score_sets(LIVE_POINTS, COARSE_VALUES), budgets)
def test_the_rivals_are_the_best_timer_and_the_best_single_query(scores, budget):
    asked = (COARSE_CHOICES < NEVER).sum(axis=1)
    assert_best(scores, wide.fit_commit(scores, budget, 4.0, ()), COARSE_CHOICES[asked == 0], budget, 4.0)
    assert_best(scores, wide.fit_single_query(scores, budget, 4.0), COARSE_CHOICES[asked <= 1], budget, 4.0)


@given(score_sets(LIVE_POINTS, COARSE_VALUES), st.sampled_from([0.0, 0.2]), st.sampled_from([0.2, 0.5, 0.8]))
def test_no_eager_thresholds_within_the_budget_answer_sooner_than_the_wide_searchs(scores, splits, budget):
    rule = wide.fit_commit(scores, splits, 4.0, LIVE_POINTS)
    commit_s = scores.decided_by(rule).commit_s
    called_s = np.minimum(first_firing(scores, COARSE_CHOICES), commit_s)
    responses = mean_of_ends(scores, np.maximum(commit_s, called_s + LATENCY_S))
    least = responses[share_of_pauses(scores, called_s) <= budget].min()

    decided = scores.decided_by(wide.fit_eager(scores, rule, budget, LATENCY_S))
    assert decided.commit_s.tolist() == commit_s.tolist()
    assert share_of_pauses(scores, decided.generation_s) <= budget
    assert mean_of_ends(scores, decided.response_s(LATENCY_S)) == pytest.approx(least)


def test_a_backstop_hit_on_a_long_pause_is_a_split_only_for_the_wide_search():
    scores = scores_of(PUBLISHED_POINTS, (None, [0.1] * 3), (3.45, [0.5] * 3))
    assert wide.fit_commit(scores, 0.0, 5.0, PUBLISHED_POINTS) == timer(3.5)
    assert published.fit_commit(scores, 0.0).backstop_s == 3.0


def test_thresholds_are_no_lower_than_they_need_to_be_and_useless_points_are_not_asked():
    scores = scores_of(PUBLISHED_POINTS, (None, [0.1, 0.9, 0.9]), (2.0, [0.3, 0.3, 0.3]))
    assert wide.fit_commit(scores, 0.0, 3.0, PUBLISHED_POINTS).thresholds == {0.5: (0.9, NEVER)}


def test_a_budget_that_is_a_whole_number_of_pauses_allows_them_all():
    assert [allowance(percent / 100, 100) for percent in range(101)] == list(range(101))
