from pathlib import Path

import numpy as np
import pytest
from praatio import textgrid

from scenarios.errors import ScenarioError
from scenarios.importers.label_formats import read_textgrid
from scenarios.manifest import read_manifest
from tests.importing.imports import imported, outcomes, refusal
from tests.scenarios.recordings import record

SPEECH = {"caller": [(0.5, 2.5), (3.25, 5.5)], "agent": [(6.5, 9.0)]}
ROWS = [(name, start, end) for name, spans in SPEECH.items() for start, end in spans]
EXPECTED = [(2.5, "incomplete", 0.75, 4.0), (5.5, "complete", None, 1.0)]
AUDACITY = "".join(f"{start:f}\t{end:f}\t{name}\n" for name, start, end in ROWS)


def rttm(recording="call"):
    return "".join(f"SPEAKER {recording} 1 {a} {b - a} <NA> <NA> {name} <NA> <NA>\n" for name, a, b in ROWS)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def write_grid(name, tiers, text="café au lait", form="long_textgrid", encoding="utf-8"):
    grid = textgrid.Textgrid()
    for tier, spans in tiers.items():
        grid.addTier(textgrid.IntervalTier(tier, [(*span, text) for span in spans], 0, 10))
    grid.addTier(textgrid.PointTier("notes", [(1.0, "cough")], 0, 10))
    grid.save(name, form, includeBlankSpaces=True)
    Path(name).write_text(Path(name).read_text("utf-8"), encoding)
    return name


def quiet(name, seconds=10, channels=1):
    return record(Path(name), np.zeros((8_000 * seconds, channels)), 8_000)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.rttm", rttm()),
        ("a.RTTM", "\ufeff;; made on Windows\r\n\r\n" + rttm().replace("\n", "\r\n").replace(" ", "\t")),
        ("a.rttm", "SPKR-INFO call 1 <NA> <NA> <NA> unknown agent <NA>\n" + rttm().replace(" <NA>\n", "\n")),
        ("a.txt", AUDACITY),
        ("a.txt", AUDACITY.replace(".", ",").replace("caller", "Caller", 1)),
        ("a.txt", AUDACITY + "\\\t200.0\t3400.0\n3.0\t3.0\ta point\n2.6\t3.1\tcaller: [cough]\n"),
    ],
)
def test_label_files_as_tools_save_them_give_the_same_silences(replay, name, text):
    audio = quiet("other name.flac", channels=2)
    imported(replay, audio, "--labels", write(name, text), "--user", "CALLER", "--user-channel", "right")
    silences = read_manifest(Path("silences.csv"))
    assert outcomes(silences) == EXPECTED
    assert {(silence.audio.name, silence.channel) for silence in silences} == {(audio.name, 1)}


@pytest.mark.parametrize(("form", "encoding"), [("long_textgrid", "utf-16"), ("short_textgrid", "utf-8-sig")])
def test_a_textgrid_has_a_tier_for_each_speaker(replay, form, encoding):
    grid = write_grid(
        "call.TextGrid", SPEECH | {"topic": [(0, 10)]}, "<UNSURE>café</UNSURE> noir", form, encoding
    )
    _, silences = imported(replay, grid, "--user", "caller", "--ignore", "topic")
    assert outcomes(silences) == EXPECTED
    assert silences[0].text == "café noir"


def test_files_of_one_speaker_each_are_joined_and_the_missing_audio_is_named(replay):
    for day in (1, 2):
        for name, spans in SPEECH.items():
            write_grid(f"day{day}_{name}.TextGrid", {name.title(): spans})
    quiet("day1_agent.wav")
    summary, silences = imported(replay, ".", "--user", "caller")
    assert outcomes(silences) == EXPECTED * 2
    assert [Path(path).name for path in summary["missing_audio"]] == ["day1_caller.wav", "day2_caller.wav"]
    assert "until its audio is there" in replay("import", ".", "--user", "caller").err


def test_one_rttm_serves_a_folder_of_recordings(replay):
    quiet("calls/a.wav"), quiet("calls/b.flac"), quiet("calls/unlabelled.wav")
    labels = write("all.rttm", rttm("a") + rttm("b") + rttm("elsewhere"))
    summary, silences = imported(replay, "calls", "--labels", labels, "--user", "caller")
    assert [silence.audio.name for silence in silences] == ["a.wav", "a.wav", "b.flac", "b.flac"]
    first, second = summary["skipped"]
    assert "elsewhere" in first["reason"] and second["file"] == "calls/unlabelled.wav"


def test_a_recording_takes_the_labels_in_its_own_folder(replay):
    quiet("b/call.wav"), write("b/call.rttm", rttm()), write("a/call.rttm", rttm().replace("6.5", "7.5"))
    summary, silences = imported(replay, ".", "--user", "caller")
    assert (outcomes(silences), summary["skipped"][0]["file"]) == (EXPECTED, "a/call.rttm")


def test_rttm_files_with_the_same_recording_id_stay_apart(replay):
    files = [write(f"{name}.rttm", rttm("waveform")) for name in "ab"]
    assert [silence.group for silence in imported(replay, *files, "--user", "caller")[1]] == list("aabb")


def test_labels_past_the_end_of_the_recording_are_left_out(replay):
    quiet("call.wav", seconds=4)
    summary, silences = imported(replay, write("call.rttm", rttm()), "--user", "caller")
    assert (outcomes(silences), summary["left_out"]) == (EXPECTED[:1], {"past_audio": 1})


def test_a_conversation_with_nothing_to_label_is_named_and_stops_no_other(replay):
    voicemail = "SPEAKER voicemail 1 1 8 <NA> <NA> caller <NA> <NA>\n"
    labels = write("all.rttm", rttm() + voicemail + rttm("transfer").replace("caller", "callr"))
    summary, silences = imported(replay, labels, "--user", "caller")
    assert outcomes(silences) == EXPECTED
    first, second = (entry["reason"] for entry in summary["skipped"])
    assert (
        "in voicemail, it labels only 'caller'" in first and "in transfer, its speakers are 'callr'" in second
    )


def test_the_speakers_are_shown_so_that_a_misspelt_one_is_noticed(replay):
    printed = replay("import", write("call.txt", AUDACITY + "10\t12\tcallr\n"), "--user", "caller").out
    rows = [line.split() for line in printed.splitlines()]
    assert ["caller", "user", "1", "4"] in rows and ["callr", "other", "side", "1", "2"] in rows


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("xmax = 0.5 ", "xmax = 5.0000001e-01 "),
        ("café", 'item [2]: ""so"" ! 3'),
        ('"notes"', '"agent"'),
        ("xmin = 0.5 ", "xmin = 0.5 ! 7 was wrong"),
    ],
)
def test_details_of_a_textgrid_that_change_no_label_are_no_obstacle(replay, old, new):
    text = Path(write_grid("call.TextGrid", SPEECH)).read_text()
    assert old in text
    grid = write("call.TextGrid", text.replace(old, new))
    assert outcomes(imported(replay, grid, "--user", "caller")[1]) == EXPECTED


def test_a_textgrid_may_start_before_zero(replay):
    text = Path(write_grid("call.TextGrid", SPEECH)).read_text().replace("xmin = 0.5 ", "xmin = -0.5 ")
    assert imported(replay, write("call.TextGrid", text), "--user", "caller")[1][0].turn_s == 2.5


@pytest.mark.parametrize("in_one_file", [False, True])
def test_an_aligners_tiers_are_named_for_their_level(replay, in_one_file):
    tiers = {name: {"words": spans, "phones": spans} for name, spans in SPEECH.items()}
    if in_one_file:
        tiers = {"all": {f"{name} - {level}": SPEECH[name] for name in SPEECH for level in tiers[name]}}
    files = [write_grid(f"day1_{name}.TextGrid", grid) for name, grid in tiers.items()]
    assert outcomes(imported(replay, *files, "--user", "caller")[1]) == EXPECTED


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_that_was_cut_anywhere_is_refused(tmp_path, form):
    path = Path(write_grid(str(tmp_path / "call.TextGrid"), SPEECH, form=form))
    whole = path.read_text().rstrip()
    for length in range(0, len(whole), 7):
        path.write_text(whole[:length])
        with pytest.raises(ScenarioError):
            read_textgrid(path)


def test_every_bad_line_is_reported_at_once(replay):
    text = AUDACITY + "#VALUE!\t4\tagent\n9\t8\tagent\n9\t9.5\n-1\t2\tagent\n"
    report = refusal(replay, write("call.txt", text), "--user", "caller")
    assert [line.split(":")[0].strip() for line in report.splitlines()[1:]] == [
        f"line {n}" for n in (4, 5, 6, 7)
    ]


@pytest.mark.parametrize(
    ("name", "text", "users", "cause"),
    [
        ("a.rttm", rttm(), [], "are 'caller', 'agent'"),
        ("a.rttm", rttm(), ["caller", "agnet"], "no speaker 'agnet'"),
        ("a.rttm", rttm().replace("agent", "caller"), ["caller"], "labels only 'caller'"),
        ("a.rttm", rttm().replace("agent", "agent two"), ["caller"], "line 3: not an RTTM line"),
        ("a.rttm", rttm()[:-12], ["caller"], "a.rttm is cut short"),
        ("a.txt", AUDACITY + "9.5\t12\tcal", ["caller"], "a.txt is cut short"),
        ("a.rttm", "", ["caller"], "labels no speech"),
        ("a.TextGrid", "File type", ["caller"], "as a TextGrid"),
        ("a.docx", "", ["caller"], "nothing to import in a.docx"),
    ],
)
def test_labels_that_cannot_be_used_are_refused_in_one_line(replay, name, text, users, cause):
    (line,) = refusal(replay, write(name, text), *(f"--user={user}" for user in users)).splitlines()
    assert cause in line


def test_a_different_manifest_is_kept_and_another_file_is_never_replaced(replay):
    command = (write("call.rttm", rttm()), "--user", "caller")
    imported(replay, *command)
    assert imported(replay, *command)[0]["earlier_manifest"] is None
    corrected = Path("silences.csv").read_text().replace("incomplete", "complete")
    write("silences.csv", corrected)
    assert "now in silences.1.csv" in replay("import", *command).err
    assert Path("silences.1.csv").read_text() == corrected

    finished = replay("import", *command, "--out", write("prices.csv", "item,price\n"))
    assert (finished.code, Path("prices.csv").read_text()) == (2, "item,price\n")


def test_words_stay_text_in_a_spreadsheet(replay):
    labels = write("call.txt", AUDACITY.replace("caller", "caller: =1+1", 1))
    assert imported(replay, labels, "--user", "caller")[1][0].text == "=1+1"
    assert ",'=1+1," in Path("silences.csv").read_text()


@pytest.mark.parametrize(
    ("source", "flags", "audio"),
    [
        ("textgrid", ("--user", "patient"), "day1_consultation01_patient.wav"),
        ("ami/EN2002a.rttm", ("--user", "FEO072", "--rules", "meeting"), "EN2002a.wav"),
    ],
)
def test_real_labels_import_without_their_audio(replay, real_data, source, flags, audio):
    summary, _ = imported(replay, real_data / source, *flags)
    assert summary["n_complete"] > 10
    assert [Path(path).name for path in summary["missing_audio"]] == [audio]
