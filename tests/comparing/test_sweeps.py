import html
import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from harness.comparing.comparison import is_best_trade_off
from harness.reports.verdict import advise
from tests.comparing.saved import save_run, silences


def test_many_configurations_get_a_row_each_with_the_best_marked_in_each_condition(replay):
    for condition, commits in {"clean": (0.2, 0.3, 0.5, 0.6, 1.2), "phone": (0.3, 0.6, 0.7, 2)}.items():
        for commit_s in commits:
            save_run("sweep", f"timer:{commit_s}", commit_s, silences(8), condition)
    table = replay("compare", "sweep", "--baseline", "none").out
    marked = [line.split()[1] for line in table.splitlines() if line.startswith("* timer")]
    assert marked == [f"timer:{commit_s}" for commit_s in (0.2, 0.5, 1.2, 0.3, 0.6, 2)]
    assert (table.count("Median"), table.count(" timer:")) == (1, 9)
    assert max(map(len, table.splitlines())) <= 80
    assert "…" not in table


def test_a_few_configurations_stay_side_by_side_with_the_best_named(replay):
    runs = [save_run("sweep", f"timer:{commit_s}", commit_s, silences(8)) for commit_s in (0.2, 0.3, 1.2)]
    assert "mean wait: timer:0.2, timer:1.2\n" in replay("compare", *runs, "--baseline", "none").out


@given(st.lists(st.tuples(st.sampled_from([None, 0, 0.1, 0.2]), st.integers(1, 4)), min_size=1))
def test_the_best_trade_offs_are_those_that_nothing_beats(points):
    settings = {"condition": "clean", "frame_ms": 20}
    runs = [
        {"split_rate": splits, "response_s": {"mean": wait}, "settings": settings, "llm_latency": 0.8}
        | {"broken": None, "unanswered_rate": 0}
        for splits, wait in points
    ]
    # From the fewest splits up, each best point is quicker than all before it.
    best, quickest = set(), 5
    for splits, wait in sorted(point for point in points if point[0] is not None):
        if wait < quickest:
            best, quickest = best | {(splits, wait)}, wait
    expected = [None if point[0] is None else point in best for point in points]
    assert [is_best_trade_off(run, runs) for run in runs] == expected


def test_a_replay_compare_and_the_page_give_one_answer_for_a_sweep(replay):
    sweep = (
        "--baseline",
        "timer:2",
        "--analyzer",
        "timer:0.5",
        "--condition",
        "clean",
        "--condition",
        "phone",
    )
    sweep += ("--scenarios", "bundled", "--limit", 6, "--paced", 0, "--jobs", 1, "--cpu-scale", 0)
    replayed, compared = (json.loads(replay(*each, "--json").out) for each in (sweep, ("compare", "results")))
    assert replayed == compared
    assert [each["baseline"] for each in compared["verdicts"]] == ["timer:2 clean", "timer:2 phone"]
    assert replay("report", "results", "--no-audio").code == 0
    page = html.unescape(Path("report.html").read_text())
    for text in (replay(*sweep).out, replay("compare", "results").out, page):
        for advice in advise(compared["runs"]):
            assert advice.words in " ".join(text.split())
