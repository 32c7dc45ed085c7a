from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzers.rules import NEVER, PUBLISHED_POINTS, Rule
from harness.fitting import search_published as published
from harness.fitting.search_published import allowance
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


def test_a_backstop_hit_on_a_long_pause_is_no_split_for_the_published_search():
    scores = scores_of(PUBLISHED_POINTS, (None, [0.1] * 3), (3.45, [0.5] * 3))
    assert published.fit_commit(scores, 0.0).backstop_s == 3.0


def test_a_budget_that_is_a_whole_number_of_pauses_allows_them_all():
    assert [allowance(percent / 100, 100) for percent in range(101)] == list(range(101))
