import numpy as np
import pytest
import soundfile
import soxr

from scenarios.audio import probe, read_audio
from scenarios.errors import ScenarioError
from tests.scenarios.recordings import record, talk


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate", "tolerance"),
    [
        ("wav", "PCM_16", 16_000, 0),
        ("wav", "PCM_24", 11_025, 1e-5),
        ("wav", "FLOAT", 44_100, 1e-5),
        ("wav", "ULAW", 8_000, 1e-5),
        ("wav", "ALAW", 8_000, 1e-5),
        ("flac", "PCM_16", 48_000, 1e-5),
        ("ogg", "VORBIS", 22_050, 1e-5),
        ("ogg", "OPUS", 16_000, 5e-3),
        ("mp3", None, 8_000, 1e-4),
        ("mp3", None, 44_100, 1e-4),
    ],
)
def test_a_part_matches_the_whole_file_resampled(tmp_path, capfd, suffix, subtype, rate, tolerance):
    samples = talk(5, (0.5, 2.2), (2.6, 4), rate=rate)
    path = record(tmp_path / f"a.{suffix}", samples, rate, subtype=subtype)
    whole = soxr.resample(soundfile.read(path, dtype="float32")[0], rate, 16_000)

    assert probe(path).duration_s == pytest.approx(5, abs=0.01)
    for start in (0, 33_333, 51_001):
        part = read_audio(path, start, start + 16_000)
        assert part.dtype == np.float32
        np.testing.assert_allclose(part, whole[start : start + 16_000], rtol=0, atol=tolerance)
    assert capfd.readouterr().err == ""


def test_only_the_samples_needed_are_decoded(tmp_path, monkeypatch):
    path = record(tmp_path / "long.wav", np.zeros(8_000 * 600, np.int16), 8_000)
    decoded = []
    read = soundfile.SoundFile.read

    def counted(*arguments, **options):
        decoded.append(read(*arguments, **options))
        return decoded[-1]

    monkeypatch.setattr(soundfile.SoundFile, "read", counted)
    assert len(read_audio(path, 300 * 16_000, 301 * 16_000)) == 16_000
    assert sum(map(len, decoded)) <= 2 * 8_000


def test_a_part_stops_where_the_recording_does(tmp_path):
    path = record(tmp_path / "a.wav", talk(1, rate=8_000), 8_000)
    assert [len(read_audio(path, start, 99_999)) for start in (0, 15_000, 20_000)] == [16_000, 1_000, 0]


def test_channels_are_picked_and_never_mixed(tmp_path):
    path = record(tmp_path / "a.wav", np.tile([0.125, 0.25, 0.5], (100, 1)))
    assert [set(read_audio(path, channel=channel)) for channel in range(3)] == [{0.125}, {0.25}, {0.5}]
    with pytest.raises(ScenarioError, match="has 3 channels"):
        read_audio(path)
    with pytest.raises(ScenarioError, match="no channel 3"):
        read_audio(path, channel=3)


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
def test_a_half_copied_file_is_caught_when_probed(tmp_path, suffix):
    path = record(tmp_path / f"a.{suffix}", talk(10, (0, 10)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ScenarioError, match=f"a.{suffix}"):
        probe(path)


def test_a_rate_below_the_limit_is_refused(tmp_path):
    with pytest.raises(ScenarioError, match="4000 Hz"):
        probe(record(tmp_path / "a.wav", np.zeros(100), 4_000))
