import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from harness.cli import inspect as report
from harness.reports.heading import describe_analyzer
from harness.reports.page import audio
from harness.reports.page.charts import scores_by_silence
from harness.scoring.predict import timer_curve
from harness.store.read import load_run
from scenarios.sets import load_bundled_set
from tests.reports.scripted import RESUMES, SPEECH, commit, hasty, patient, score, write_run, write_set


def written(finished):
    assert finished.code == 0, finished.err
    return Path("report.html").read_text(encoding="utf-8")


def headline(page):
    return re.search("<h1>(.*)</h1>", page)[1]


def clips(page):
    """Each silence's clips as samples and their rate."""
    found = json.loads(re.search('id="clip-data">(.*)</script>', page)[1])
    return {
        id: [soundfile.read(io.BytesIO(base64.b64decode(clip["url"].split(",")[1]))) for clip in heard]
        for id, heard in found
    }


def test_the_verdict_states_the_trade(replay, saved):
    page = written(replay("report", saved.hasty, saved.patient))
    assert headline(page) == (
        "Choose patient over hasty if being cut off is worse for your callers than waiting: it cuts the "
        "caller off in 0% of pauses (against 100%), and answers after 2.80 s on average (against 1.10 s). "
        "Its other clear costs: median wait for the reply 2.80 s (against 1.10 s)."
    )
    assert "Set: calls/set.csv, 20 turn ends and 20 pauses" in page
    assert "This speech is synthetic" not in page
    assert str(saved.hasty.parent) not in page


def test_a_difference_within_noise_wins_nothing(replay, saved, tmp_path):
    def one_better(silence):
        return (patient if silence.id == "s2" else hasty)(silence)

    page = written(replay("report", saved.hasty, write_run(tmp_path, saved.found, one_better)))
    assert "too small to tell one_better from hasty" in headline(page)
    assert ">Wins</dt>" not in page


@pytest.mark.parametrize(("label", "lacking"), [("complete", "pauses"), ("incomplete", "turn ends")])
def test_a_set_of_one_label_says_what_it_lacks(replay, tmp_path, label, lacking):
    found = write_set(tmp_path / "calls", 2, [label])
    page = written(replay("report", *(write_run(tmp_path, found, each) for each in (hasty, patient))))
    assert f"include no {lacking}" in headline(page)


def test_a_users_audio_is_embedded_only_when_asked(replay, saved, tmp_path):
    run = write_run(tmp_path, saved.found.limited(2), hasty)
    assert clips(written(replay("report", run))) == {}
    page = written(replay("report", run, "--audio", "--scenarios", saved.manifest))
    assert clips(page).keys() == {silence.id for silence in saved.found.limited(2).silences}


def test_bundled_audio_is_embedded_unless_declined(replay, tmp_path):
    run = write_run(tmp_path, load_bundled_set("bundled").limited(2), hasty)
    page = written(replay("report", run))
    assert len(clips(page)) == 2
    assert "This speech is synthetic" in page
    assert clips(written(replay("report", run, "--no-audio"))) == {}


def test_each_run_is_heard_in_its_own_condition(replay, saved, tmp_path):
    found = saved.found.limited(1)
    runs = [
        write_run(tmp_path, found, hasty, condition=each)
        for each in ("clean", "phone", "gain:-20", "drop:50")
    ]
    [heard] = clips(written(replay("report", *runs, "--audio", "--scenarios", saved.manifest))).values()
    assert [rate for _, rate in heard] == [16000, 8000, 16000, 16000]
    clean, _, quiet, dropped = (np.mean(samples**2) for samples, _ in heard)
    assert (quiet / clean, dropped / clean) == pytest.approx((0.01, 0.5), rel=0.3)


def test_past_the_cap_the_worst_silences_keep_their_audio(replay, saved, tmp_path, monkeypatch):
    def two_bad(silence):
        return {"s30": hasty(silence), "s31": [*SPEECH, commit(3)]}.get(silence.id, patient(silence))

    monkeypatch.setattr(audio, "MAX_CLIPS", 2)
    run = write_run(tmp_path, saved.found, two_bad)
    page = written(replay("report", run, "--audio", "--scenarios", saved.manifest))
    assert list(clips(page)) == ["s30", "s31"]
    assert "only 2 of 40 silences play" in page


def test_past_the_cap_a_contrast_among_mild_silences_still_gets_audio(replay, saved, tmp_path, monkeypatch):
    def slower_once(silence):
        return patient(silence) if silence.id == "s39" else hasty(silence)

    def slow_at_first(script):
        return lambda silence: [*SPEECH, commit(3)] if silence.id in ("s1", "s3") else script(silence)

    monkeypatch.setattr(audio, "MAX_CLIPS", 3)
    runs = [
        write_run(tmp_path, saved.found, slow_at_first(each), each.__name__) for each in (hasty, slower_once)
    ]
    assert "s39" in clips(written(replay("report", *runs, "--audio", "--scenarios", saved.manifest)))


def test_no_timers_are_worked_out_where_frames_are_lost(saved, tmp_path):
    run = load_run(write_run(tmp_path, saved.found, hasty, condition="drop:10"))
    assert timer_curve(run.blocks(), run.record.settings, 0.8) == []


def test_audio_that_cant_be_vouched_for_is_refused(replay, saved, tmp_path):
    write_set(tmp_path / "other", 3)
    for arguments, words in [
        (["--audio"], "add --scenarios"),
        (["--scenarios", saved.manifest], "add --audio"),
        (["--audio", "--scenarios", "other/set.csv"], "are not those that hasty replayed"),
    ]:
        refused = replay("report", saved.hasty, *arguments)
        assert refused.code == 2
        assert words in refused.err
    assert not Path("report.html").exists()


def test_only_an_earlier_report_is_replaced(replay, saved):
    assert "hasty" in headline(written(replay("report", saved.hasty)))
    assert "patient" in headline(written(replay("report", saved.patient)))
    Path("mine.html").write_text("<p>mine</p>")
    for out in ("mine.html", ".", "mine.html/report.html"):
        assert replay("report", saved.hasty, "--out", out).code == 2
    assert Path("mine.html").read_text() == "<p>mine</p>"


def test_runs_on_different_silences_need_shared(replay, saved, tmp_path):
    fewer = write_run(tmp_path, saved.found.limited(4), patient)
    assert replay("report", saved.hasty, fewer).code == 2
    assert "2 turn ends and 2 pauses" in written(replay("report", saved.hasty, fewer, "--shared"))


def test_too_large_a_page_is_refused(replay, saved, monkeypatch):
    monkeypatch.setattr(report, "MAX_TIMELINES", 79)
    refused = replay("report", saved.hasty, saved.patient)
    assert refused.code == 2
    assert "name fewer runs" in refused.err


def test_the_score_chart_counts_only_a_silences_own_scores(saved, tmp_path):
    def scoring(silence):
        own = score(0.3, 0.8 if silence.is_turn_end else 0.1)
        return [
            score(-1.9, 0.5),
            *SPEECH,
            own,
            *([commit(0.3)] if silence.is_turn_end else RESUMES[:1]),
            score(3, 0.5),
        ]

    run = load_run(write_run(tmp_path, saved.found, scoring))
    ends, pauses, threshold = scores_by_silence(run, run.blocks()).data
    assert [(box.x, box.median) for box in (ends, pauses)] == [(("0.2",), (0.8,)), (("0.2",), (0.1,))]
    assert threshold.y == (0.5,)


def test_the_timers_curve_agrees_with_replayed_timers(replay):
    quick = ("--limit", 6, "--paced", 0, "--cpu-scale", 0, "--jobs", 1, "--json")
    timers = replay("--baseline", "timer:0.5", "--analyzer", "timer:1.2", *quick).runs
    run = load_run(timers[0]["dir"])
    curve = {point.seconds: point for point in timer_curve(run.blocks(), run.record.settings, 0.8)}
    for seconds, replayed in zip((0.5, 1.2), timers, strict=True):
        assert curve[seconds].split_rate == pytest.approx(replayed["split_rate"])
        assert curve[seconds].response_s == pytest.approx(replayed["response_s"]["mean"], abs=0.021)


def test_a_rule_with_many_points_is_described_by_its_first_and_last():
    rule = {"points": [n / 10 for n in range(2, 21)], "backstop_s": 3}
    assert "at 0.2 to 2 s of silence" in describe_analyzer({"kind": "streaming", "rule": rule})


def test_a_fitted_rule_that_never_asks_its_model_is_described_as_a_timer():
    described = describe_analyzer({"kind": "streaming", "rule": {"points": [], "backstop_s": 1.2}})
    assert described == "No model. Ends the turn after 1.2 s of silence."
