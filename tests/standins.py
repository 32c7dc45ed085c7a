"""Tiny ONNX models with the published interface, so that tests can script scores and run in no time.

`model_folder(path, {0.2: 0.1, 0.5: 0.9})` is a model that scores 0.1 at 0.2 s of silence, 0.9 from 0.5 s.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from analyzers.features import COLUMNS, MELS
from analyzers.graphs import POOLED, POOLED_SIZE
from analyzers.models import CARD_NAME, ModelCard, load_model

node = helper.make_node


def write_encoder(path):
    """`sum_1` is the mean log-mel of each of the last 384 columns; `logits` is a sigmoid of their mean."""
    nodes = [
        node("ReduceMean", ["input_features"], ["by_column"], axes=[1], keepdims=0),
        node("Slice", ["by_column", "start", "end", "axis"], [POOLED]),
        node("ReduceMean", [POOLED], ["level"], axes=[1]),
        node("Sigmoid", ["level"], ["logits"]),
    ]
    constants = {"start": [COLUMNS - POOLED_SIZE], "end": [COLUMNS], "axis": [1]}
    outputs = {"logits": [1], POOLED: [POOLED_SIZE]}
    return _save(path, nodes, {"input_features": [MELS, COLUMNS]}, outputs, constants)


def write_heads(path, p_end=None):
    """Heads whose `p_eager` is the square root of `p_end`.

    Args:
        path: The file to write.
        p_end: A constant, or scores by silence length, of which the nearest applies. Left out, the score
            depends on all three inputs, so that any other window gives another score.
    """
    if p_end is None:
        constants = {}
        nodes = [
            node("Flatten", ["mel20"], ["recent"]),
            *(node("ReduceMean", [name], [f"{name}_mean"], axes=[1]) for name in _HEARD),
            node("Sum", [f"{name}_mean" for name in _HEARD], ["evidence"]),
            node("Sigmoid", ["evidence"], ["p_end"]),
        ]
    else:
        script = p_end if isinstance(p_end, dict) else {0.0: p_end}
        constants = {
            "first": [0],
            "taus": np.float32(list(script)) / np.float32(2.5),
            "scores": np.float32(list(script.values())),
        }
        nodes = [
            node("Gather", ["tau_feat", "first"], ["tau"], axis=1),
            node("Sub", ["tau", "taus"], ["offsets"]),
            node("Abs", ["offsets"], ["distances"]),
            node("ArgMin", ["distances"], ["nearest"], axis=1),
            node("Gather", ["scores", "nearest"], ["p_end"]),
        ]
    nodes += [node("Sqrt", ["p_end"], ["p_eager"]), node("Concat", ["p_end", "p_eager"], ["probs"], axis=1)]
    inputs = {"pooled": [POOLED_SIZE], "mel20": [20, MELS], "tau_feat": [3]}
    return _save(path, nodes, inputs, {"probs": [2]}, constants)


def model_folder(folder, p_end=None, **card):
    """A folder that `load_model` and `--model` take, with the published tables unless `card` has others."""
    folder.mkdir(parents=True, exist_ok=True)
    published = load_model("published").card
    fields = {
        "encoder": write_encoder(folder / "encoder.onnx").name,
        "heads": write_heads(folder / "heads.onnx", p_end).name,
        "commit": published.commit,
        "eager": published.eager,
    }
    (folder / CARD_NAME).write_text(ModelCard(**fields | card).model_dump_json(indent=2))
    return folder


_HEARD = ("pooled", "recent", "tau_feat")


def _save(path, nodes, inputs, outputs, constants):
    def batched(shapes):
        return [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
            for name, shape in shapes.items()
        ]

    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, path.stem, batched(inputs), batched(outputs), weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path
