import json
import math
from dataclasses import replace

import numpy as np
import pytest

from analyzers import StreamingEOTParams
from analyzers.models import load_model
from analyzers.rules import NEVER, Rule
from harness.errors import BadInput
from harness.evaluating.cache import Workers
from harness.evaluating.scores import LIVE_POINTS, timer
from harness.fitting.fit import compare, save_rule
from harness.fitting.folds import folds_by_group
from harness.fitting.predict import hear_set, vad_silence
from harness.options import parse_share
from scenarios.sets import load_bundled_set, load_manifest_set
from scenarios.silence import Silence
from tests.commands import run_command, silence_rows
from tests.offline.sets import write_manifest
from tests.standins import model_folder


def manifest_of(path, silences):
    fields = ("audio", "t", "label", "gap_s", "group")
    return write_manifest(path, [{name: getattr(silence, name) for name in fields} for silence in silences])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ten spoken silences, and a model whose score changes with every window."""
    folder = tmp_path_factory.mktemp("fit")
    model_folder(folder / "model")
    manifest_of(folder / "set.csv", load_bundled_set("bundled").limited(10).silences)
    return folder


@pytest.fixture(scope="module")
def heard(folder):
    return hear_set(load_model(folder / "model"), load_manifest_set(folder / "set.csv"), 0.8, Workers(1))


@pytest.fixture
def fit(capsys, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, scenarios=folder / "set.csv"):
        return run_command(capsys, "fit", "--scenarios", scenarios, "--model", folder / "model", *flags)

    return run


def test_the_predicted_replay_is_the_replay(capsys, folder, heard, tmp_path):
    # Thresholds between the scores, so that a window a little out of place changes a decision.
    commit, eager = (tuple(np.nanquantile(heard.scores.p_end, share, axis=0) + 1e-5) for share in (0.7, 0.4))
    rule = Rule(points=LIVE_POINTS, commit=commit, eager=eager, backstop_s=1.0)
    save_rule(tmp_path / "rule.json", rule, load_model(folder / "model"), {})
    flags = "--baseline", "none", "--paced", 0, "--cpu-scale", 0, "--jobs", 1, "--out", tmp_path, "--json"
    (run,) = run_command(
        capsys, "--scenarios", folder / "set.csv", "--analyzer", tmp_path / "rule.json", *flags
    ).runs

    predicted = heard.predict(rule)
    assert len({outcome.ended_by for outcome in predicted}) > 1
    for outcome, row in zip(predicted, silence_rows(run["dir"]), strict=True):
        for name in ("commit_s", "eager_s"):
            live = float(row[name] or "inf")
            live = live if live < (outcome.gap_s or math.inf) else None
            # The live analyzer picks a score up at the next frame.
            assert getattr(outcome, name) == pytest.approx(live, abs=0.021)


def test_fit_reports_held_out_figures_beside_its_rivals_and_saves_a_rule_that_loads(fit, heard):
    found = json.loads(fit("--max-split", "20%", "--max-generations", "0.6", "--json").out)
    assert list(found["held_out"]) == ["stock", "timer", "single_query", "fitted"]
    assert {(each["n_complete"], each["n_incomplete"]) for each in found["held_out"].values()} == {(5, 5)}
    assert found["in_sample"]["split_rate"] <= 0.2
    assert found["in_sample"]["generation_rate"] <= 0.6
    assert StreamingEOTParams.from_rule("rule.json").rule == Rule(**found["rules"]["fitted"])


def test_a_pause_that_is_held_out_cannot_shape_the_rule_that_it_is_judged_by(fit, heard):
    found = json.loads(fit("--max-split", "0%", "--json").out)
    assert found["in_sample"]["split_rate"] == 0
    # The best timer just outlasts the longest pause that it has seen.
    assert found["held_out"]["timer"]["counts"]["split_rate"] == [1, 5]


@pytest.mark.parametrize("flags", [(), ("--max-generations", "100%")])
def test_the_printed_lines_build_a_bots_strategies(fit, heard, flags):
    printed = fit("--out", "my rule's [bold].json", *flags).out
    bot = {}
    exec(printed.partition("In a Pipecat bot:")[2], bot)
    (stop,) = bot["user_turn_strategies"].stop
    assert ("Eager" in type(stop).__name__) == bool(flags)


def test_the_published_method_keeps_the_published_points_and_backstop(fit, heard):
    rule = json.loads(fit("--method", "published", "--jobs", 1, "--json").out)["rules"]["fitted"]
    assert (rule["points"], rule["backstop_s"]) == ([0.2, 0.5, 1.2], 3.0)


def test_a_second_set_is_reported_on_instead_of_folds(fit, folder, heard, tmp_path):
    silences = load_manifest_set(folder / "set.csv").silences
    first = {silence.group for silence in silences[:6]}
    parts = [[each for each in silences if (each.group in first) == wanted] for wanted in (True, False)]
    second = manifest_of(tmp_path / "second.csv", parts[1])
    flags = "--held-out", second, "--jobs", 1, "--json"
    found = json.loads(fit(*flags, scenarios=manifest_of(tmp_path / "first.csv", parts[0])).out)
    judged = found["held_out"]["fitted"]
    assert (judged["n_complete"] + judged["n_incomplete"], found["held_out_on"]["folds"]) == (
        len(parts[1]),
        None,
    )


def test_a_different_rule_is_kept_and_the_same_one_is_not(fit, heard, tmp_path):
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
        (("--out", "rule.txt"), ".json file"),
        (("--out", "notes.json"), "not a rule file"),
        (("--out", "notes.json/rule.json"), "not a writable folder"),
        (("--limit", 1), "both turn ends and pauses"),
        (("--limit", 2), "too few conversations"),
        (("--held-out", "bundled"), "shares conversation"),
        (("--max-backstop", 0.2), "raise --max-split or --max-backstop"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(fit, heard, tmp_path, flags, said):
    (tmp_path / "notes.json").write_text("{}")
    refused = fit(*flags)
    assert (refused.code, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert said in refused.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.json", "{}")]


@pytest.mark.parametrize("written", ["7%", " 7 % ", "0.07", 0.07])
def test_a_budget_is_a_percentage_or_a_fraction(written):
    assert parse_share("--max-split", written) == 0.07


def test_folds_hold_out_every_silence_once_and_never_part_a_conversation():
    found = load_bundled_set("bundled")
    folds = folds_by_group(found)
    assert np.sum(folds, axis=0).tolist() == [1] * len(found.silences)
    groups = [{found.silences[index].group for index in np.flatnonzero(fold)} for fold in folds]
    assert sum(map(len, groups)) == len(set().union(*groups))


def test_one_conversation_cannot_be_cross_validated():
    found = load_bundled_set("bundled")
    with pytest.raises(BadInput, match="too few conversations"):
        folds_by_group(replace(found, silences=tuple(replace(each, group="one") for each in found.silences)))


@pytest.mark.parametrize(
    ("gap_s", "stops_and_starts", "expected"),
    [
        (None, [0.3], (0.1, math.inf)),
        (None, [-2.0, -1.0, 0.2, 0.5, 1.0], (0.8, math.inf)),
        (1.0, [0.3, 1.2, 3.0], (0.1, 0.9)),
        (1.0, [0.3, 0.8], (0.1, 0.7)),
        (0.25, [0.3, 0.5], (math.inf, 0)),
        (0.25, [], (math.inf, 0)),
    ],
)
def test_a_silence_is_timed_from_the_vads_stop_and_may_go_unheard(gap_s, stops_and_starts, expected):
    events = [
        {"event": "vad_start" if position % 2 else "vad_stop", "at": at, "stop_secs": 0.2}
        for position, at in enumerate(stops_and_starts)
    ]
    silence = Silence("a", "a.wav", 9.0, "incomplete" if gap_s else "complete", gap_s)
    assert vad_silence(events, silence) == expected


def test_verdicts_tell_a_clear_gain_from_noise_and_from_a_trade(heard):
    def many(outcomes):
        return [replace(each, group=f"{each.group}/{copy}") for copy in range(10) for each in outcomes]

    def verdict(ours, theirs, over_budget=False, rival_over_budget=False):
        return compare(ours, theirs, over_budget, rival_over_budget)["verdict"]

    quick, patient, slow = (heard.predict(timer(seconds)) for seconds in (0.2, 4.0, 5.0))
    assert verdict(many(patient), many(slow)) == "better"
    assert verdict(many(slow), many(patient)) == verdict(slow, slow) == "as_good"
    assert verdict(many(quick), many(slow)) == "trade_off"
    one_end = next(index for index, each in enumerate(quick) if each.is_turn_end)
    assert verdict([*slow[:one_end], quick[one_end], *slow[one_end + 1 :]], slow) == "unclear"
    one_split = next(index for index, each in enumerate(quick) if each.split)
    nearly_patient = many(patient)
    nearly_patient[one_split] = quick[one_split]
    assert verdict(nearly_patient, many(slow)) == "better"
    assert verdict(nearly_patient, many(slow), over_budget=True) == "trade_off"
    assert verdict(many(slow), nearly_patient) == "worse"
    assert verdict(many(slow), nearly_patient, rival_over_budget=True) == "trade_off"
