import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.errors import BadInput, RunFailed
from harness.reviewing.editor import ManifestEditor
from harness.reviewing.review import Review
from scenarios.manifest import parse_manifest, read_manifest
from tests.importing.imports import imported
from tests.reviewing.conftest import import_into
from tests.scenarios.recordings import record

PAUSE, END, CUT_OFF, LEFT_OUT = "call:0@2.500", "call:0@5.500", "call:0@11.000", "call:0@12.000"
AS_IMPORTED = {2.5: "incomplete", 5.5: "complete", 11: "incomplete"}


def labels(manifest):
    return {silence.t: silence.label for silence in read_manifest(manifest)}


def test_cut_offs_come_first_then_what_was_left_out_then_what_the_model_doubts(manifest):
    review = Review(manifest)
    assert review.queue(None, 9)["ids"] == [CUT_OFF, LEFT_OUT, PAUSE, END]
    review.scores |= {PAUSE: 0.6, END: 0.1}
    review.decide(CUT_OFF, "incomplete")
    assert review.queue(None, 9)["ids"] == [LEFT_OUT, END, PAUSE]
    assert review.queue("reviewed", 9)["ids"] == [CUT_OFF]


def test_a_turn_end_made_a_pause_lasts_until_the_user_is_heard_again(manifest):
    review = Review(manifest)
    review.decide(END, "incomplete")
    review.decide(CUT_OFF, "complete")
    _, pause, end = read_manifest(manifest)
    assert (pause.label, pause.gap_s) == ("incomplete", pytest.approx(4.5, abs=0.15))
    assert (end.label, end.tags) == ("complete", ("reviewed",))
    with pytest.raises(BadInput, match="doesn't speak again"):
        review.decide(LEFT_OUT, "incomplete")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from([PAUSE, CUT_OFF]), st.sampled_from(["complete", "incomplete", "drop"]))
        | st.tuples(st.just(LEFT_OUT), st.sampled_from(["complete", "drop"]))
        | st.sampled_from(["undo", "reopen", "import"]),
        max_size=12,
    )
)
def test_the_manifest_always_says_what_the_verdicts_not_undone_say(manifest, steps):
    shutil.rmtree(manifest.with_suffix(".review"))
    review, verdicts = Review(import_into(manifest)), []
    for step in steps:
        if step == "reopen":
            review = Review(manifest)
        elif step == "import":
            import_into(manifest)
        elif step != "undo":
            review.decide(*step)
            verdicts.append((float(step[0].partition("@")[2]), step[1]))
        elif verdicts:
            review.undo()
            verdicts.pop()
        expected = {t: label for t, label in (AS_IMPORTED | dict(verdicts)).items() if label != "drop"}
        assert list(labels(manifest).items()) == sorted(expected.items())


def test_corrections_follow_silences_that_move_and_keep_those_that_vanish(manifest):
    review = Review(manifest)
    for name, verdict in (
        (PAUSE, "complete"),
        (END, "incomplete"),
        (CUT_OFF, "drop"),
        (LEFT_OUT, "complete"),
    ):
        review.decide(name, verdict)
    import_into(manifest, shift=0.1, lacking=[0])
    assert labels(manifest) == {2.5: "complete", 5.6: "incomplete", 12.1: "complete"}
    assert review.queue(None, 9)["ids"] == []
    review.undo()
    review.undo()
    assert labels(manifest) == {2.5: "complete", 5.6: "incomplete", 11.1: "incomplete"}


def test_corrections_wait_for_their_call_and_never_reach_another_of_its_name(manifest, call):
    Review(manifest).decide(PAUSE, "complete")
    record(manifest.with_name("other.wav"), call)
    assert labels(import_into(manifest, name="other")) == AS_IMPORTED
    record(manifest.with_name("call.wav"), call[:-16000])
    assert labels(import_into(manifest)) == AS_IMPORTED
    Review(manifest).decide(PAUSE, "drop")
    record(manifest.with_name("call.wav"), call)
    assert labels(import_into(manifest)) == AS_IMPORTED | {2.5: "complete"}


def test_a_correction_survives_replay_import(replay, call):
    record(Path("call.wav"), call)
    command = ("call.wav", "--user-channel", 0, "--out", "calls.csv")
    _, (first, *rest) = imported(replay, *command)
    review = Review(Path("calls.csv"))
    (left_out,) = review.queue("left-out", 9)["ids"]
    review.decide(first.id, "drop")
    review.decide(left_out, "complete")
    assert [silence.id for silence in imported(replay, *command)[1]] == [*(s.id for s in rest), left_out]
    assert not list(Path().glob("calls.?.csv"))


@pytest.mark.parametrize("undoing", [False, True])
def test_a_verdict_saved_just_before_a_failure_reaches_the_manifest_later(manifest, monkeypatch, undoing):
    review = Review(manifest)
    review.decide(CUT_OFF, "drop")
    with monkeypatch.context() as patch, pytest.raises(RunFailed):
        patch.setattr(ManifestEditor, "save", lambda _: Path("/").write_text(""))
        review.undo() if undoing else review.decide(PAUSE, "complete")
    Review(manifest)
    assert labels(manifest) == (AS_IMPORTED if undoing else {2.5: "complete", 5.5: "complete"})


BY_HAND = (
    "\ufeffMy calls;;;\r\n"
    "File;Time;Label;Channel;Notes\r\n"
    'call.wav;0:02,5;End;left;"two\nlines; ""quoted"""\r\n'
    ";;;;\r\n"
    "File;Time;Label;Channel;Notes\r\n"
    "call.wav; 5,50;turn end;left;=mine"
)


def test_a_manifest_written_by_hand_keeps_its_form_and_columns(manifest):
    manifest = manifest.with_name("mine.csv")
    manifest.write_bytes(BY_HAND.encode())
    manifest.chmod(0o600)
    first, second = (silence.id for silence in read_manifest(manifest))
    review = Review(manifest)
    review.decide(second, "complete")
    review.decide(first, "drop")
    with pytest.raises(BadInput, match="one row"):
        review.decide(second, "drop")
    review.undo()
    assert manifest.read_bytes() == BY_HAND.encode()

    review.decide(first, "drop")
    review = Review(manifest)
    review.undo()
    review.decide(second, "incomplete")
    assert [(s.t, s.label) for s in read_manifest(manifest)] == [(2.5, "complete"), (5.5, "incomplete")]
    text = manifest.read_bytes().decode()
    assert text.startswith("\ufeffMy calls;;;\r\nFile;Time;Label;Channel;Notes;gap_s\r\n")
    assert ';"two\nlines; ""quoted"""' in text
    assert ";incomplete;left;=mine;4," in text
    assert manifest.stat().st_mode & 0o777 == 0o600


def test_what_a_spreadsheet_saves_meanwhile_is_kept(manifest):
    review = Review(manifest)
    review.decide(PAUSE, "complete")
    manifest.write_text(manifest.read_text().replace("2.5,complete", "2.5,pause"))
    review.decide(CUT_OFF, "drop")
    assert labels(manifest) == {2.5: "incomplete", 5.5: "complete"}
    assert PAUSE in review.queue(None, 9)["ids"]


def test_a_review_of_format_1_opens_whole(tmp_path, call):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/review1", tmp_path / "copy")
    record(folder / "call.wav", call)
    review = Review(folder / "calls.csv")
    assert {name: item.verdict for name, item in review.items.items()} == {
        PAUSE: None,
        END: "incomplete",
        CUT_OFF: "drop",
        LEFT_OUT: "complete",
    }
    assert review.other_party(review.item(END).silence) == [(folder / "bot.wav", None)]
    for _ in range(3):
        review.undo()
    assert {each.t: each.label for each in parse_manifest(folder / "calls.csv")} == AS_IMPORTED


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "can't read"),
        (lambda path: path.write_text("audio,t,label\ncall.wav,1,maybe"), "'maybe'"),
        (lambda path: path.with_name("call.wav").unlink(), "call.wav"),
        (lambda path: (path.with_suffix(".review") / "corrections.json").write_text("{"), "corrections.json"),
    ],
)
def test_what_cannot_be_reviewed_is_refused_in_a_line(replay, manifest, spoil, cause):
    spoil(manifest)
    finished = replay("review", manifest)
    assert (finished.code, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert cause in finished.err
