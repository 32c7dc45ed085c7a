import json
import shlex
import shutil

import numpy as np
import onnxruntime
import pytest

from analyzers.graphs import POOLED_SIZE
from analyzers.models import load_model
from harness.base.progress import no_progress
from harness.errors import RunFailed
from harness.options import TrainOptions
from harness.training.examples import EXAMPLE
from harness.training.train import find_splits, run_train
from tests.standins import model_folder, write_encoder

torch = pytest.importorskip("torch")

from harness.training import heads as heads_module  # noqa: E402
from harness.training.heads import Heads, balanced_loss, mean_auc, predict, save_heads, train_heads  # noqa: E402  # noqa: E402


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return model_folder(tmp_path_factory.mktemp("base"))


def invented(count, seed, flipped=False):
    """The label tilts `pooled` but leaves its mean, which is all that the stand-in classifier hears."""
    rng = np.random.default_rng(seed)
    examples, is_end = np.zeros(count, EXAMPLE), np.arange(count) % 2
    halves = np.repeat([0.3, -0.3], POOLED_SIZE // 2)
    examples["pooled"] = rng.normal(size=(count, POOLED_SIZE)) + np.outer(2 * is_end - 1, halves)
    examples["targets"] = np.c_[is_end ^ flipped, np.full(count, np.nan)]
    return examples


def trained_on(sets, shares, tmp_path, **options):
    encoder, options = write_encoder(tmp_path / "encoder.onnx"), TrainOptions(epochs=2, **options)
    return train_heads(sets, shares, invented(100, 9), encoder, options, no_progress)


def test_a_trained_folder_describes_itself_and_works_when_moved(replay, base, tmp_path):
    own_base = shutil.copytree(base, tmp_path / "base")
    flags = shlex.split("--model base --limit 10 --epochs 2 --out mine")
    done = replay("train", *flags, "--jobs", 1)
    assert done.code == 0, done.err
    assert "bundled-dev (synthetic speech)" in done.out and "far15" in done.out
    shutil.rmtree(own_base)

    moved = load_model((tmp_path / "mine").rename(tmp_path / "moved"))
    assert moved.card.about["command"] == shlex.join(["replay", "train", *flags])
    assert moved.card.about["trained_on"][0]["synthetic_speech"]
    assert moved.card.about["onnx_difference"] <= 1e-4
    assert set(load_model("published").card.eager) == set(moved.card.eager)
    assert str(tmp_path) not in (moved.folder / "model.json").read_text()
    scored = replay("eval", "--model", "moved", "--limit", 2, "--jobs", 1, "--json")
    assert json.loads(scored.out)["model"] == "moved"


def test_an_interrupted_training_leaves_no_folder_and_encodes_nothing_again(base, tmp_path):
    def interrupt_at_the_tables(stage, steps):
        if stage.startswith("Scoring"):
            raise KeyboardInterrupt
        return lambda: None

    options = TrainOptions(model=str(base), limit=10, epochs=1, seed=5, jobs=1, out=tmp_path / "mine")
    with pytest.raises(KeyboardInterrupt):
        run_train(options, interrupt_at_the_tables)
    assert not list(tmp_path.iterdir())

    stages = []
    run_train(options, lambda stage, steps: stages.append(stage.split()[0]) or (lambda: None))
    assert stages == ["Training", "Scoring"]
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out taken", "already exists"),
        ("--out taken/notes.txt/model", "not a writable folder"),
        ("--scenarios bundled-dev --dev bundled-dev", "shares a conversation"),
        ("--scenarios bundled-dev --share 70%", "adding up to 100%"),
        ("--limit 1", "both turn ends and pauses"),
        ("--limit 2", "--dev"),
        ("--epochs 0", "--epochs"),
        ("--distil nan", "--distil"),
        ("--model nope", "no model"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(replay, tmp_path, flags, message):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.txt").write_text("mine")
    done = replay("train", *flags.split())
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes.txt", "taken"]


def test_without_a_dev_set_whole_conversations_are_held_out():
    (kept,), dev = find_splits(TrainOptions())
    assert (len(kept.silences), len(dev.silences)) == (128, 32)
    assert not {each.group for each in kept.silences} & {each.group for each in dev.silences}


def test_the_heads_have_the_published_size_and_interface(tmp_path):
    heads = Heads()
    assert sum(weights.numel() for weights in heads.parameters()) == 172_514
    save_heads(heads, tmp_path / "heads.onnx", invented(7, 0))
    session = onnxruntime.InferenceSession(tmp_path / "heads.onnx")
    assert [(each.name, each.shape) for each in session.get_inputs() + session.get_outputs()] == [
        ("pooled", ["batch", 384]),
        ("mel20", ["batch", 20, 80]),
        ("tau_feat", ["batch", 3]),
        ("probs", ["batch", 2]),
    ]


def test_heads_that_disagree_with_torch_fail_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(heads_module, "predict", lambda *given: predict(*given) + 2e-4)
    with pytest.raises(RunFailed, match="differ"):
        save_heads(Heads(), tmp_path / "heads.onnx", invented(3, 0))


def test_the_loss_skips_masked_targets_and_balances_the_rest():
    logits = torch.zeros(5)
    assert balanced_loss(logits, torch.tensor([1, 0, 0, 0, np.nan])) == pytest.approx(6 / 4 * np.log(2))
    assert balanced_loss(logits, torch.zeros(5)) == pytest.approx(np.log(2))
    assert balanced_loss(logits, torch.full((5,), np.nan)) == 0


def test_heads_learn_from_the_set_with_the_larger_share(tmp_path):
    sets, test = [invented(60, 0), invented(240, 1, flipped=True)], invented(100, 2)
    trained = trained_on(sets, [0.9, 0.1], tmp_path)
    assert mean_auc(predict(trained.heads, test)[:, 0], test) > 0.95
    assert trained_on(sets, [0.1, 0.9], tmp_path).dev_auc[-1] < 0.05


def test_a_seed_repeats_and_distilling_holds_scores_near_the_classifiers(tmp_path):
    sets, test = [invented(300, 0)], invented(100, 2)
    classifier = 1 / (1 + np.exp(-test["pooled"].mean(axis=1, dtype=float)))
    free, again, held = (
        predict(trained_on(sets, [1], tmp_path, distil=distil).heads, test)[:, 0] for distil in (0, 0, 5)
    )
    np.testing.assert_array_equal(free, again)
    assert np.abs(held - classifier).mean() < np.abs(free - classifier).mean() / 3
