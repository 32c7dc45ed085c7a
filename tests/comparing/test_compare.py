import csv
import io
import re
from dataclasses import replace

import pytest

from harness.reports.verdict import how_many_more
from tests.comparing.saved import save_run, silences


@pytest.fixture
def pair(replay):
    """Stock splits every pause and answers at 1 s; the other splits none and answers at 2 s."""
    return save_run("results", "stock", 0.2), save_run("results", "patient", 1.2)


def refusal(finished):
    [line] = finished.err.splitlines()
    assert (finished.code, finished.out) == (2, "")
    return line


def test_each_difference_has_an_interval_and_a_verdict(replay, pair):
    stock, patient = replay("compare", *pair, "--json").runs
    assert (stock["baseline"], stock["differences"], patient["baseline"]) == (None, {}, "stock")
    found = patient["differences"]
    assert (found["split_rate"]["value"], found["split_rate"]["verdict"]) == (-1, "better")
    assert -1 == found["split_rate"]["low"] < found["split_rate"]["high"] < -0.9
    assert found["response_s.p50"] == {"value": 1, "low": 1, "high": 1, "verdict": "worse"}
    assert found["talk_over_rate"]["low"] < 0 < found["talk_over_rate"]["high"]
    assert found["response_s.p99"] == {"value": 1, "low": None, "high": None, "verdict": "noise"}


def test_the_table_judges_each_difference_and_fits_the_terminal(replay, pair):
    table = replay("compare", *pair, "--by", "pause-length", "--by", "tag").out
    words = " ".join(table.split())
    assert "patient against stock" in words
    assert re.search(r"taken for a turn end -100.0 \S+ to \S+ better", words)
    assert "over 10 conversations" in words
    assert "under 0.5 s (20 pauses)" in words
    assert max(map(len, table.splitlines())) <= 80
    assert "…" not in table


def test_an_estimate_of_more_conversations_stops_at_a_thousand():
    assert [how_many_more(count) for count in (490, 35000)] == ["about 490", "over 1,000"]


def test_one_conversation_is_compared_and_said_to_speak_for_itself_alone(replay):
    heard = silences(conversations=1)
    runs = save_run("r", "stock", 0.2, heard), save_run("r", "patient", 1.2, heard)
    words = " ".join(replay("compare", *runs).out.split())
    assert "Choose patient over stock" in words
    assert "say nothing about others" in words
    assert words.endswith("This is from only 1 conversation, so check it on more.")


def test_a_folder_stands_for_its_runs_with_stock_first_unless_told_otherwise(replay, pair):
    def names(*arguments):
        return [run["name"] for run in replay("compare", *arguments, "--json").runs]

    assert names("results") == names("results", pair[1]) == ["stock", "patient"]
    assert names(*reversed(pair)) == ["patient", "stock"]
    assert names("results", "--baseline", "patient") == names("results", "--baseline", pair[1])
    assert names("results", "--baseline", "patient") == ["patient", "stock"]


def test_runs_of_one_name_are_told_apart(replay):
    runs = save_run("before", "far15", 0.2), save_run("after", "far15", 0.5), save_run("after", "far15", 0.6)
    for count, names in ((2, ["far15 before", "far15 after"]), (3, ["far15 (1)", "far15 (2)", "far15 (3)"])):
        assert [run["name"] for run in replay("compare", *runs[:count], "--json").runs] == names


def test_another_llm_latency_is_scored_without_a_replay(replay, pair):
    stock, _ = replay("compare", *pair, "--llm-latency", 0.3, "--json").runs
    assert (stock["llm_latency"], stock["response_s"]["p50"], stock["talk_over_rate"]) == (0.3, 0.5, 0.5)


def test_observed_responses_are_not_scored_at_another_latency(replay):
    run = save_run("results", "stock", 0.2, pipeline="agent")
    assert "agent pipeline" in refusal(replay("compare", run, "--llm-latency", 0.3))
    assert replay("compare", run, "--llm-latency", 0.8, "--json").code == 0


def test_runs_on_different_silences_are_compared_only_when_asked_and_only_on_those_shared(replay, pair):
    moved = replace(silences()[0], t=99.0)
    other = save_run("other", "patient", 1.2, [moved, *reversed(silences()[1:20])])
    assert "--shared" in refusal(replay("compare", pair[0], other))
    finished = replay("compare", pair[0], other, "--shared", "--json")
    assert [(run["n_complete"], run["n_incomplete"]) for run in finished.runs] == [(9, 10)] * 2
    assert "19 silences" in finished.err
    apart = save_run("apart", "patient", 1.2, [moved])
    assert "no silence in common" in refusal(replay("compare", pair[0], apart, "--shared"))


def test_slices_have_their_own_figures_and_differences(replay, pair):
    arguments = ("--by", "pause-length", "--by", "turn-length", "--by", "tag", "--json")
    slices = replay("compare", pair[1], save_run("results", "quick", 0.5), *arguments).runs[1]["slices"]
    assert {
        name: (part["split_rate"], part["differences"]["split_rate"]["verdict"])
        for name, part in slices["pause-length"].items()
    } == {"under 0.5 s": (0, "noise"), "0.5 to 1.5 s": (1, "worse")}
    turns = {name: part["n_complete"] for name, part in slices["turn-length"].items()}
    assert turns == {"under 1 s": 10, "5 s or more": 30}
    assert slices["tag"]["digits"]["counts"]["split_rate"] == [10, 20]


def test_in_a_grid_each_run_meets_the_baseline_in_its_own_condition(replay, pair):
    save_run("results", "stock", 0.2, condition="phone")
    save_run("results", "patient", 1.2, condition="phone")
    runs = replay("compare", "results", "--by", "condition", "--json").runs
    assert {run["name"]: (run["baseline"], *run["slices"]["condition"]) for run in runs} == {
        "stock clean": (None, "clean"),
        "stock phone": ("stock clean", "phone"),
        "patient clean": ("stock clean", "clean"),
        "patient phone": ("stock phone", "phone"),
    }
    assert replay("compare", "results", "--require", "split_rate<=0").code == 0


def test_csv_and_markdown_carry_the_figures_and_keep_users_text_as_text(replay):
    heard = silences(tags=("=1+1|<b>[red]\x1b[2J",))
    runs = save_run("r", "stock", 0.2, heard), save_run("r", "patient", 1.2, heard)

    def printed(form):
        out = replay("compare", *runs, "--by", "tag", "--format", form).out
        assert "\x1b" not in out
        return out

    *_, whole, sliced = csv.DictReader(io.StringIO(printed("csv")))
    assert (whole["name"], whole["differences.split_rate.verdict"]) == ("patient", "better")
    assert (sliced["slice"][:5], float(sliced["differences.split_rate.value"])) == ("'=1+1", -1)
    markdown = printed("markdown")
    assert "| Pauses taken for a turn end | -100.0 |" in markdown
    assert r"=1+1\|\<b\>\[red\]" in markdown
    assert "<b>[red]" in printed("table")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "no run was given"),
        ("nowhere", "not a run folder"),
        ("results --baseline far15", "not among the runs"),
        ("results --llm-latency -1", "out of range"),
        ("results --by colour", "pause-length"),
        ("results --json --format csv", "disagree"),
        ("results --baseline none --fail-on-regression", "needs a baseline"),
    ],
)
def test_bad_requests_are_refused_in_a_line(replay, pair, arguments, said):
    assert said in refusal(replay("compare", *arguments.split()))


def test_slicing_by_what_the_manifest_lacks_is_refused(replay):
    run = save_run("results", "stock", 0.2, silences(tags=()))
    assert "tags column" in refusal(replay("compare", run, "--by", "tag"))


def test_a_run_cut_short_is_refused(replay, pair):
    events = pair[1] / "events.jsonl"
    events.write_bytes(events.read_bytes()[:2000])
    assert "of its 80 silences" in refusal(replay("compare", *pair))
