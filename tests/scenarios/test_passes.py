from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from scenarios.conditions import Condition, parse_condition
from scenarios.passes import Pass, Playback, plan_passes
from scenarios.silence import Silence
from scenarios.window import read_window

AS_RECORDED = Playback(Condition(as_recorded=True))
SECONDS = 120


@pytest.fixture(scope="module", params=[8000, 16000])
def ramp(request, tmp_path_factory):
    """Each sample's value is its time in the recording, in hundredths of a second."""
    path = tmp_path_factory.mktemp("passes") / "ramp.wav"
    soundfile.write(
        path, (np.arange(SECONDS * request.param) * 100 // request.param).astype(np.int16), request.param
    )
    return path


def pause(t, gap_s=0.5, audio=None, **labels):
    return Silence(f"p{t}", audio, t, "incomplete", gap_s, **labels)


def turn_end(t, gap_s=None, b_onset_s=None, audio=None, **labels):
    return Silence(f"e{t}", audio, t, "complete", gap_s, b_onset_s, **labels)


def planned(*silences, **options):
    return sorted(each.indices for each in plan_passes(silences, **options))


def recorded_at(audio, played_s):
    return audio.samples[round(played_s * audio.sample_rate)] / 100


def test_silences_share_a_pass_where_their_windows_overlap_on_one_channel():
    silences = pause(22), pause(10), turn_end(34.7), pause(11, channel=1), pause(12, audio="other.wav")
    assert planned(*silences) == [(1, 0), (2,), (3,), (4,)]
    assert planned(*silences, isolated=True) == [(0,), (1,), (2,), (3,), (4,)]


@pytest.mark.parametrize("labels", [{}, {"gap_s": 3}, {"b_onset_s": 2.5}])
def test_speech_that_the_labels_put_inside_a_turn_ends_silence_gets_a_pass_of_its_own(labels):
    assert planned(turn_end(10, **labels), pause(12)) == [(0,), (1,)]


def test_a_long_call_is_cut_at_turn_ends_and_a_monologue_wherever_it_must_be():
    call = [turn_end(t, 2, 1) if t % 20 == 0 else pause(t) for t in range(5, 3605, 5)]
    passes = plan_passes(call)
    assert all(each.silences[-1].is_turn_end for each in passes)
    assert max(map(Playback().longest_s, passes)) < 120
    assert max(map(Playback().longest_s, plan_passes([pause(t) for t in range(5, 3605, 5)]))) < 200


@pytest.mark.parametrize(
    ("labels", "taken_up_s"),
    [
        ({"gap_s": 1.0}, 21),
        ({"gap_s": 2.5, "b_onset_s": 0.8}, 22),
        ({"gap_s": 9.0, "b_onset_s": 0.8}, 28.5),
        ({"gap_s": 9.0}, 28.5),
        ({"b_onset_s": 0.8}, 20.8),
        # The next label is the other speaker's, on the same channel.
        ({"gap_s": 30.0, "b_onset_s": 0.8}, 20.8),
    ],
)
def test_the_caller_waits_out_a_window_and_then_goes_on(ramp, labels, taken_up_s):
    end = turn_end(20, audio=ramp, **labels)
    audio = AS_RECORDED.audio(Pass.of(end, pause(31, audio=ramp)))
    _, after = audio.pieces
    assert audio.sample_rate == soundfile.info(ramp).samplerate
    assert after.start == pytest.approx(taken_up_s)
    assert 3.6 <= round(after.played_at - audio.ends_s[0], 3) < 3.76
    # Room tone is made from the silence itself, so nothing recorded after anyone speaks is in it.
    waiting = audio.samples[audio.offsets[0] : round(after.played_at * audio.sample_rate)] / 100
    assert 19.98 <= waiting.min() <= waiting.max() <= 20 + min(3.6, *labels.values())


@given(
    st.lists(
        st.tuples(
            st.integers(1, 130),
            st.booleans(),
            st.none() | st.integers(1, 130),
            st.none() | st.integers(0, 40),
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([3.6, 5.3]),
)
def test_every_label_is_played_once_at_its_own_moment_of_the_recording(ramp, rows, wait_s):
    silences, t = [], 0.0
    for step, is_end, gap, onset in rows:
        t = round(t + step / 10, 1)
        gap_s, onset_s = (None if each is None else each / 10 for each in (gap, onset))
        silences.append(turn_end(t, gap_s, onset_s, ramp) if is_end else pause(t, gap_s or 0.3, ramp))
    playback = Playback(AS_RECORDED.condition, wait_s=wait_s)
    passes = plan_passes(silences)
    assert sorted(index for each in passes for index in each.indices) == list(range(len(silences)))
    for one_pass in passes:
        audio = playback.audio(one_pass)
        assert len(audio.samples) / audio.sample_rate <= playback.longest_s(one_pass) + 0.16 * len(rows)
        for silence, end_s in zip(audio.silences, audio.ends_s, strict=True):
            assert recorded_at(audio, end_s - 0.005) == pytest.approx(silence.t, abs=0.011)
        assert all(first.stop <= second.start for first, second in pairwise(audio.pieces))


def test_a_pass_of_one_silence_is_its_window_and_levelled_audio_is_at_16_khz(ramp):
    end = turn_end(20, 2, 1, ramp)
    audio = Playback().audio(Pass.of(end))
    assert audio.sample_rate == 16000
    assert np.array_equal(audio.samples, read_window(end).samples)


def test_a_long_pause_is_watched_until_the_caller_can_be_heard_again():
    assert [Playback().watched_s(each) for each in (pause(9, 1), pause(9, 3.5), turn_end(9, 8))] == [
        3.6,
        4.5,
        3.6,
    ]


@pytest.mark.parametrize("condition", ["noise:5", "babble:5", "phone", "gain:-6"])
def test_conditions_apply_at_the_recordings_own_rate(ramp, condition):
    one_pass = Pass.of(turn_end(20, 2, 1, ramp), pause(25, audio=ramp))
    plain, changed = (
        AS_RECORDED.audio(one_pass),
        Playback(parse_condition(f"as-recorded+{condition}")).audio(one_pass),
    )
    assert changed.sample_rate == (8000 if condition == "phone" else plain.sample_rate)
    assert changed.ends_s == pytest.approx(plain.ends_s)
    assert not np.array_equal(changed.samples, plain.samples)


def test_each_silence_of_a_pass_has_its_own_dropout_and_a_report_hears_it(ramp):
    silences = [pause(20, audio=ramp), pause(30, audio=ramp)]
    windows = Playback(parse_condition("as-recorded+dropout:1")).windows(silences, {"p30"})
    [(silence, window)] = windows
    assert (silence.id, window.offset / window.sample_rate) == ("p30", 9)
    lost = np.flatnonzero(window.samples[window.offset - window.sample_rate :] == 0) / window.sample_rate - 1
    assert -0.32 <= lost[0] <= 0.7
    assert lost[-1] - lost[0] == pytest.approx(1, abs=0.03)
