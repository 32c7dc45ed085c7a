import pytest

from harness.reports.published import with_authors_figures


def test_the_authors_four_rows_are_replayed_and_their_figures_marked_as_theirs(replay):
    command = ("--published", "--limit", 2, "--paced", 0, "--jobs", 1)
    runs = replay(*command, "--json").runs
    assert [(run["name"], run["authors"]["figures"]["response_s.mean"]) for run in runs] == [
        ("stock-fp32", 1.89),
        ("far10", 2.36),
        ("far15", 1.92),
        ("far15+far15_gen30", 1.55),
    ]
    assert {(run["scenarios"], run["model"]) for run in runs[1:]} == {("ami160", "published")}
    table = replay(*command).out
    assert all(part in table for part in ("Authors'", "42.5%", "not measured here", "Not like for like"))
    assert max(map(len, table.splitlines())) <= 80


def test_a_figure_is_inside_if_it_could_have_been_rounded_from_inside():
    intervals = {"split_rate": (0.06, 0.2), "commit_s": {"p50": (1.194, 1.2), "p90": (1.2, 1.26)}}
    far15, other = with_authors_figures([{"name": "far15", "intervals": intervals}, {"name": "timer:1"}])
    inside = far15["authors"]["inside_our_interval"]
    paths = ("split_rate", "commit_s.p50", "commit_s.p90", "response_s.mean")
    assert [inside[path] for path in paths] == [False, True, False, None]
    assert other["authors"] is None


@pytest.mark.parametrize(
    "flag",
    ["--analyzer=far5", "--scenarios=bundled", "--model=frozen", "--llm-latency=1", "--condition=phone"],
)
def test_a_flag_that_would_change_the_rows_is_refused(replay, hub, flag):
    finished = replay("--published", flag)
    assert (finished.code, finished.err.count("\n")) == (2, 1)
    assert flag.partition("=")[0] in finished.err
    assert not hub.requests
