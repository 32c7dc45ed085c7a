import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from scenarios.importers.ami import split_of
from tests.importing.imports import imported, outcomes, refusal
from tests.scenarios.recordings import record

ROOT = '<nite:root xmlns:nite="http://nite.sourceforge.net/">{}</nite:root>'
# Speaker A is on headset 1. The times are those of the `call` fixture.
SPEAKERS = {"B": (0, [(9.5, 11.5)]), "A": (1, [(0.5, 2.5), (3.5, 5.5)])}


def write_annotations(*meetings):
    files = {}
    speakers = "".join(f'<speaker nxt_agent="{a}" channel="{n}"/>' for a, (n, _) in SPEAKERS.items())
    files["corpusResources/meetings.xml"] = "".join(
        f'<meeting observation="{m}">{speakers}</meeting>' for m in meetings
    )
    for meeting in meetings:
        for agent, (_, spans) in SPEAKERS.items():
            files[f"words/{meeting}.{agent}.words.xml"] = "".join(
                f'<w nite:id="w{i}" starttime="{start}" endtime="{end}">so</w><w nite:id="untimed{i}">er</w>'
                f'<w nite:id="p{i}" starttime="{end}" endtime="{end}" punc="true">.</w>'
                for i, (start, end) in enumerate(spans)
            )
            files[f"segments/{meeting}.{agent}.segments.xml"] = "".join(
                f'<segment><nite:child href="words.xml#id(w{i})..id(p{i})"/></segment>'
                for i in range(len(spans))
            )
    for name, content in files.items():
        Path("nxt", name).parent.mkdir(parents=True, exist_ok=True)
        Path("nxt", name).write_text(ROOT.format(content))
    return "nxt"


def test_the_train_split_is_built_from_the_zip_with_crosstalk_gated(replay, call):
    archive = shutil.make_archive("manual", "zip", write_annotations("ES2002a", "ES2004a", "IB4010"))
    for headset, mix in enumerate(((0.5, 1), (1, 0.5))):
        record(Path(f"audio/amicorpus/ES2002a/audio/ES2002a.Headset-{headset}.wav"), call @ mix)
    summary, silences = imported(
        replay, archive, "--ami-dir", "audio", "--split", "train", "--reply-within", 5
    )
    long = [s for s in silences if s.is_turn_end or s.gap_s > 0.6]
    assert [(s.audio.name, s.label, s.tags) for s in long] == [
        ("ES2002a.Headset-1.wav", label, ("train",)) for label in ("incomplete", "complete")
    ]
    assert [s.t for s in long] == pytest.approx([2.5, 5.5], abs=0.21)
    assert summary["missing_audio"] == []


def test_without_recordings_word_times_stand_in_and_the_rows_say_so(replay):
    summary, silences = imported(replay, write_annotations("IB4010"))
    assert outcomes(silences) == [(2.5, "incomplete", 1.0, 7.0)]
    assert silences[0].tags == ("dev", "word-times")
    assert [Path(path).name for path in summary["missing_audio"]] == ["IB4010.Headset-1.wav"]


def test_damaged_annotations_are_named(replay):
    Path(write_annotations("ES2002a"), "words/ES2002a.B.words.xml").write_text("<nite:root")
    assert "words/ES2002a.B.words.xml" in refusal(replay, "nxt")
    assert "--split" in refusal(replay, "nxt", "--split", "test")
    Path("cut.zip").write_bytes(b"PK")
    assert "not a whole zip" in refusal(replay, "cut.zip")


def test_the_corpus_divides_as_published(real_data):
    meetings = ElementTree.parse(real_data / "ami/annotations/corpusResources/meetings.xml").iter("meeting")
    splits = Counter(split_of(meeting.get("observation")) for meeting in meetings)
    assert splits == {"train": 137, "dev": 18, "test": 16}


def test_real_annotations_import_by_split(replay, real_data):
    summary, silences = imported(replay, real_data / "ami/annotations", "--split", "train")
    assert {silence.group for silence in silences} == {"ES2003a"}
    assert summary["n_complete"] > 5 and summary["n_incomplete"] > 5
