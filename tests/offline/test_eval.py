import csv
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings

from analyzers.models import load_model
from analyzers.rules import NEVER, Rule
from analyzers.scorer import Scorer, WordWeights, word_features
from harness.evaluating.cache import conversation_marks
from harness.evaluating.evaluate import operating_points, rule_figures
from harness.evaluating.scores import LIVE_POINTS, timer
from harness.fitting.fit import save_rule
from scenarios.sets import load_manifest_set
from tests.commands import run_command
from tests.fitting.samples import score_sets, scores_of
from tests.offline.sets import tone_set, write_manifest
from tests.standins import model_folder

POINTS = (0.2, 0.5, 1.2)
DRAWN = scores_of(
    POINTS,
    (None, [0.9, 0.9, 0.9]),  # commits at 0.2
    (None, [0.6, 0.1, 0.9]),  # eager at 0.2, commits at 1.2
    (None, [0.1, 0.1, 0.1]),  # waits for the backstop
    (0.2, [0.9, 0.9, 0.9]),  # over before it is asked
    (0.4, [0.6, 0.9, 0.9]),  # a wasted LLM call
    (1.4, [0.1, 0.9, 0.9]),  # split at 0.5, talked over at 1.3
    (1.5, [0.1, 0.1, 0.1]),  # left alone
    (4.0, [0.1, 0.1, 0.1]),  # split by the backstop, talked over at 3.8
)


def test_a_rules_figures_match_a_case_worked_by_hand():
    figures = rule_figures(DRAWN, Rule(commit=(0.8, 0.8, 0.8), eager=(0.5, NEVER, NEVER)), 0.8)
    assert figures["counts"] == {
        "recall": [2, 3],
        "far": [1, 4],
        "split_rate": [2, 4],
        "generation_rate": [3, 4],
        "talk_over_rate": [2, 4],
        "<0.5": [0, 1],
        "0.5-1.5": [1, 1],
        ">=1.5": [0, 2],
    }
    assert figures["commit_s"]["mean"] == pytest.approx((0.2 + 1.2 + 3.0) / 3, abs=1e-4)
    assert figures["response_s"]["mean"] == pytest.approx((1.0 + 1.2 + 3.8) / 3)


def test_a_timer_recalls_every_turn_end_and_fires_in_every_longer_pause():
    figures = rule_figures(DRAWN, timer(1.2), 0.8)
    assert (figures["recall"], figures["far"], figures["commit_s"]["mean"]) == (1, 0.75, 1.2)


@settings(max_examples=8)
@given(score_sets(LIVE_POINTS, [0.105, 0.505, 0.905]))
def test_operating_points_match_a_loop_over_the_policies(scores):
    policies = []
    for threshold, delay, timeout in product([0, 0.2, 0.6, 1], range(2, 11), range(2, 8)):
        fired = [min(np.array(LIVE_POINTS)[row > threshold], default=np.inf) for row in scores.p_end]
        decided = np.array([min(max(delay / 10, at), timeout / 2) for at in fired])
        cut = (scores.lasts_s > decided)[~scores.is_end]
        policies.append((decided[scores.is_end].mean().round(9), cut.mean()))
    found = operating_points(scores)["model"]
    for budget, rate in found["cutoff_rate_at_latency"].items():
        assert rate == pytest.approx(min(cut for latency, cut in policies if latency <= float(budget)))
    for budget, seconds in found["latency_s_at_cutoff"].items():
        assert seconds == pytest.approx(min(latency for latency, cut in policies if cut <= float(budget)))


def test_operating_points_leave_out_pauses_over_five_seconds():
    flat = [0.5] * len(LIVE_POINTS)
    found = operating_points(scores_of(LIVE_POINTS, (None, flat), (0.45, flat), (1.55, flat), (6.0, flat)))
    assert found["n_incomplete"] == 2
    assert found["silence"] == {
        "cutoff_rate_at_latency": {"0.3": 1.0, "0.6": 0.5},
        "latency_s_at_cutoff": {"0.05": 1.6, "0.1": 1.6},
    }


@pytest.fixture
def flags(tmp_path):
    model = model_folder(tmp_path / "[red]mine", {0.2: 0.1, 0.5: 0.9})
    return "eval", "--scenarios", tone_set(tmp_path, [None, None, 0.4, 1.0]), "--model", model


def test_eval_prints_auc_and_each_tables_figures_as_json(capsys, flags):
    found = json.loads(run_command(capsys, *flags, "--json", "--jobs", 1).out)
    assert list(found["auc"]) == ["0", "0.2", "0.5", "0.8", "1.2", "1.8", "2.5"]
    assert (found["auc"]["0.5"]["model"], found["auc"]["0.5"]["n_incomplete"]) == (0.5, 1)
    assert found["auc"]["1.2"] == {"model": None, "frozen": None, "n_incomplete": 0}
    far15, far5 = found["rules"]["far15"], found["rules"]["far5"]
    assert (far15["recall"], far15["far"], far15["commit_s"]["p50"]) == (1, 0.5, 0.5)
    assert (far5["recall"], far5["far"], far5["commit_s"]["p50"]) == (0, 0, 3)
    assert {"far15+far15_gen30", "one_shot", "timer:1.2"} < set(found["rules"])


def test_the_table_fits_80_columns_and_states_denominators(capsys, flags, inline_workers, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = [" ".join(line.split()) for line in run_command(capsys, *flags).out.splitlines()]
    assert lines[1].startswith("Model: [red]mine.")
    assert "of 2 of 2 of 1 of 1 of 0 of 2 s s s" in lines
    assert "far15 100.0% 50.0% 0.0% 100.0% - 50.0% 0.50 0.50 0.50" in lines


def test_a_set_of_turn_ends_alone_has_no_rates_over_pauses(capsys, flags, inline_workers):
    assert run_command(capsys, *flags, "--limit", 1).code == 0
    found = json.loads(run_command(capsys, *flags, "--limit", 1, "--json").out)
    assert found["rules"]["far15"]["far"] is found["eot_bench"]["model"]["latency_s_at_cutoff"]["0.1"] is None


def test_another_precision_is_compared_with_the_models_own(capsys, inline_workers):
    flags = "--model", "frozen", "--scenarios", "bundled", "--precision", "int8", "--limit", 1, "--json"
    change = json.loads(run_command(capsys, "eval", *flags).out)["precision_change"]
    assert change["n_windows"] == 7
    assert 0 < change["mean_score_change"] <= change["max_score_change"]


@pytest.mark.parametrize(
    ("given", "said"),
    [(("--analyzer", "stock"), "one_shot"), (("--analyzer", "far16"), "far15"), (("--jobs", 0), "--jobs")],
)
def test_bad_input_is_refused_before_any_scoring(capsys, flags, empty_cache, given, said):
    refused = run_command(capsys, *flags, *given)
    assert (refused.code, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert said in refused.err
    assert not (empty_cache / "scores").exists()


def test_a_rule_with_a_scorer_gets_its_own_auc_and_is_asked_once(replay, tmp_path, inline_workers):
    model = load_model(model_folder(tmp_path / "model", 0.5))
    ending = Scorer(words=WordWeights(slope=0, bias=0, hashed=dict.fromkeys(word_features("done"), 4.0)))
    rule = Rule(points=(0.2, 0.3), commit=(NEVER, 0.9), ask_once=True, scorer=ending)
    rows = list(csv.DictReader(tone_set(tmp_path, [None, None, 0.6, 1.0]).open()))
    manifest = write_manifest(
        tmp_path / "set.csv", [row | {"text": "and" if row["gap_s"] else "done"} for row in rows]
    )
    save_rule(
        tmp_path / "mine.json", rule, model, {}, conversation_marks(load_manifest_set(manifest).silences[:1])
    )
    done = replay("eval", "--scenarios", manifest, "--analyzer", "mine.json", "--json")
    found = json.loads(done.out)
    assert (found["auc"]["0.2"]["model"], found["auc"]["0.2"]["mine"]) == (0.5, 1.0)
    assert (found["rules"]["mine"]["commit_s"]["mean"], found["rules"]["mine"]["split_rate"]) == (0.3, 0)
    assert "1 of these silences were trained or fitted on" in done.err
