"""A linear head: the encoder's own classifier, corrected by ridge regression on its vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from analyzers.features import MELS
from analyzers.graphs import classifier_of
from analyzers.models import Fold
from analyzers.network import HEADS_INPUTS, POOLED_SIZE
from analyzers.scorer import SUREST, Scorer, log_odds, unpacked
from harness.evaluating.cache import conversation_marks
from harness.evaluating.scores import Numbers, auc
from harness.fitting.hearing import Indices
from harness.fitting.learning import AUDIO_PENALTIES, Components, ridge_logistic
from harness.training.examples import Examples
from scenarios.silence import Silence

# The strongest penalty whose AUC is this close to the best is taken, since it carries over better.
_AS_GOOD = 0.002


@dataclass(frozen=True)
class LinearHead:
    """The head, its folds' own, and the cross-validated AUC of the classifier and of each penalty."""

    scorer: Scorer
    folds: tuple[Fold, ...]
    penalty: float
    auc: dict[str, float]


def train_linear(
    examples: Examples, silences: Sequence[Silence], folds: Indices, weights: Numbers
) -> LinearHead:
    """`folds` and `weights` have an entry for each of the silences, which the examples' `silence` counts."""
    rows, is_end, start = examples["silence"], examples["targets"][:, 0] == 1, log_odds(examples["p_base"])
    components = Components(examples["pooled"].astype(np.float32))
    design = np.column_stack([start, components.design])
    # A silence counts once, however many copies it has.
    weights = weights[rows] / np.bincount(rows)[rows]

    def fit(penalty: float, without: int | None) -> Scorer:
        penalties = np.append(1.0, components.penalties(penalty))
        slope, *rest = ridge_logistic(design, is_end, weights * (folds[rows] != without), start, penalties)
        return Scorer(start="classifier", slope=round(1 + slope, 6), audio=components.linear(np.array(rest)))

    def held_out_auc(scorers: Sequence[Scorer]) -> float:
        odds = np.array(
            [each.slope * start + each.audio(examples["pooled"]) for each in scorers if each.audio]
        )
        return round(auc(odds[folds[rows], np.arange(len(rows))], is_end) or 0, 4)

    tried = {penalty: [fit(penalty, fold) for fold in range(folds.max() + 1)] for penalty in AUDIO_PENALTIES}
    aucs = {penalty: held_out_auc(scorers) for penalty, scorers in tried.items()}
    best = max(penalty for penalty, found in aucs.items() if found >= max(aucs.values()) - _AS_GOOD)
    marks = np.array(conversation_marks(silences))
    return LinearHead(
        fit(best, None),
        tuple(
            Fold(conversations=tuple(sorted(set(marks[folds == fold]))), scorer=scorer)
            for fold, scorer in enumerate(tried[best])
        ),
        best,
        {
            "classifier": round(auc(start, is_end) or 0, 4),
            **{f"{each:g}": found for each, found in aucs.items()},
        },
    )


def save_linear(scorer: Scorer, encoder_onnx: Path, path: Path) -> None:
    """As heads with the published interface, of which it reads `pooled` alone. `p_eager` is `p_end`."""
    assert scorer.audio
    classifier = classifier_of(onnx.load(encoder_onnx))
    graph = classifier.graph
    constants = {
        "low": SUREST,
        "high": 1 - SUREST,
        "one": 1,
        "slope": scorer.slope,
        "weights": np.tile(unpacked(scorer.audio.weights)[:, None], 2),
        "bias": scorer.audio.bias,
    }
    steps = [
        ("Clip", [graph.output[0].name, "low", "high"], "p"),
        ("Sub", ["one", "p"], "not_p"),
        ("Div", ["p", "not_p"], "odds"),
        ("Log", ["odds"], "log_odds"),
        ("Mul", ["log_odds", "slope"], "start"),
        ("MatMul", ["pooled", "weights"], "correction"),
        ("Sum", ["start", "correction", "bias"], "corrected"),
        ("Sigmoid", ["corrected"], "probs"),
    ]
    *inputs, output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
        for name, shape in zip([*HEADS_INPUTS, "probs"], ([POOLED_SIZE], [20, MELS], [3], [2]), strict=True)
    )
    nodes = [helper.make_node("Identity", ["pooled"], [graph.input[0].name]), *graph.node]
    nodes += [helper.make_node(op_type, sources, [target]) for op_type, sources, target in steps]
    weights = [
        numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()
    ]
    graph = helper.make_graph(nodes, "linear_head", inputs, [output], [*graph.initializer, *weights])
    onnx.save(
        helper.make_model(graph, opset_imports=classifier.opset_import, ir_version=classifier.ir_version),
        path,
    )
