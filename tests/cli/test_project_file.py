from pathlib import Path

import pytest

from harness.cli.main import _project_flags

PROJECT = """
analyzer = ["far15", "bot.py"]
eager = "far15_gen30"
scenarios = "my calls.csv"
vad-stop-secs = 1
json = true
out = "runs"

[fit]
max_split = "5%"
"""


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        (
            "",
            "--analyzer=far15 --analyzer=bot.py --eager=far15_gen30 SET --vad-stop-secs=1 --json --out=runs",
        ),
        ("--analyzer stock --json --out=x --vad-stop-secs 1", "SET"),
        ("eval", "SET"),
        ("compare runs", ""),
        ("train", ""),
        ("--published", ""),
        ("--help", ""),
    ],
)
def test_the_file_gives_each_command_its_flags_and_those_typed_win(replay, typed, added):
    Path("replay.toml").write_text(PROJECT, encoding="utf-8-sig")
    assert " ".join(_project_flags(typed.split())) == added.replace("SET", "--scenarios=my calls.csv")


def test_fit_shares_the_set_but_not_the_output_and_has_its_own_table(replay):
    Path("replay.toml").write_text(PROJECT)
    flags = _project_flags(["fit"])
    assert {"--scenarios=my calls.csv", "--max-split=5%"} <= set(flags)
    assert "--out=runs" not in flags


def test_fit_never_takes_the_default_set_for_one_that_the_file_names(replay):
    Path("replay.toml").write_text("[Replay]\nScenarios = 'calls.csv'")
    assert _project_flags(["--traceback", "fit"]) == ["--scenarios=calls.csv"]
    Path("replay.toml").write_text("scenario = 'calls.csv'")
    assert "did you mean --scenarios?" in replay("fit").err


def test_a_replay_takes_its_flags_from_the_file_and_says_so(replay):
    Path("replay.toml").write_text(
        'analyzer = "timer:0.4"\nbaseline = "none"\nlimit = 1\npaced = 0\njobs = 1'
    )
    finished = replay("--json")
    assert [run["name"] for run in finished.runs] == ["timer:0.4"]
    assert "replay.toml adds --analyzer=timer:0.4" in finished.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("analyzer = far15", "line 1"),
        ("analyser = 'far15'", "--analyser"),
        ("jobs = 0", "--jobs 0"),
        ("[fti]", "[fti]"),
        ("max-split = '5%'", "such as [fit]"),
        ("baseline = false", "--baseline=False"),
    ],
)
def test_a_mistake_in_the_file_is_one_line_that_names_it(replay, text, cause):
    Path("replay.toml").write_text(text)
    finished = replay()
    assert (finished.code, cause in finished.err, "replay.toml" in finished.err) == (2, True, True)
    assert len(finished.err.splitlines()) == 1 + (text == "baseline = false")
