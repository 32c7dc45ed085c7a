import pytest

from harness.options import AnalyzerOptions
from harness.running.prepare import prepare_configurations
from harness.store.read import load_run
from tests.commands import silence_rows

ONE_TIMER = ("--analyzer", "timer:0.4", "--baseline", "none", "--jobs", 1)


def planned(**options):
    return prepare_configurations(AnalyzerOptions(analyzer="timer:1", baseline="none", **options), "fast")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--pipeline turns --stt-latency 0", "--stt-latency needs the agent pipeline"),
        ("--pipeline turns --transcript-change 0", "--transcript-change needs the agent pipeline"),
        ("--transcript-change 20", "from 0 to 1"),
        ("--stt-latency 300", "from 0 to 3"),
        ("--voice-latency nan", "from 0 to 5"),
        ("--llm-latency=-1", "from 0 to 30"),
        ("--llm-latency 1.2-0.5", "write 0.5-1.2"),
        ("--llm-latency 800ms", "such as 0.8 or 0.5-1.2"),
        ("--llm-latency 0.5-", "such as 0.8 or 0.5-1.2"),
    ],
)
def test_bad_settings_are_refused_in_one_line(replay, flags, advice):
    finished = replay(*ONE_TIMER, *flags.split())
    assert (finished.code, finished.err.count("\n")) == (2, 1)
    assert advice in finished.err


@pytest.mark.parametrize("flag", ["stt_latency", "transcript_change", "voice_latency"])
def test_an_agent_setting_implies_the_agent_pipeline(flag):
    assert planned()[0].describe()["pipeline"] == "turns"
    assert planned(**{flag: 0})[0].describe()["pipeline"] == "agent"


def test_the_share_of_changed_transcripts_is_the_one_asked_for():
    [configuration] = planned(transcript_change=0.3)
    changed = [configuration.draw(f"s{n}").transcript_changes for n in range(1000)]
    assert sum(changed) == pytest.approx(300, abs=45)


def test_the_table_names_the_pipeline_and_counts_its_llm_calls(replay):
    flags = ("--stt-latency", 0, "--stt-latency", "0.6-0.7", "--llm-latency", "0.5-1.2")
    finished = replay(*ONE_TIMER, *flags, "--limit", 2, "--paced", 0)
    assert "LLM latency: 0.5-1.2 s. STT latency: 0 s; 0.6-0.7 s\n" in finished.out
    assert "LLM calls wasted" in finished.out

    instant, slow = replay(*ONE_TIMER, *flags, "--limit", 2, "--paced", 0, "--json").runs
    assert (slow["name"], slow["pipeline"]) == ("timer:0.4 stt=0.6-0.7", "agent")
    assert (slow["llm_latency"], slow["llm_latency_spread"]) == (0.85, [0.5, 1.2])
    assert 0.19 < slow["response_s"]["mean"] - instant["response_s"]["mean"] < 0.31
    assert (
        slow["llm_calls"]["used"] == sum(int(row["llm_calls_used"]) for row in silence_rows(slow["dir"])) > 0
    )


def test_the_real_clock_observes_the_same_reply_and_measures_cost(replay):
    flags = ("--stt-latency", 0.6, "--limit", 1, "--paced", 1, "--json")
    [run] = replay(*ONE_TIMER, *flags).runs
    assert run["core_share"] > 0
    saved = load_run(run["dir"])
    [fast], [real] = saved.outcomes, saved.paced_outcomes
    assert real.llm_calls == fast.llm_calls == 1
    # The transcript's 0.6 s and the LLM's 0.8 s. Waiting out the STT's announced latency would add 0.5.
    assert fast.response_s - fast.vad_offset_s == pytest.approx(1.4, abs=0.03)
    assert real.response_s - real.vad_offset_s == pytest.approx(1.4, abs=0.3)


def test_a_profile_runs_on_the_agent_pipeline(replay):
    flags = ("--pipeline", "agent", "--llm-latency", "0.5-1.2", "--seconds", 2, "--repeats", 1, "--limit", 2)
    finished = replay("profile", *ONE_TIMER[:4], *flags)
    assert finished.code == 0, finished.err
    assert "STT latency: 0 s" in finished.out
