import csv
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenarios import manifest, table
from scenarios.errors import ScenarioError
from scenarios.manifest import parse_manifest, read_manifest, write_manifest
from scenarios.silence import Silence
from tests.scenarios.recordings import record

HEADER = "audio,t,label,gap_s\n"
CLEAN = HEADER + "calls/a.wav,83.4,complete,\ncalls/a.wav,13.195,incomplete,0.5\n"
PUBLISHED = (
    "meeting,speaker,channel,t,label,gap_s,b_onset_s,a_turn_s\nXY1,C,2,1.500,incomplete,0.300,,1.200\n"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests").resolve()
    record(folder / "calls/a.wav", np.zeros(100 * 8_000, np.int16), 8_000)
    record(folder / "stereo.wav", np.zeros((16_000, 2)), 8_000)
    record(folder / "empty.wav", np.zeros(0))
    (folder / "notes.wav").write_text("not audio")
    return folder


def saved(folder, text, encoding="utf-8"):
    path = folder / "m.csv"
    path.write_bytes(text.encode(encoding))
    return path


def refusal(path):
    with pytest.raises(ScenarioError) as error:
        read_manifest(path)
    return str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".4", ",4").replace(".1", ",1").replace(".5", ",5"),
        CLEAN.upper(),
        'Calls of "May; by hand,,,\n\n' + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("complete,\n", "complete\n" + HEADER),
        CLEAN.replace("calls/", ".\\calls\\"),
        CLEAN.replace("calls/", "C:\\Users\\me\\calls\\"),
        CLEAN.replace("83.4", "1:23.4").replace("13.195", "00:00:13.195").replace("0.5", "500 ms"),
        CLEAN.replace("incomplete", "Hold").replace("complete,", "Turn end,N/A"),
        "Label,Notes,Time (s),File,Gap (s)\nend,x,83.4s,calls/a.wav,-\npause,,13.195,calls/a.wav,.5\n",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(folder, text):
    audio = folder / "calls/a.wav"
    silences = read_manifest(saved(folder, text))
    if (folder / "CALLS").exists() and text.isupper():
        pytest.skip("this file system ignores case, so names keep the manifest's spelling")
    assert silences == [
        Silence("calls/a.wav@83.400", audio, 83.4, "complete", group="calls/a.wav"),
        Silence("calls/a.wav@13.195", audio, 13.195, "incomplete", gap_s=0.5, group="calls/a.wav"),
    ]


def test_optional_columns_are_read(folder):
    text = (
        'audio,t,label,channel,a_turn_s,id,group,text,tags\nstereo.wav,1,end,Right,0.8,x,g,"a, b","p; q|r,s"'
    )
    assert read_manifest(saved(folder, text)) == [
        Silence("x", folder / "stereo.wav", 1, "complete", None, None, 0.8, 1, "g", "a, b", tuple("pqrs"))
    ]


def test_default_ids_tell_channels_apart_and_hold_no_absolute_path(folder, tmp_path):
    rows = "".join(f"{folder}/stereo.wav,1,end,{channel}\n" for channel in (0, 1))
    silences = read_manifest(saved(tmp_path, "audio,t,label,channel\n" + rows))
    assert [s.id for s in silences] == [f"{folder.name}/stereo.wav:{channel}@1.000" for channel in (0, 1)]


@pytest.mark.parametrize(
    ("cell", "other", "seconds"),
    [
        ("1,234", "0,5", 1.234),
        ("1.234", "0.5", 1.234),
        ("1.234,5", "0,5", 1234.5),
        ("1,234.5", "0.5", 1234.5),
    ],
)
def test_other_times_settle_the_decimal_mark(folder, cell, other, seconds):
    assert parse_manifest(saved(folder, f'{HEADER}a.wav,"{cell}",pause,"{other}"'))[0].t == seconds


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.wav,1,end,", "gone.wav' not found"),
        (f"{'x' * 300}.wav,1,end,", "not found"),
        (",1,end,", "audio is empty"),
        ("notes.wav,1,end,", "can't read 'notes.wav'"),
        ("empty.wav,0,end,", "holds no audio"),
        ("stereo.wav,1,end,", "has 2 channels"),
        ("calls/a.wav,101,end,", "past the end of 'a.wav' (100.00 s): check"),
        ("calls/a.wav,13195,end,", "milliseconds, write 13.195"),
        ("calls/a.wav,1,pause,300", "milliseconds, write 0.3"),
        ("calls/a.wav,1,end,2900", "milliseconds, write 2.9"),
        ("calls/a.wav,1,pause,", "a pause needs gap_s"),
        ("calls/a.wav,1,pause,0", "a pause needs gap_s"),
        ("calls/a.wav,-1,end,", "negative"),
        ("calls/a.wav,nan,end,", "t has no value"),
        ("calls/a.wav,1e999,end,", "not a time"),
        ("calls/a.wav,1:75,end,", "not a time"),
        ('calls/a.wav,"1,234",pause,0.5', "ambiguous"),
        ('calls/a.wav,1.234,pause,"0,5"', "ambiguous"),
        ("calls/a.wav,1,\x1b[2J,", r"label '\x1b[2J' is unknown"),
        ("calls/a.wav,1,pause,1,5", "more cells than the header"),
        ('calls/a.wav,1,"end,\ncalls/a.wav,2,end,', "quotation marks"),
    ],
)
def test_a_single_fault_is_one_line_with_its_place_and_cause(folder, row, cause):
    message = refusal(saved(folder, HEADER + row))
    assert "m.csv, line 2: " in message
    assert cause in message
    assert message.isprintable()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no header"),
        (HEADER, "has no rows"),
        ("audio;t;kind\na.wav;1;end", "has no label column"),
        ("audio,t,label,T\n", "two columns are read as t"),
        ("audio,t,label,b_onset_ms\n", "did you mean b_onset_s"),
        (HEADER + "café.wav,1,end,", "line 2: not UTF-8"),
    ],
)
def test_an_unusable_file_is_refused_in_one_line(folder, text, cause):
    message = refusal(saved(folder, text, "cp1252"))
    assert cause in message
    assert message.isprintable()


def test_a_missing_manifest_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "gone.csv")


def test_every_bad_row_is_reported_at_once_by_its_line_in_the_file(folder):
    text = """Title
audio,t,label,text
calls/a.wav,1,end,"two
lines"

gone.wav,1,end
calls/a.wav,500,maybe
calls/a.wav,1.0,end
gone.wav,2,end
"""
    head, missing, two_faults, duplicate = refusal(saved(folder, text)).splitlines()
    assert head.endswith("has 4 bad rows:")
    assert re.match(r"  lines 6, 9: .*not found", missing)
    assert re.match(r"  line 7: label 'maybe'.*past the end", two_faults)
    assert re.match(r"  line 8: duplicate id .*line 3", duplicate)


def test_a_long_report_is_capped_and_counts_the_rest(folder):
    lines = refusal(saved(folder, HEADER + "".join(f"{i}.wav,1,end,\n" for i in range(80)))).splitlines()
    assert (len(lines), lines[-1]) == (52, "  and 30 more")


@pytest.mark.parametrize(("limit", "size"), [("MAX_ROWS", 2), ("MAX_BYTES", len(CLEAN))])
def test_a_manifest_is_read_up_to_each_limit_and_refused_past_it(folder, monkeypatch, limit, size):
    monkeypatch.setattr(table, limit, size)
    assert len(read_manifest(saved(folder, CLEAN))) == 2
    assert "split it" in refusal(saved(folder, CLEAN + "calls/a.wav,1,end,"))


def test_each_recording_is_opened_once(folder, monkeypatch):
    opened = []
    probe = manifest.probe
    monkeypatch.setattr(manifest, "probe", lambda path: opened.append(path) or probe(path))
    read_manifest(saved(folder, CLEAN))
    assert opened == [folder / "calls/a.wav"]


@given(st.text(st.sampled_from('calls/a.wv019,;:"\\\n\r\0\x1b -e'), max_size=60))
def test_any_text_gives_silences_or_a_clean_message(folder, text):
    try:
        assert read_manifest(saved(folder, CLEAN + text))[0].t == 83.4
    except ScenarioError as error:
        assert all(line.isprintable() for line in str(error).split("\n"))


@pytest.mark.parametrize("layout", ["", "XY1/audio", "amicorpus/XY1/audio"])
def test_the_published_form_finds_headset_files(folder, tmp_path, layout):
    audio = record(tmp_path.resolve() / layout / "XY1.Headset-2.wav", np.zeros((32_000, 2)))
    expected = [Silence("XY1.C@1.500", audio, 1.5, "incomplete", 0.3, None, 1.2, channel=0, group="XY1")]
    assert read_manifest(saved(tmp_path, PUBLISHED)) == expected
    assert read_manifest(saved(folder, PUBLISHED), audio_dir=tmp_path) == expected


def test_published_rows_parse_before_any_audio_exists(tmp_path):
    (silence,) = parse_manifest(saved(tmp_path, PUBLISHED))
    assert (silence.group, silence.audio.name) == ("XY1", "XY1.Headset-2.wav")


texts = st.text(st.sampled_from("=+-@'\",;\t\r\n aé"), min_size=1, max_size=8).map(str.strip).filter(bool)
times = st.floats(0.001, 60)


@given(
    text=texts,
    t=times,
    gap_s=times,
    b_onset_s=st.none() | st.floats(-5, 50),
    channel=st.sampled_from([None, 0]),
)
def test_a_written_manifest_reads_back_and_holds_no_formula(folder, text, t, gap_s, b_onset_s, channel):
    audio, path = folder / "calls/a.wav", folder / "out/written.csv"
    silence = Silence(text, audio, t, "incomplete", gap_s, b_onset_s, t, channel, text, text, ("=a", "b c"))
    write_manifest(path, [silence])

    assert read_manifest(path) == [silence]
    with path.open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["audio"] == "../calls/a.wav"
    assert not {row[column][0] for column in ("id", "group", "text", "tags")} & set("=+-@\t\r")


def test_an_interrupted_write_leaves_the_old_manifest(tmp_path):
    def silences():
        yield Silence("a", tmp_path / "a.wav", 1, "complete")
        raise KeyboardInterrupt

    path = saved(tmp_path, CLEAN)
    with pytest.raises(KeyboardInterrupt):
        write_manifest(path, silences())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], CLEAN)


def test_the_manifest_in_the_docs_parses(tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/scenarios.md").read_text(encoding="utf-8")
    example = re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1]
    assert [(s.t, s.is_turn_end) for s in parse_manifest(saved(tmp_path, example))] == [
        (4.2, False),
        (83.4, True),
    ]


@pytest.mark.parametrize(
    ("paths", "groups"),
    [
        (["/data/a/audio/call.wav", "/data/b/audio/call.wav"], ["a/audio/call.wav", "b/audio/call.wav"]),
        (["/home/ann/call.wav", "/Users/bo/calls/a.wav"], ["call.wav", "calls/a.wav"]),
        (["/home/ann/call.wav", "/home/bo/call.wav"], ["~1/call.wav", "~2/call.wav"]),
    ],
)
def test_recordings_elsewhere_get_names_that_differ_and_name_nobody(tmp_path, paths, groups):
    (tmp_path / "a.csv").write_text("audio,t,label\n" + "".join(f"{path},1,end\n" for path in paths))
    silences = manifest.parse_manifest(tmp_path / "a.csv")
    assert [(silence.group, silence.id) for silence in silences] == [
        (name, f"{name}@1.000") for name in groups
    ]
