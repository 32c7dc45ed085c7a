import os
from functools import partial

import numpy as np
import pytest
import soundfile
import soxr

from scenarios.audio import probe, read_audio
from scenarios.errors import ScenarioError
from tests.scenarios.recordings import CODECS, encode, record, talk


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


def test_a_stretch_that_is_read_again_is_neither_stale_nor_shared(tmp_path):
    path = record(tmp_path / "a.wav", np.full(1600, 0.25))
    read_audio(path)[:] = 0
    assert set(read_audio(path)) == {0.25}
    record(path, np.full(1600, 0.5))
    os.utime(path, ns=(0, 0))
    assert set(read_audio(path)) == {0.5}


def test_only_the_samples_needed_are_decoded(tmp_path, monkeypatch):
    path = record(tmp_path / "long.wav", np.zeros(8_000 * 600, np.int16), 8_000)
    probe(path)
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


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "webm", "m4a"])
def test_a_half_copied_file_is_caught_when_probed(tmp_path, suffix):
    path = (encode if suffix in CODECS else record)(tmp_path / f"a.{suffix}", talk(10, (0, 10)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ScenarioError, match=f"a.{suffix}"):
        probe(path)


def with_length(path, samples, size):
    data = record(path, samples).read_bytes()
    path.write_bytes(data[:40] + size.to_bytes(4, "little") + data[44:])


def joined(path, samples):
    halves = zip(np.split(samples, 2), (48_000, 24_000), strict=True)
    path.write_bytes(b"".join(encode(path, half, rate).read_bytes() for half, rate in halves))


def with_latin1_tag(path, samples):
    path.write_bytes(encode(path, samples).read_bytes().replace(b"Lavf", b"L\xe4vf"))


AWKWARD = {
    "latin-1 tag.m4a": with_latin1_tag,
    "a.m4a": encode,
    "live.webm": partial(encode, live="1"),
    "gaps.webm": partial(encode, unsent=(3, 6)),
    "gaps.ogg": partial(encode, unsent=(3, 6), page_duration="20000"),
    "no length frame.mp3": partial(encode, write_xing="0"),
    "joined.mp3": joined,
    "stale.wav": partial(with_length, size=32_000),
    "zero.wav": partial(with_length, size=0),
    "piped.wav": partial(with_length, size=2**32 - 1),
    "gsm.wav": partial(record, subtype="GSM610"),
    "float.wav": lambda path, samples: record(path, samples * 32768, subtype="FLOAT"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_what_recorders_really_write_is_read_whole_and_in_time(tmp_path, capfd, name):
    AWKWARD[name](path := tmp_path / name, talk(10, (0, 2), (8, 9)))
    assert probe(path).duration_s == pytest.approx(10, abs=0.15)
    part = read_audio(path, 7 * 16_000)
    loud = np.flatnonzero(np.abs(part) > 0.1) / 16_000
    assert (loud[0], loud[-1]) == pytest.approx((1, 2), abs=0.1)
    assert part[20_000:30_000].std() == pytest.approx(0.2 / 2**0.5, rel=0.15)
    assert capfd.readouterr().err == ""


def test_joined_ogg_files_and_playlists_are_refused(tmp_path):
    path = record(tmp_path / "a.ogg", talk(1))
    (tmp_path / "joined.ogg").write_bytes(path.read_bytes() * 2)
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile a.ogg\n")
    for name in ("joined.ogg", "list.mp3"):
        with pytest.raises(ScenarioError, match=name):
            probe(tmp_path / name)


def test_a_rate_below_the_limit_is_refused(tmp_path):
    with pytest.raises(ScenarioError, match="4000 Hz"):
        probe(record(tmp_path / "a.wav", np.zeros(100), 4_000))
