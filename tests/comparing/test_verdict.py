import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from harness.base.cache import recording_hash
from harness.base.settings import FittedOn
from harness.comparing.comparison import compare_runs
from harness.comparing.load import load_runs
from harness.comparing.verdict import verdicts
from harness.store.record import SetRecord
from harness.store.write import find_fitted_here
from scenarios.sets import ScenarioSet
from tests.comparing.saved import save_run, silences

pytestmark = pytest.mark.usefixtures("replay")


def judged(*folders):
    compared = compare_runs(load_runs(folders))
    return {run["name"]: run for run in compared}, verdicts(compared)


def knowing(end_s):
    """Holds every pause, and ends a finished turn at `end_s`."""
    return lambda silence: end_s if silence.is_turn_end else None


@pytest.mark.parametrize(
    ("commit_s", "outcome", "choice"),
    [
        (knowing(0.5), "better", "other"),
        (1.2, "trade", "other"),
        (0.2, "trade", "other"),
        (0.9, "keep", None),
        (0.5, "same", None),
        # Clearly slower at the median, but it may well be the better one.
        (lambda each: None if each.id == "s3" else 0.25 if each.id[-1] == "0" else 0.57, "unclear", None),
        (lambda silence: None if silence.id in ("s3", "s7") else 0.5, "unclear", None),
    ],
)
def test_what_to_choose(commit_s, outcome, choice):
    _, [verdict] = judged(save_run("r", "stock", 0.5), save_run("r", "other", commit_s))
    assert (verdict["outcome"], verdict["choice"]) == (outcome, choice)
    assert bool(verdict["costs"]) == (outcome == "trade")
    assert bool(verdict["conversations_needed"]) == (outcome == "unclear")


def test_a_run_that_does_nothing_wins_nothing_and_fails_every_gate(replay):
    save_run("r", "stock", 0.5), save_run("r", "idle", None)
    runs, [verdict] = judged("r")
    idle = runs["idle"]
    assert (idle["split_rate"], idle["unanswered_rate"], idle["response_s"]["mean"]) == (0, 1, None)
    assert (idle["best_trade_off"], idle["differences"]) == (None, {})
    assert (verdict["choice"], verdict["barred"]) == (None, ["idle"])
    for gate in (["--require", "split_rate<=10%"], ["--fail-on-regression"]):
        for baseline in ("stock", "idle"):
            finished = replay("compare", "r", "--baseline", baseline, *gate)
            assert (finished.code, "40 of 40 turn ends got no reply" in finished.err) == (1, True)


def test_nothing_is_chosen_over_a_broken_baseline():
    _, [verdict] = judged(save_run("r", "stock", None), save_run("r", "other", 0.5))
    assert (verdict["outcome"], verdict["choice"]) == ("baseline_broken", None)


def test_clearly_more_unanswered_turn_ends_are_a_regression_that_no_gain_outweighs(replay):
    def careless(silence):
        return 0.3 if silence.is_turn_end and int(silence.id[1:]) % 22 > 2 else None

    heard = silences(200)
    runs, [verdict] = judged(save_run("r", "stock", 0.5, heard), save_run("r", "careless", careless, heard))
    assert (runs["careless"]["broken"], verdict["choice"], runs["stock"]["best_trade_off"]) == (
        None,
        None,
        True,
    )
    assert "unanswered_rate" in replay("compare", "r", "--fail-on-regression").err


def test_each_condition_has_its_own_verdict_and_says_what_it_does_to_each_analyzer():
    """On the phone `other` is slower than stock is on clean audio, but quicker than stock is there."""
    for condition, waits in {"clean": (0.5, 0.8), "phone": (1.5, 1.0)}.items():
        for name, wait in zip(("stock", "other"), waits, strict=True):
            save_run("r", name, knowing(wait), condition=condition)
    runs, found = judged("r")
    assert [(each["condition"], each["choice"]) for each in found] == [
        ("clean", None),
        ("phone", "other phone"),
    ]
    effects = {name: effect for name, run in runs.items() if (effect := run["condition_effect"])}
    assert {
        name: (its["against"], its["differences"]["response_s.mean"]["value"])
        for name, its in effects.items()
    } == {
        "stock phone": ("stock clean", 1.0),
        "other phone": ("other clean", 0.2),
    }


def test_a_rule_is_judged_by_its_held_out_figure_on_calls_that_it_was_fitted_on(replay):
    seen = {"what": "rule", "silences": 80, "held_out": {"split_rate": 0.5}}
    save_run("r", "stock", 0.5), save_run("r", "rule", knowing(0.5), record={"fitted_here": seen})
    runs, [verdict] = judged("r")
    assert (runs["rule"]["split_rate"], runs["rule"]["differences"]["split_rate"]["value"]) == (0, 0)
    assert verdict["choice"] is None
    finished = replay("compare", "r", "--require", "split_rate<=10%")
    assert (finished.code, "0.5 on held-out calls" in finished.err) == (1, True)
    assert replay("compare", "r", "--require", "intervals.split_rate.1<=30%").code == 1


def test_fitted_calls_are_known_by_their_audio_and_in_old_files_by_the_sets_name():
    for name in ("fitted", "copy", "other"):
        Path(name).write_text(str(name == "other"))
    heard = [
        replace(each, audio=Path(name))
        for each, name in zip(silences(3), ["copy", "copy", "other"], strict=True)
    ]
    found, held_out = ScenarioSet("calls.csv", tuple(heard)), {"split_rate": 0.2, "response_s": {"mean": 1}}
    rule = FittedOn("rule", (recording_hash(Path("fitted"))[:16],), "old.csv", held_out, 0.8)
    assert find_fitted_here([rule], found, 0.8) == {"what": "rule", "silences": 2, "held_out": held_out}
    assert find_fitted_here([rule], found, 0.3)["held_out"] == {"split_rate": 0.2}
    behind_stt = rule._replace(stt_latency=0.3)
    assert find_fitted_here([behind_stt], found, 0.8, 0.3)["held_out"] == held_out
    assert find_fitted_here([behind_stt], found, 0.8, 0)["held_out"] == {"split_rate": 0.2}
    assert find_fitted_here([rule], ScenarioSet("old.csv", tuple(heard[2:])), 0.8) is None
    assert find_fitted_here([FittedOn("model", (), "calls.csv")], found, 0.8)["silences"] == 3


def test_two_folders_are_paired_by_name(replay):
    for name, commit_s in {"stock": 0.2, "far15": 1.2, "timer": 0.5}.items():
        save_run("main", name, commit_s)
    shutil.copytree("main", "pr")
    for other in ("pr", "main"):
        assert (
            replay("compare", "main", other, "--fail-on-regression", "--require", "split_rate<=50%").code == 0
        )
    assert {verdict["outcome"] for verdict in judged("main", "pr")[1]} == {"same"}

    stale = next(Path("pr").glob("far15*"))
    changed = save_run("pr", "far15", 0.9, record={"software": {"pipecat-ai": "9.9"}})
    runs, _ = judged("main", "pr")
    assert {
        name: (run["baseline"], run["changed_silences"]) for name, run in runs.items() if run["baseline"]
    } == {
        "stock pr": ("stock main", 0),
        "timer pr": ("timer main", 0),
        "far15 pr": ("far15 main", 60),
    }
    assert (runs["far15 pr"]["software_changes"]["pipecat-ai"][1], runs["stock pr"]["software_changes"]) == (
        "9.9",
        {},
    )
    finished = replay("compare", "main", "pr", "--fail-on-regression")
    assert (finished.code, "far15 pr is worse than far15 main: split_rate" in finished.err) == (1, True)

    shutil.rmtree(stale)
    record = json.loads((changed / "run.json").read_text())
    (changed / "run.json").write_text(json.dumps(record | {"status": "failed"}))
    skipped = replay("compare", "main", "pr")
    assert (skipped.code, "did not finish" in skipped.err, "far15 is only in main" in skipped.err) == (
        0,
        True,
        True,
    )
    assert replay("compare", "main", "pr", "--fail-on-regression").code == 2


def test_a_folders_baseline_is_that_of_its_latest_replay():
    for baseline in ("timer", "far15"):
        for name in ("stock", "timer", "far15"):
            save_run("r", name, 0.5, record={"baseline": baseline})
        assert load_runs(["r"])[0].name == baseline


def test_a_folder_replayed_with_no_baseline_is_compared_with_none(replay):
    for name in ("timer", "stock"):
        save_run("r", name, 0.5, record={"baseline": None})
    runs = replay("compare", "r", "--json").runs
    assert [(run["name"], run["baseline"]) for run in runs] == [("timer", None), ("stock", None)]
    assert replay("compare", "r", "--require", "split_rate<=0").err.count("misses") == 2
    assert "name one with --baseline" in replay("compare", "r", "--fail-on-regression").err
    assert replay("report", "r").code == 0
    assert "With no baseline here" in Path("report.html").read_text("utf-8")
    for named in (("r", "--baseline", "stock"), sorted(Path("r").iterdir())):
        assert [run["baseline"] for run in replay("compare", *named, "--json").runs] == [None, "stock"]


def test_folders_replayed_with_no_baseline_are_still_paired_and_exempt_nothing(replay):
    for folder, commit_s in (("main", 1.2), ("pr", 0.2)):
        for name in ("stock", "timer"):
            save_run(folder, name, commit_s, record={"baseline": None})
    said = replay("compare", "main", "pr", "--fail-on-regression", "--require", "split_rate<=0").err
    assert "stock pr misses" in said
    assert "timer pr is worse than timer main" in said


def test_runs_too_old_to_name_their_baseline_have_stock(replay):
    for name in ("far15", "stock"):
        save_run("r", name, 0.5, record={"baseline": None, "asked": ""})
    assert [run["baseline"] for run in replay("compare", "r", "--json").runs] == [None, "stock"]


@pytest.mark.parametrize("pipeline", ["turns", "agent"])
def test_a_strategy_that_never_ends_a_turn_fails_its_limits_whatever_pipecat_does_for_it(replay, pipeline):
    Path("idle.py").write_text(
        "from pipecat.turns.user_stop import BaseUserTurnStopStrategy as Base\nclass Idle(Base): pass"
    )
    quick = ("--baseline", "none", "--clock", "fast", "--limit", 2, "--paced", 0, "--jobs", 1)
    finished = replay("--analyzer", "idle.py", "--pipeline", pipeline, *quick, "--require", "split_rate<=10%")
    assert (finished.code, "can't be judged" in finished.err) == (1, True)


def said(replay, *arguments):
    return " ".join(replay("compare", *arguments).out.split())


def test_speed_bought_with_splits_is_a_trade_though_the_set_is_too_small_to_show_them(replay):
    def hasty(silence):
        return 0.3 if silence.is_turn_end or silence.id in ("s1", "s3", "s5") else None

    save_run("r", "stock", knowing(1.5)), save_run("r", "hasty", hasty)
    runs, [verdict] = judged("r")
    assert (runs["hasty"]["differences"]["split_rate"]["verdict"], verdict["outcome"]) == ("noise", "trade")
    assert "Keep stock, unless waiting is worse for your callers than being cut off." in said(replay, "r")


def test_a_gain_that_costs_nothing_comes_before_a_trade_which_is_still_named(replay):
    save_run("r", "stock", 0.9), save_run("r", "quick", 0.5), save_run("r", "patient", 3)
    _, [verdict] = judged("r")
    assert (verdict["choice"], verdict["outcome"], verdict["safer"]) == ("quick", "better", "patient")
    assert "To cut in less, take patient: it cuts the caller off in 0% of pauses" in said(replay, "r")


def test_a_choice_that_leaves_some_callers_unanswered_says_so(replay):
    def careless(silence):
        return None if silence.id in ("s0", "s4") else knowing(0.5)(silence)

    save_run("r", "stock", 0.5), save_run("r", "careless", careless)
    assert "but not at all at 5% of turn ends (against 0%, within noise)" in said(replay, "r")


def test_a_held_out_wait_does_not_stand_at_another_llm_latency(replay):
    seen = {"what": "rule", "silences": 80, "held_out": {"split_rate": 0.1, "response_s": {"mean": 1.4}}}
    save_run("r", "rule", knowing(0.5), record={"fitted_here": seen})
    assert "answers after 1.40 s (held out)" in said(replay, "r")
    narrowed = said(replay, "r", "--llm-latency", 0.3, "--tag", "digits")
    assert "10% (held out) of pauses, and answers after 0.80 s on average" in narrowed
    assert "fitted on 40 of these silences" in narrowed


def test_held_out_times_do_not_stand_with_another_backstop(replay):
    times = {"commit_s": {"mean": 1.1}, "response_s": {"mean": 1.9}}
    seen = {"what": "rule", "silences": 80, "held_out": {"split_rate": 0.1, **times}}
    asked_as = {"analyzer": "rule.json", "model": None, "precision": None, "backstop": 0.5}
    save_run("r", "rule", knowing(0.5), record={"fitted_here": seen, "asked_as": asked_as})
    [run] = compare_runs(load_runs(["r"]))
    assert run["fitted_here"]["held_out"] == {"split_rate": 0.1}


def test_slices_of_fitted_calls_say_that_they_are_not_held_out(replay):
    seen = {"what": "rule", "silences": 80, "held_out": {"split_rate": 0.1}}
    save_run("r", "stock", 0.5), save_run("r", "rule", knowing(0.5), record={"fitted_here": seen})
    caution = "Slices are not held out, so they flatter what was fitted on these calls: rule."
    assert caution in said(replay, "r", "--by", "tag")
    assert caution not in said(replay, "r")


def test_a_run_that_only_the_second_folder_has_is_no_regression_but_is_held_to_limits(replay):
    save_run("main", "stock", 0.5), save_run("pr", "stock", 0.5), save_run("pr", "new", 0.2)
    assert replay("compare", "main", "pr", "--fail-on-regression").code == 0
    assert "new pr misses" in replay("compare", "main", "pr", "--require", "split_rate<=50%").err
    everything = replay("compare", "main", "pr", "--require", "split_rate<=0", "--baseline", "none")
    assert everything.err.count("misses") == 3


def test_paired_folders_never_drop_the_runs_of_one_set_for_anothers(replay):
    other = SetRecord(name="others", synthetic=True, silences=80, hash="others")
    for folder, commit_s in (("main", 1.2), ("pr", 0.2)):
        save_run(folder, "rule", commit_s), save_run(folder, "rule", 0.5, record={"scenarios": other})
    finished = replay("compare", "main", "pr", "--fail-on-regression")
    assert (finished.code, "name runs of one set" in finished.err) == (2, True)
