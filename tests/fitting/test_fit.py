import json
import math
import shlex
from dataclasses import replace

import numpy as np
import pytest

from analyzers import StreamingEOTParams
from analyzers.models import load_model
from analyzers.rules import NEVER, Rule
from analyzers.scorer import Scorer, WordWeights, word_features
from harness.errors import BadInput
from harness.evaluating.cache import Workers
from harness.fitting.fit import save_rule
from harness.fitting.folds import deal_folds
from harness.fitting.hearing import hear_set
from harness.options import AnalyzerOptions, parse_share
from harness.plan.grid import on_set
from harness.reports.fitting import _choice
from harness.running.prepare import prepare_configurations
from scenarios.sets import load_bundled_set, load_manifest_set
from tests.commands import run_command, silence_rows
from tests.offline.conftest import threads_for_workers
from tests.offline.sets import write_manifest
from tests.standins import model_folder


def manifest_of(path, silences):
    fields = ("audio", "t", "label", "gap_s", "group", "text")
    return write_manifest(path, [{name: getattr(silence, name) for name in fields} for silence in silences])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ten spoken silences, and a model whose score changes with every window."""
    folder = tmp_path_factory.mktemp("fit")
    model_folder(folder / "model")
    manifest_of(folder / "set.csv", load_bundled_set("bundled").limited(10).silences)
    return folder


@pytest.fixture(autouse=True)
def quick_workers(monkeypatch):
    threads_for_workers(monkeypatch)


@pytest.fixture
def fit(capsys, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, scenarios=folder / "set.csv"):
        common = "--model", folder / "model", "--baseline", "timer:1"
        return run_command(capsys, "fit", "--scenarios", scenarios, *common, *flags)

    return run


@pytest.mark.parametrize(
    "settings",
    [{}, {"condition": "phone", "vad_stop_secs": 0.3}, {"stt_latency": 0.45, "voice_latency": 0.2}],
    ids=["default", "phone", "agent"],
)
def test_the_predicted_replay_is_the_replay(capsys, folder, tmp_path, settings):
    model, found = load_model(folder / "model"), load_manifest_set(folder / "set.csv")
    grid = prepare_configurations(AnalyzerOptions(analyzer="timer:1", baseline="none", **settings), "fast", 0)
    heard = hear_set(model, found, on_set(grid, found, ()), workers=Workers(1))
    points = (grid[0].vad.stop_secs, 0.5, 0.7, 1.0)
    hashed = dict.fromkeys(word_features(found.silences[0].text), 0.2)
    scorer = Scorer(words=WordWeights(slope=0, bias=0, hashed=hashed)) if grid[0].agent else None
    rule = Rule(points=points, commit=(NEVER,) * 4, backstop_s=1.3, ask_once=True, hold_s=0.8, scorer=scorer)
    # Thresholds just above the scores, so that a window a little out of place changes a decision.
    levels = np.quantile(heard.scores(rule)[:, -1], [0.8, 0.6, 0.4, 0.2, 0.1], method="lower") + 1e-6
    rule = rule.model_copy(update={"commit": tuple(levels[:-1]), "eager": tuple(levels[1:])})
    save_rule(tmp_path / "rule.json", rule, model, {})
    flags = [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]
    flags += "--baseline", "none", "--paced", 0, "--cpu-scale", 0, "--jobs", 1, "--out", tmp_path, "--json"
    (run,) = run_command(
        capsys, "--scenarios", folder / "set.csv", "--analyzer", tmp_path / "rule.json", *flags
    ).runs

    predicted = heard.outcomes(rule, heard.scores(rule))
    unheld = heard.outcomes(rule.model_copy(update={"hold_s": 0}), heard.scores(rule))
    assert sum(bool(each.split) for each in predicted) < sum(bool(each.split) for each in unheld)
    for name in ("split", "talk_over", "generation"):
        assert sum(bool(getattr(each, name)) for each in predicted) == run["counts"][f"{name}_rate"][0]
    for outcome, row in zip(predicted, silence_rows(run["dir"]), strict=True):
        for name in ("commit_s", "response_s") if outcome.is_turn_end or outcome.split else ():
            if outcome.is_turn_end or name == "commit_s":
                assert getattr(outcome, name) == pytest.approx(float(row[name] or math.inf), abs=0.021)


def test_fit_reports_held_out_figures_beside_its_rivals_and_saves_a_rule_that_loads(fit):
    found = json.loads(fit("--max-split", "20%", "--max-generations", "0.6", "--json").out)
    assert list(found["held_out"]) == ["timer:1", "timer", "fitted"]
    assert {(each["n_complete"], each["n_incomplete"]) for each in found["held_out"].values()} == {(5, 5)}
    assert found["in_sample"]["split_rate"] <= 0.2
    assert found["in_sample"]["generation_rate"] <= 0.6
    assert StreamingEOTParams.from_rule("rule.json").rule == Rule(**found["rules"]["fitted"])


def test_a_pause_that_is_held_out_cannot_shape_the_rule_that_it_is_judged_by(fit):
    found = json.loads(fit("--max-split", "0%", "--json").out)
    assert found["in_sample"]["split_rate"] == 0
    # The best timer just outlasts the longest pause that it has seen.
    assert found["held_out"]["timer"]["counts"]["split_rate"] == [1, 5]


def test_a_set_too_small_for_the_budget_is_told_how_much_it_lacks_and_how_to_pack_the_rule(fit):
    printed = " ".join(fit("--out", "my rule's [bold].json").out.split())
    assert "5 pauses can't support a budget of 10% of pauses. It takes at least 4 more" in printed
    assert "Learned nothing" in printed
    assert shlex.split(printed[printed.index("replay pack") :])[2] == "my rule's [bold].json"


def test_of_several_vad_settings_the_quickest_is_kept_in_the_rule(fit):
    flags = "--vad-stop-secs", 2, "--vad-stop-secs", 0.2, "--max-split", "60%", "--json"
    assert json.loads(fit(*flags).out)["vads_tried"] == 2
    assert StreamingEOTParams.from_rule("rule.json").rule.vad.stop_secs == 0.2


def test_a_budget_holds_in_each_of_several_conditions(fit):
    found = json.loads(fit("--condition", "as-recorded", "--condition", "noise:30", "--json").out)
    assert [(each["pauses"], "noise" in each["of"]) for each in found["budgets"]] == [(5, False), (5, True)]


def test_the_published_method_keeps_the_published_points_and_backstop_and_format(fit, tmp_path):
    fit("--method", "published")
    saved = json.loads((tmp_path / "rule.json").read_text())
    assert (saved["format"], list(saved["rule"])) == (1, ["points", "commit", "eager", "backstop_s"])
    assert (saved["rule"]["points"], saved["rule"]["backstop_s"]) == ([0.2, 0.5, 1.2], 3.0)


def test_a_second_set_is_reported_on_whole_instead_of_folds(fit, folder, tmp_path):
    silences = load_manifest_set(folder / "set.csv").silences
    first = {silence.group for silence in silences[:6]}
    parts = [[each for each in silences if (each.group in first) == wanted] for wanted in (True, False)]
    second = manifest_of(tmp_path / "second.csv", parts[1])
    flags = "--held-out", second, "--limit", 3, "--json"
    found = json.loads(fit(*flags, scenarios=manifest_of(tmp_path / "first.csv", parts[0])).out)
    judged = found["held_out"]["fitted"]
    assert (judged["n_complete"] + judged["n_incomplete"], found["held_out_on"]["folds"]) == (
        len(parts[1]),
        None,
    )


def test_a_different_rule_is_kept_and_the_same_one_is_not(fit, tmp_path):
    fit()
    earlier = (tmp_path / "rule.json").read_bytes()
    assert "rule.1.json" not in fit().err
    assert "rule.1.json" in fit("--max-split", "40%").err
    assert (tmp_path / "rule.1.json").read_bytes() == earlier != (tmp_path / "rule.json").read_bytes()


def test_a_rule_file_finds_its_model_folder_even_if_that_is_called_frozen(tmp_path):
    model = load_model(model_folder(tmp_path / "frozen"))
    save_rule(tmp_path / "rule.json", Rule(commit=(0.5, NEVER, NEVER)), model, {})
    assert StreamingEOTParams.from_rule(tmp_path / "rule.json").model == str(model.folder)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--max-split", "10"), "write 10% or 0.1"),
        (("--max-split", "120%"), "out of range"),
        (("--max-split", "nan"), "out of range"),
        (("--max-split", "30%", "--max-generations", "10%"), "at least --max-split"),
        (("--max-split", "5%", "--max-split", "6%"), "given twice"),
        (("--max-split", "nonesuch=5%"), "has the tag 'nonesuch'"),
        (("--vad-min-volume", 1), "hears too few"),
        (("--out", "rule.txt"), ".json file"),
        (("--out", "notes.json"), "not a rule file"),
        (("--out", "notes.json/rule.json"), "not a writable folder"),
        (("--limit", 1), "both turn ends and pauses"),
        (("--limit", 2), "too few conversations"),
        (("--held-out", "bundled"), "shares conversation"),
        (("--max-backstop", 0.2), "raise --max-split or --max-backstop"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(fit, tmp_path, flags, said):
    (tmp_path / "notes.json").write_text("{}")
    refused = fit(*flags)
    assert (refused.code, refused.out, refused.err.count("replay: ")) == (2, "", 1)
    assert said in refused.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.json", "{}")]


@pytest.mark.parametrize("written", ["7%", " 7 % ", "0.07", 0.07])
def test_a_budget_is_a_percentage_or_a_fraction(written):
    assert parse_share("--max-split", written) == 0.07


def test_folds_are_even_and_never_part_a_conversation():
    found = load_bundled_set("bundled")
    folds = deal_folds(found)
    assert np.ptp(np.bincount(folds)) <= 4
    groups = [silence.group for silence in found.silences]
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


def test_one_conversation_cannot_be_cross_validated():
    found = load_bundled_set("bundled")
    with pytest.raises(BadInput, match="too few conversations"):
        deal_folds(replace(found, silences=tuple(replace(each, group="one") for each in found.silences)))


def test_words_that_only_the_stt_hears_count_against_the_rule_as_in_its_replay(fit, capsys, folder):
    flags = "--stt-latency", 0.3, "--vad-start-secs", 0.9, "--json"
    predicted = json.loads(fit("--max-split", "100%", *flags).out)["in_sample"]["counts"]["split_rate"]
    flags += "--baseline", "none", "--paced", 0, "--cpu-scale", 0, "--jobs", 1
    (run,) = run_command(capsys, "--scenarios", folder / "set.csv", "--analyzer", "rule.json", *flags).runs
    assert predicted == run["counts"]["split_rate"]


@pytest.mark.parametrize(
    ("stock", "timer", "wait_s", "opening"),
    [
        ("better", "better", 1.0, "Choose the fitted rule over stock: it"),
        ("better", "better", 2.5, "Choose the fitted rule over stock if being cut off is worse"),
        ("as_good", "better", 2.5, "Keep stock"),
        # It ends the turn later, but its early replies are heard sooner.
        ("trade_off", "better", 1.5, "Choose the fitted rule over stock: it"),
        ("worse", "better", 1.5, "Choose the fitted rule over stock: it"),
        ("trade_off", "as_good", 3.0, "Choose timer:2.2"),
        ("unclear", "better", 2.0, "This set is too small to tell the fitted rule from stock"),
    ],
)
def test_the_choice_never_passes_a_slower_rule_off_as_simply_better(stock, timer, wait_s, opening):
    runs = {"stock": (0.5, 2.0), "timer": (0.1, 3.0), "fitted": (0.1, wait_s)}
    found = {
        "held_out": {name: {"split_rate": cut, "response_s": {"mean": s}} for name, (cut, s) in runs.items()},
        "against": {"stock": {"verdict": stock}, "timer": {"verdict": timer}},
        "rules": {"timer": {"backstop_s": 2.2}},
    }
    assert _choice(found).startswith(opening)
