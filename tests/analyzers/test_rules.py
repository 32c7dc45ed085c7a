import json
import shutil

import numpy as np
import pytest

from analyzers import StreamingEOTAnalyzer, StreamingEOTParams, load_model
from analyzers.errors import AnalyzerError
from analyzers.rules import NEVER, Rule, RuleFile
from tests.analyzers.calls import call, plain_stop
from tests.standins import model_folder, write_heads

from_rule = StreamingEOTParams.from_rule
FITTED = Rule(points=(0.2, 0.8), commit=(0.9, 0.4), backstop_s=2.0)
PUBLISHED_COMMIT = {
    "far5": (0.94, 0.94, 0.94),
    "far10": (0.92, 0.98, 0.86),
    "far15": (0.98, 0.88, 0.80),
    "one_shot": (0.5, NEVER, NEVER),
}
PUBLISHED_EAGER = {
    "far10_gen20": (0.92, 0.84, 0.68),
    "far10_gen30": (0.92, 0.54, 0.20),
    "far10_gen40": (0.74, 0.24, 0.02),
    "far10_gen50": (0.42, 0.10, 0.02),
    "far15_gen20": (0.92, 0.84, 0.68),
    "far15_gen30": (0.84, 0.56, 0.42),
    "far15_gen40": (0.72, 0.24, 0.04),
    "far15_gen50": (0.42, 0.10, 0.02),
}


@pytest.fixture
def rule_file(tmp_path):
    """A rule file beside the folder `mine` of the model that it was fitted for."""
    model = load_model(model_folder(tmp_path / "mine", 0.5))
    path = tmp_path / "rule.json"
    path.write_text(
        RuleFile(rule=FITTED, model="mine", model_fingerprint=model.fingerprint).model_dump_json()
    )
    return path


@pytest.mark.parametrize("name", PUBLISHED_COMMIT)
def test_commit_tables_are_the_published_ones(name):
    assert from_rule(name).rule == Rule(points=(0.2, 0.5, 1.2), commit=PUBLISHED_COMMIT[name], backstop_s=3)


@pytest.mark.parametrize("table", PUBLISHED_EAGER)
def test_eager_tables_are_the_published_ones_by_long_or_short_name(table):
    name, short = table.split("_")
    expected = Rule(commit=PUBLISHED_COMMIT[name], eager=PUBLISHED_EAGER[table])
    assert from_rule(name, eager=table).rule == from_rule(name, short).rule == expected


def test_the_defaults_are_the_published_ones_at_the_decisions_cadence(scripted):
    params = StreamingEOTParams()
    assert (params.stop_secs, params.vad_stop_secs, params.wait_s, params.max_defer_s) == (3, 0.2, 0.05, 0.08)
    assert (params.worker, params.cadence) == (True, "decisions")
    encoder, heads = load_model(scripted(0.93)).paths
    # Of the published rules, only far10 commits on this score at once.
    assert call(StreamingEOTAnalyzer(encoder_onnx=encoder, heads_onnx=heads)).events == plain_stop(0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": "far20"}, "no rule 'far20'; choose from far5, far10, far15, one_shot"),
        ({"rule": "far15", "eager": "far15_gen3"}, "choose from far15_gen20, far15_gen30"),
        ({"rule": "far15", "eager": "far10_gen30"}, "no eager table 'far10_gen30'"),
        ({"rule": "far5", "eager": "gen30"}, "leave it out"),
        ({"rule": "rule.json", "eager": "gen30"}, "leave out `eager`"),
        ({"rule": "absent.json"}, "can't read the rule file absent.json"),
        ({"model": "publish"}, "no model 'publish'"),
    ],
)
def test_a_wrong_name_gets_one_line_with_the_way_out(arguments, message):
    with pytest.raises(AnalyzerError, match=message) as raised:
        from_rule(**arguments)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "settings", [{"stop_sec": 2}, {"stop_secs": 0}, {"stop_secs": 3000}, {"cadence": "fast"}]
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        from_rule("far15", **settings)


@pytest.mark.parametrize(
    "fields",
    [
        {"commit": (0.5, 0.5)},
        {"commit": (0.5, 0.5, 50)},
        {"commit": (0.5, 0.5, float("nan"))},
        {"commit": (0.5, 0.5, 0.5), "eager": (0.5,)},
        {"commit": (0.5, 0.5), "points": (0.5, 0.2)},
        {"commit": (0.5,), "points": (0.3,)},
    ],
)
def test_a_malformed_rule_is_refused(fields):
    with pytest.raises(ValueError, match=r"commit|points"):
        Rule(**fields)


def test_decision_times_of_worked_examples():
    scores = np.array([[0.99, 0.1, 0.1], [0.1, 0.6, 0.9], [0.85, np.nan, np.nan], [0.1, 0.1, 0.1]])
    commit_s, eager_s = from_rule("far15", "gen30").rule.decision_times(scores)
    assert commit_s.tolist() == [0.2, 1.2, np.inf, np.inf]
    assert eager_s.tolist() == [np.inf, 0.5, 0.2, np.inf]


def test_a_rule_file_brings_its_model_and_backstop_even_after_both_have_moved(rule_file, tmp_path_factory):
    moved = shutil.move(rule_file.parent, tmp_path_factory.mktemp("moved"))
    params = from_rule(f"{moved}/rule.json", worker=False)
    assert (params.rule, params.stop_secs) == (FITTED, 2.0)
    assert call(StreamingEOTAnalyzer(params=params)).events == plain_stop(0.8)


def test_a_rule_file_saved_by_a_windows_editor_reads_the_same(rule_file):
    text = json.dumps(json.loads(rule_file.read_text()), indent=2)
    rule_file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert from_rule(rule_file).rule == FITTED


@pytest.mark.parametrize(
    ("text", "fix"), [('{"rule": ', "mend it"), ('{"format": 3}', "upgrade turn-replay")]
)
def test_a_broken_or_newer_rule_file_says_what_to_do(rule_file, text, fix):
    rule_file.write_text(text)
    with pytest.raises(AnalyzerError, match=fix):
        from_rule(rule_file)


def test_a_rule_file_refuses_another_model_another_precision_and_retrained_heads(rule_file, scripted):
    for other in ({"model": scripted(0.25)}, {"precision": "int8"}):
        with pytest.raises(AnalyzerError, match="fitted on other scores"):
            from_rule(rule_file, **other)
    write_heads(rule_file.parent / "mine/heads.onnx", 0.25)
    with pytest.raises(AnalyzerError, match="fitted on other scores"):
        from_rule(rule_file)


def test_a_model_has_only_its_own_tables(scripted):
    folder = scripted(commit={"far15": (0.1, 0.2, 0.3)}, eager={})
    assert from_rule("far15", model=folder).rule.commit == (0.1, 0.2, 0.3)
    for missing in (("far10",), ("far15", "far15_gen30")):
        with pytest.raises(AnalyzerError, match="has no"):
            from_rule(*missing, model=folder)


def test_files_that_do_not_belong_with_the_tables_are_refused(files, scripted):
    encoder, heads = files
    both = {"encoder_onnx": encoder, "heads_onnx": heads}
    for given, model, message in [
        ({"heads_onnx": heads}, "published", "give `encoder_onnx`"),
        ({"encoder_onnx": encoder}, "published", "give `heads_onnx`"),
        (both, "frozen", "were not fitted on"),
        (both, scripted(0.25), "were not fitted on"),
    ]:
        with pytest.raises(AnalyzerError, match=message):
            StreamingEOTAnalyzer(**given, params=from_rule("one_shot", model=model))
    assert call(StreamingEOTAnalyzer(**both, params=from_rule(model=heads.parent))).events == plain_stop(3.0)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"head": "heads.onnx"}, "head: no such field"),
        ({"commit": {"far10": [0.5, 0.5]}}, "table far10 has 2 thresholds for 3 points"),
        ({"eager": {"far10_gen30": [0.5] * 4}}, "table far10_gen30 has 4 thresholds"),
        ({"points": [0.5, 0.2, 1.2]}, "points must rise"),
        ({"hold_s": 60}, "hold_s"),
        ({"format": 3, "unheard_of": 1}, "upgrade turn-replay"),
        ({"about": {"padding": " " * 5_000_000}}, "too large for a model card"),
    ],
)
def test_a_mistake_in_a_model_card_gets_one_line(tmp_path, change, said):
    card = model_folder(tmp_path) / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(AnalyzerError, match=said) as raised:
        load_model(tmp_path)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda saved: saved.update(precison="int8"), "precison: no such field"),
        (
            lambda saved: saved["rule"].update(scorer={"audio": {"weights": "AAAAAA==", "bias": 0}}),
            "needs 384",
        ),
        (lambda saved: saved["rule"].update(scorer={"slope": float("nan")}), "slope"),
    ],
)
def test_a_mistake_in_a_rule_file_is_named(rule_file, change, said):
    saved = json.loads(rule_file.read_text())
    change(saved)
    rule_file.write_text(json.dumps(saved))
    with pytest.raises(AnalyzerError, match=said):
        from_rule(rule_file)
