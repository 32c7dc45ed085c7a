import asyncio
import json
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState

from analyzers.models import load_model
from analyzers.rules import Rule
from harness.cli.output import show
from harness.pipeline.call import Call
from harness.pipeline.fast_clock import run_fast
from harness.plan.analyzers import SmartTurn, Streaming, Timer
from harness.plan.grid import Configuration
from harness.profiling.capacity import MAX_CALLS, find_capacity
from harness.profiling.profile import busy_warning
from harness.profiling.trial import CallAudio
from harness.reports.profile import profile_table
from harness.running.meter import Meter
from scenarios.conditions import parse_condition
from scenarios.sets import load_bundled_set


def call_audio(analyzer, **settings):
    return CallAudio(Configuration(analyzer, **settings), load_bundled_set("bundled").limited(1).silences)


def test_a_profile_measures_every_stage_and_is_saved(replay, capsys):
    arguments = ("--analyzer", "far15:continuous", "--seconds", 2, "--repeats", 1, "--soak", 0.02, "--json")
    stock, streaming = runs = replay("profile", *arguments).runs
    for run in runs:
        assert run["stage_share"]["vad"] > 0
        assert run["detector_share"] < run["core_share"]
        assert 0 < run["frame_ms"]["p50"] <= run["frame_ms_p99"] <= run["frame_ms"]["max"]
        assert run["spread"]["rss_mb"] == [run["rss_mb"]] * 2
        assert len(run["soak"]["rss_mb"]) == 12
        assert run["split_rate"] is None
    assert streaming["stage_share"]["encoder"] > 0
    assert streaming["further_call_mb"] < 3 < stock["further_call_mb"]
    saved = json.loads((Path(stock["dir"]) / "profile.json").read_text())["runs"]
    assert [run["core_share"] for run in saved] == [run["core_share"] for run in runs]

    show(profile_table(runs, 80))
    table = capsys.readouterr().out
    assert "Soak growth" in table
    assert "Calls a core" not in table
    show(profile_table([run | {"decisions": 0} for run in runs], 80))
    assert "No decision was timed" in capsys.readouterr().out


def test_several_calls_run_at_once(replay):
    arguments = ("--analyzer", "timer:1", "--baseline", "none", "--seconds", 1, "--repeats", 1, "--json")
    [run] = replay("profile", *arguments, "--calls", 3).runs
    assert run["calls"] == 3
    assert run["stage_share"]["vad"] > 0


@pytest.mark.parametrize(
    "arguments", ["--calls many", "--calls 0", "--soak -1", "--repeats 0", "--seconds 0"]
)
def test_bad_settings_are_refused_in_a_line(replay, arguments):
    finished = replay("profile", *arguments.split())
    [line] = finished.err.splitlines()
    assert (finished.code, arguments.split()[0] in line) == (2, True)


def trials_on_a_core_for(capacity, first_to_give="late_ms", spoilt=None):
    numbers = count()

    def trial(calls):
        figures = {
            "late_ms": {"p99": 1},
            "decision_delay_ms": {"p99": 40},
            "core_share": 0.6 * calls / (capacity + 1),
        }
        fails = next(numbers) == spoilt or calls > capacity
        return figures | ({first_to_give: {"p99": 500}} if fails else {})

    return trial


@given(st.integers(0, MAX_CALLS), st.sampled_from(["late_ms", "decision_delay_ms"]), st.integers(0, 12))
def test_each_search_finds_the_capacity_within_a_tenth_whichever_trial_noise_spoils(capacity, limit, spoilt):
    found = find_capacity(trials_on_a_core_for(capacity, limit, spoilt), 20, 150, searches=3)
    assert len(found["searches"]) == 3
    assert all(capacity / 1.1 <= calls <= capacity for calls in found["searches"])
    assert len(found["trials"]) <= 22


def test_the_meter_counts_the_detectors_cpu_once_and_no_other_tasks():
    def burn(seconds):
        until = time.thread_time() + seconds
        while time.thread_time() < until:
            pass

    async def analyze():
        asyncio.get_running_loop().call_later(0.1, burn, 0.1)
        await asyncio.to_thread(burn, 0.05)
        await asyncio.sleep(0.2)
        return EndOfTurnState.COMPLETE, None

    audio = call_audio(Timer("timer", 1))
    speech = audio.speech(1)
    quiet = [(1 + due, frame) for due, frame in audio.silence(1).frames]
    call = Call(audio.configuration, replace(speech, frames=speech.frames + quiet))
    call.bot.analyzer.analyze_end_of_turn = analyze
    meter = Meter([call])
    run_fast(meter.play())
    assert 0.05 <= meter.cpu_seconds("detector") < 0.1


@pytest.mark.parametrize(
    ("condition", "frames", "longest_wait_s"),
    [("clean", 600, 0.02), ("stall:1", 600, 1), ("dropout:1", 550, 1), ("drop:20", 480, 0.1)],
)
def test_a_profiled_call_has_its_conditions_stalls_and_lost_frames(condition, frames, longest_wait_s):
    clip = call_audio(Timer("timer", 1), condition=parse_condition(condition)).conversation(12)
    dues = [due for due, _ in clip.frames]
    assert len(dues) == pytest.approx(frames, abs=20)
    assert max(np.diff(dues)) == pytest.approx(longest_wait_s, abs=0.045)


def test_a_profiled_call_says_its_words_wherever_it_starts():
    audio = call_audio(Timer("timer", 1))
    [window] = audio.windows
    last = window.words[-1]
    ends = [word.end for word in audio.conversation(30, skip=0.5).words if word.word == last.word]
    assert ends[:2] == pytest.approx([last.end - 6.3, last.end + 6.3], abs=0.03)


def test_a_busy_machine_is_named():
    assert busy_warning({"other_cores": 0.05, "steal": None}) is None
    assert "other programs" in busy_warning({"other_cores": 1.0, "steal": 0.0})
    assert "hypervisor" in busy_warning({"other_cores": 0.0, "steal": 0.1})


def test_a_call_that_ends_in_mid_speech_adds_no_decision_delay_while_others_play_on():
    audio = call_audio(SmartTurn("stock"))
    meter = Meter([Call(audio.configuration, audio.speech(seconds)) for seconds in (4, 2)])
    run_fast(meter.play())
    assert "score" in [event["event"] for event in meter.watches[1].call.log.events]
    assert [watch.delays for watch in meter.watches] == [[], []]


def test_a_call_that_ends_in_mid_silence_adds_no_delay_for_points_that_its_audio_never_reached():
    model = load_model("conversation")
    rule = Rule(points=(0.2, 0.8), commit=(1.0, 0.0), ask_once=True)
    audio = call_audio(Streaming("late", model, rule))
    whole = audio.windows[0]
    cut = replace(whole, frames=[each for each in whole.frames if each[0] < whole.end_of_speech_s + 0.6])
    meter = Meter([Call(audio.configuration, clip) for clip in (whole, cut)])
    run_fast(meter.play())
    assert [event["tau"] for event in meter.watches[1].call.log.events if "tau" in event][-1] == 0.8
    assert len(meter.watches[1].delays) == len(meter.watches[0].delays) - 1
    assert max(meter.watches[1].delays) < 0.05


def test_a_rules_deliberate_hold_is_no_decision_delay():
    rule = Rule(points=(0.2, 0.5), commit=(1.0, 0.0), ask_once=True, hold_s=0.8)
    audio = call_audio(Streaming("held", load_model("conversation"), rule))
    clip, knock = audio.windows[0], np.tile(np.int16([3000, -3000]), 160).tobytes()
    frames = [(at, knock if 0.4 < at - clip.end_of_speech_s < 0.7 else pcm) for at, pcm in clip.frames]
    meter = Meter([Call(audio.configuration, replace(clip, frames=frames))])
    run_fast(meter.play())
    [watch] = meter.watches
    assert max(event.get("held_s", 0) for event in watch.call.log.events) > 0.05 > max(watch.delays)
