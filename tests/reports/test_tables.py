"""What `replay` and `compare` print, and that the page says the same."""

import html
import json
import re
from pathlib import Path

import pytest

from harness.options import AnalyzerOptions
from harness.plan import analyzers
from harness.plan.names import choose_analyzers
from harness.running import replay as running
from harness.store.read import load_run
from harness.store.record import Cost
from tests.reports.scripted import RESUMES, SPEECH, commit, hasty, patient, write_run

TABLE = """\
Set: calls/set.csv, 20 turn ends and 20 pauses
Condition: clean. Level: evened out. Played: whole calls
Model: none
Clock: fast. LLM latency: 0.8 s. STT latency: none (no STT)

                                         hasty           patient
────────────────────────────────────────────────────────────────
Pauses taken for a turn end  100% (20) 84-100%      0% (0) 0-16%
Pauses talked over           100% (20) 84-100%      0% (0) 0-16%
Pauses that called the LLM   100% (20) 84-100%      0% (0) 0-16%
Median wait for the reply     1.10 s 1.10-1.10  2.80 s 2.80-2.80
p90 wait for the reply        1.10 s 1.10-1.10  2.80 s 2.80-2.80
Mean wait for the reply       1.10 s 1.10-1.10  2.80 s 2.80-2.80
Median time to end the turn   0.30 s 0.30-0.30  2.00 s 2.00-2.00
Turn ends found by a model   100% (20) 84-100%      0% (0) 0-16%
"""
QUICK = ("--paced", 0, "--cpu-scale", 0, "--jobs", 1)


def words(finished):
    assert finished.code == 0, finished.err
    return " ".join(finished.out.split())


def page_words(replay, *arguments):
    assert replay("report", *arguments, "--no-audio").code == 0
    body = re.search("<body>(.*)<footer>", Path("report.html").read_text(encoding="utf-8"), re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body.replace("<wbr>", ""))).split())


def deaf(silence):
    return []


def edited(folder, **changes):
    record = json.loads((folder / "run.json").read_text())
    for path, value in changes.items():
        *branches, leaf = path.split("__")
        node = record
        for branch in branches:
            node = node[branch]
        node[leaf] = value
    (folder / "run.json").write_text(json.dumps(record))
    return folder


def test_the_whole_table(replay, saved, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = [line.rstrip() for line in replay("compare", saved.hasty, saved.patient).out.splitlines()]
    assert "\n".join(lines[:16]) == TABLE
    assert lines[-1].endswith("(against 1.10 s).")


def test_a_sweep_has_one_answer_in_the_terminal_in_compare_and_on_the_page(replay, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    timers = ("--baseline", "timer:2", "--analyzer", "timer:0.3")
    grid = (*timers, "--condition", "clean", "--condition", "stall:1", "--limit", 10)
    printed = words(replay(*grid, *QUICK))
    compared, page = words(replay("compare", "results")), page_words(replay, "results")
    verdicts = re.findall(r"In [\w:]+: .*?(?= In [\w:]+: |$)", printed)
    assert [verdict.split()[1] for verdict in verdicts] == ["clean:", "stall:1:"]
    assert "Then choose timer:0.3: it cuts" in verdicts[0]
    effects = re.findall(r"timer:\S+ stall:1 [\d.]+ s [\d.]+ s \S+ \S+ to \S+ \w+", printed)
    assert len(effects) == 2
    for said in (*verdicts, *effects):
        assert said in compared
        assert said in page
    replayed, loaded = (
        json.loads(replay(*each, "--json").out) for each in ((*grid, *QUICK), ("compare", "results"))
    )
    assert replayed["verdicts"] == loaded["verdicts"]
    for run in loaded["runs"]:
        if run["name"].startswith("timer:0.3"):
            wait = run["differences"]["response_s.mean"]
            assert f"{wait['low']:+.2f} to {wait['high']:+.2f}" in page
            assert f"{run['name']} against {run['name'].replace('0.3', '2')}" in page


def test_the_page_never_judges_a_run_against_another_condition(replay, saved, tmp_path):
    def ends_at(seconds):
        return lambda silence: [*SPEECH, commit(seconds)] if silence.is_turn_end else patient(silence)

    runs = [
        write_run(tmp_path, saved.found, ends_at(seconds), name, condition)
        for name, condition, seconds in [("old", "clean", 1), ("old", "phone", 3), ("new", "phone", 2)]
    ]
    page = page_words(replay, *runs)
    assert "In phone: Choose new over old" in page
    assert "Wins Median wait for the reply 3.80 s → 2.80 s" in page
    assert "old phone 1.80 s 3.80 s +2.00" in page


@pytest.mark.parametrize("command", ["compare", "report"])
def test_a_broken_run_says_why_and_is_never_chosen(replay, saved, tmp_path, command):
    runs = saved.hasty, write_run(tmp_path, saved.found, deaf)
    said = words(replay("compare", *runs)) if command == "compare" else page_words(replay, *runs)
    assert "deaf: broken, so never chosen: 20 of 20 turn ends got no reply" in said
    assert "Only hasty can be judged" in said
    assert "(broken)" in said
    assert re.search(r"Mean wait for the reply 1.10 s (1.10-1.10 )?- ", said)
    assert "Pauses with no turn open 0 20" in said


def test_a_sweep_counts_unopened_turns(replay, saved, tmp_path):
    def half_deaf(silence):
        return [] if silence.id in ("s0", "s1") else hasty(silence)

    runs = [write_run(tmp_path, saved.found, half_deaf, f"one-of-many-{n}") for n in range(7)]
    assert re.search(
        r"No turn .* open .* one-of-many-6 100% 100% 100% 1 .* 5%", words(replay("compare", *runs))
    )


def test_a_rule_fitted_on_these_calls_leads_with_its_held_out_figure(replay, saved, tmp_path):
    fitted = {"what": "rule", "silences": 40, "held_out": {"split_rate": 0.23}}
    run = edited(write_run(tmp_path, saved.found, patient), fitted_here=fitted)
    for said in (words(replay("compare", saved.hasty, run)), page_words(replay, saved.hasty, run)):
        assert "it cuts the caller off in 23% (held out) of pauses" in said
        assert "patient: its rule was fitted on 40 of these silences" in said
    assert "fitted on 40 of these" in words(replay("show", run))
    assert "Slices are not held out" in page_words(replay, run)


def test_the_verdict_names_a_clear_cost_beside_splits_and_waiting(replay, saved, tmp_path):
    def eager(silence):
        started = [{"event": "eager", "at": 0.3}]
        rest = [commit(2.0, True)] if silence.is_turn_end else [RESUMES[0], {"event": "cancel", "at": 1.7}]
        return [*SPEECH, *started, *rest]

    runs = saved.patient, write_run(tmp_path, saved.found, eager)
    for said in (words(replay("compare", *runs)), page_words(replay, *runs)):
        assert "Its clear costs: pauses that called the LLM 100% (against 0%)." in said


def test_two_folders_say_what_changed_and_what_it_costs(replay, saved, tmp_path):
    def slower(silence):
        return [*SPEECH, commit(3.0)] if silence.is_turn_end else patient(silence)

    for folder, script in (("main", patient), ("pr", slower)):
        write_run(tmp_path / folder, saved.found, hasty)
        changed = write_run(tmp_path / folder, saved.found, script, "rule")
    edited(changed, software__numpy="99")
    for said in (words(replay("compare", "main", "pr")), page_words(replay, "main", "pr")):
        assert re.search(r"20 of 40 silences ended differently. Versions that differ: numpy \S+ to 99", said)
        assert re.search(r"Keep rule main: .* rule pr has clear costs: median wait .* No silence ended", said)


def test_the_heading_and_key_show_whatever_was_changed(replay, saved, tmp_path):
    run = edited(
        write_run(tmp_path, saved.found, hasty, condition="as-recorded"),
        settings__analyzer={"name": "stock", "kind": "smart-turn", "stop_secs": 1.5},
        settings__vad__stop_secs=0.3,
        settings__pipeline="agent",
        settings__stt_latency=0.3,
        settings__stt_fault="late",
        settings__isolated=True,
        scenarios__words={"file": 30, "placeholders": 10},
    )
    said = words(replay("compare", run))
    for part in [
        "Level: the recordings' own. Played: one silence at a time",
        "STT latency: 0.3 s",
        "Words: timed words in 30 silences, placeholders (not what was said) in 10 silences",
        "Changed from the defaults: VAD stop_secs 0.3, STT fault late",
        "on a no, waits 1.5 s more",
    ]:
        assert part in said


def test_outcomes_are_shown_once_and_before_cost_is_measured(replay, saved, monkeypatch, capsys):
    def run_replay(options, progress, on_outcomes):
        runs = [load_run(saved.hasty), load_run(saved.patient)]
        on_outcomes(runs)
        assert "Pauses talked over" in capsys.readouterr().out
        for run in runs:
            run.record.cost = Cost(core_share=0.04, rss_mb=170, rss_added_mb=30, frame_ms_p99=0.1)
        return runs

    monkeypatch.setattr(running, "run_replay", run_replay)
    said = words(replay())
    assert said.startswith("Cost, in real time")
    assert said.endswith("It takes 4.0% of a core (against 4.0%).")
    assert "Pauses talked over" not in said


@pytest.mark.parametrize("overflows", [False, True])
def test_a_cpu_that_changes_stocks_scores_is_noted(replay, saved, tmp_path, monkeypatch, overflows):
    monkeypatch.setattr(analyzers, "int8_overflows", lambda: overflows)
    stock = {"name": "stock", **analyzers.SmartTurn("stock").describe()}
    said = words(replay("compare", edited(write_run(tmp_path, saved.found, hasty), settings__analyzer=stock)))
    assert ("stock ran on a CPU that overflows" in said) == overflows


def test_the_verdict_ends_with_the_command_that_packs_its_choice(replay, saved, tmp_path):
    [rule] = choose_analyzers(
        AnalyzerOptions(analyzer=["far15"], baseline="none", model="bundled", backstop=2.5)
    )
    run = edited(
        write_run(tmp_path, saved.found, patient),
        settings__analyzer={"name": rule.name, **rule.describe()},
        settings__vad__stop_secs=0.3,
        asked_as=rule.asked_as,
    )
    command = "replay pack far15 --model bundled --backstop 2.5 --vad-stop-secs 0.3 --out dist"
    assert replay("compare", saved.hasty, run).out.splitlines()[-1] == command
    assert command in page_words(replay, saved.hasty, run)
    whole = (run / "run.json").read_text()
    for key in ("cadence", "backstop_s"):
        (run / "run.json").write_text(whole.replace(f'"{key}"', '"lost"'))
        assert replay("compare", run).code == 2


def test_a_replay_is_sliced_and_a_set_with_nothing_to_slice_is_refused_first(replay, saved):
    timer = ("--baseline", "none", "--analyzer", "timer:1", "--limit", 2, *QUICK)
    refused = replay(*timer, "--scenarios", saved.manifest, "--by", "turn-length")
    assert (refused.code, Path("results").exists()) == (2, False)
    said = words(replay(*timer, "--by", "tag"))
    assert ("By tag Pauses taken for a turn end Mean wait" in said, "Changes are" in said) == (True, False)


def test_saved_runs_are_narrowed_to_a_tag(replay, saved):
    heading = "Set: calls/set.csv, tagged <i>tag</i>, 0 turn ends and 1 pause"
    for command in ("compare", "show"):
        assert heading in words(replay(command, saved.hasty, "--tag", "<I>TAG</I>"))
    assert heading in page_words(replay, saved.hasty, saved.patient, "--tag", "<i>tag</i>")
    assert "choose from <i>tag</i>" in replay("show", saved.hasty, "--tag", "nothing").err


def test_a_run_that_answers_its_turn_ends_but_hears_few_of_its_pauses_is_broken(replay, saved, tmp_path):
    def one_sided(silence):
        return hasty(silence) if silence.is_turn_end or silence.id == "s0" else []

    said = words(replay("compare", write_run(tmp_path, saved.found, one_sided)))
    assert "19 of 40 silences had no turn open, because the VAD heard no speech" in said


def test_the_heading_says_whose_setting_was_changed(replay, saved, tmp_path):
    run = edited(write_run(tmp_path, saved.found, patient), settings__vad__stop_secs=0.3)
    assert "defaults: VAD stop_secs 0.3 for patient" in words(replay("compare", saved.hasty, run))


def test_the_key_tells_two_folders_rules_apart_and_stops_at_their_backstops(replay, saved, tmp_path):
    for folder, backstop in (("main", 3), ("pr", 1)):
        asked = AnalyzerOptions(analyzer=["far15"], baseline="none", model="bundled", backstop=backstop)
        [rule] = choose_analyzers(asked)
        run = write_run(tmp_path / folder, saved.found, patient, "far15")
        edited(run, settings__analyzer={"name": "far15", **rule.describe()})
    said = words(replay("compare", "main", "pr"))
    assert re.search(r"far15 main: [^:]* 0.2, 0.5 and 1.2 s .* far15 pr: [^:]* 0.2 and 0.5 s of", said)
