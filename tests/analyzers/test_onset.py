import numpy as np
import pytest

from analyzers.onset import OnsetWatch, onset_threshold, sounds_before


def heard(rate, *stretches, offset=0.0):
    """Noise at each (seconds, dBFS)."""
    rng = np.random.default_rng(0)
    parts = [rng.standard_normal(round(seconds * rate)) * 10 ** (db / 20) for seconds, db in stretches]
    return np.concatenate(parts).astype(np.float32) + np.float32(offset)


def watched(audio, rate, vad_stops_s, frame_s=0.02):
    """`starting` at the VAD's stop and after each later frame, by time."""
    watch, size, found = OnsetWatch(rate), round(frame_s * rate), {}
    for end in range(size, len(audio) + 1, size):
        watch.append(audio[end - size : end], end <= round(vad_stops_s * rate))
        if end >= round(vad_stops_s * rate):
            found[round(end / rate, 2)] = watch.starting
    return found


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize(("speech", "background"), [(-20, -200), (-20, -35), (-50, -80)])
def test_a_sound_counts_from_its_first_frame_until_a_fifth_of_a_second_after_it(rate, speech, background):
    audio = heard(rate, (3, speech), (0.6, background), (0.1, speech - 5), (0.5, background), offset=0.01)
    starting = [at for at, flag in watched(audio, rate, 3.2).items() if flag]
    assert (starting[0], starting[-1], len(starting)) == (3.62, 3.88, 14)


def test_a_sound_far_below_the_speech_does_not_count():
    audio = heard(16000, (3, -20), (0.6, -200), (0.5, -55))
    assert not any(watched(audio, 16000, 3.2).values())


@pytest.mark.parametrize("frame_s", [0.01, 0.02, 0.1])
def test_recorded_audio_gives_the_answers_of_the_live_stream(frame_s):
    audio = heard(8000, (0.8, -20), (0.5, -60), (0.07, -40), (0.4, -60), (0.2, -25))
    live = watched(audio, 8000, 1.0, frame_s)
    positions = np.rint(np.array(list(live)) * 8000).astype(int)
    offline = sounds_before(audio, 8000, positions, onset_threshold(audio[:8000], 8000))
    assert offline.tolist() == list(live.values())
    assert len(set(offline)) == 2
