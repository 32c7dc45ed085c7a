"""`replay export`, from options to one checked ONNX file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import onnx
import onnxruntime
from onnx import compose, helper, numpy_helper, version_converter
from scipy.optimize import minimize
from scipy.special import expit, logit

from analyzers.features import COLUMNS, MELS, RECENT_COLUMNS
from analyzers.graphs import unsign_weights
from analyzers.models import Model
from analyzers.network import shared_network
from harness.base.outputs import check_output, drafted
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput, RunFailed
from harness.evaluating.cache import Workers
from harness.evaluating.scores import Flags, Numbers, score_set, snapshots
from harness.fitting.folds import require_both_labels
from harness.options import DEFAULT_SET, DataOptions, ExportOptions
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model
from scenarios.silence import Silence
from scenarios.window import read_window

_TOLERANCE = 1e-3
_FEATURES, _OUTPUT = "input_features", "probability"
_MEL_STEPS = 20
CLIP = 1e-6
CALIBRATED_AT = (0.0, 0.2)
# A falling line would turn the scores upside down.
LEAST_SLOPE = 0.01


@dataclass(frozen=True)
class Platt:
    """A straight line from the heads' log-odds to the observed ones."""

    slope: float
    intercept: float

    def __call__(self, p: Numbers) -> Numbers:
        return expit(self.slope * _log_odds(p) + self.intercept)


PUBLISHED = Platt(0.8251, -1.2576)


def fit_platt(p: Numbers, is_end: Flags) -> Platt:
    """Platt's targets stop just short of 0 and 1, which keeps the line finite on a set with no errors."""
    x, ends, pauses = _log_odds(p), is_end.sum(), (~is_end).sum()
    targets = np.where(is_end, (ends + 1) / (ends + 2), 1 / (pauses + 2))

    def loss_and_gradient(line: Numbers) -> tuple[float, Numbers]:
        z = line[0] * x + line[1]
        errors = expit(z) - targets
        return (np.logaddexp(0, z) - targets * z).mean(), np.array([(errors * x).mean(), errors.mean()])

    best = minimize(
        loss_and_gradient, [1, 0], jac=True, bounds=[(LEAST_SLOPE, None), (None, None)], tol=1e-12
    )
    return Platt(*best.x.round(4).tolist())


def _log_odds(p: Numbers) -> Numbers:
    return logit(np.clip(p, CLIP, 1 - CLIP))


class Calibration(TypedDict):
    scenarios: str
    synthetic: bool
    n_complete: int
    n_incomplete: int
    brier_before: float
    brier_after: float


class Exported(TypedDict):
    file: str
    model: str
    slope: float
    intercept: float
    calibration: Calibration | None


def run_export(options: ExportOptions, progress: Progress = no_progress) -> Exported:
    """Check everything, calibrate, and save the graph if it works. Returns what `--json` prints."""
    out = options.out.expanduser()
    check_output(out, "a model file", suffix=".onnx")
    model = find_model(DataOptions(model=options.model, precision=options.precision))
    found = fetch_set(options.scenarios or DEFAULT_SET, options.limit, progress)
    require_both_labels(found)
    encoder, heads = model.paths
    if heads is None:
        raise BadInput(
            f"model {model.name} has no heads to export; give --model conversation or a trained folder"
        )

    calibration: Calibration | None = None
    if model.card.heads == "published" and not options.scenarios:
        platt = PUBLISHED
    else:
        scores = score_set(model, found, CALIBRATED_AT, Workers(options.jobs, progress), tell_length=False)
        rows, columns = np.nonzero(~np.isnan(scores.p_end))
        p, is_end = scores.p_end[rows, columns], scores.is_end[rows]
        platt = fit_platt(p, is_end)
        calibration = {
            "scenarios": found.name,
            "synthetic": found.synthetic,
            "n_complete": int(is_end.sum()),
            "n_incomplete": int((~is_end).sum()),
            "brier_before": float(np.square(p - is_end).mean()),
            "brier_after": float(np.square(platt(p) - is_end).mean()),
        }
    with drafted(out) as draft:
        onnx.save(clip_end_graph(unsign_weights(onnx.load(encoder)), onnx.load(heads), platt), draft)
        _check(draft, model, platt, found.silences[0])
    return {
        "file": str(out),
        "model": model.label,
        "slope": platt.slope,
        "intercept": platt.intercept,
        "calibration": calibration,
    }


def _check(path: Path, model: Model, platt: Platt, silence: Silence) -> None:
    """The one graph must give what its parts do."""
    window = read_window(silence)
    (snapshot,) = snapshots(window, [(window.offset, 0.0, False)])
    expected = platt(np.array(shared_network(*model.paths).read(snapshot).p_end))
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    found = session.run(None, {"input_features": snapshot.log_mel()[None]})[0].item()
    if not abs(found - expected) <= _TOLERANCE:
        raise RunFailed(f"the exported graph scores {found:.4f} for {expected:.4f}, so it was not saved")


def clip_end_graph(encoder: onnx.ModelProto, heads: onnx.ModelProto, platt: Platt) -> onnx.ModelProto:
    """`input_features` (B, 80, 800) to `probability` (B, 1)."""
    opset = next(entry.version for entry in encoder.opset_import if not entry.domain)
    prefixed = compose.add_prefix(version_converter.convert_version(heads, opset), "heads/").graph
    pooled, probs = encoder.graph.output[1].name, prefixed.output[0].name

    integers = {
        "first": [0],
        "time_axis": [2],
        "recent_start": [COLUMNS - RECENT_COLUMNS],
        "recent_end": [COLUMNS],
        "tau_width": [3],
    }
    floats = {"low": CLIP, "high": 1 - CLIP, "one": 1, "slope": platt.slope, "intercept": platt.intercept}
    constants = [
        numpy_helper.from_array(np.array(value, dtype), f"clip/{name}")
        for values, dtype in ((integers, np.int64), (floats, np.float32))
        for name, value in values.items()
    ]

    def node(op_type: str, inputs: str, output: str, **attributes: object) -> onnx.NodeProto:
        """Names of this function's own are written with a leading dot."""
        *sources, target = (f"clip/{n[1:]}" if n.startswith(".") else n for n in (*inputs.split(), output))
        return helper.make_node(op_type, sources, [target], **attributes)  # type: ignore[arg-type]

    step = RECENT_COLUMNS // _MEL_STEPS
    into_heads = [
        helper.make_node("Identity", [pooled], ["heads/pooled"]),
        node("Slice", f"{_FEATURES} .recent_start .recent_end .time_axis", ".recent"),
        node("AveragePool", ".recent", ".steps", kernel_shape=[step], strides=[step]),
        node("Transpose", ".steps", "heads/mel20", perm=[0, 2, 1]),
        node("Shape", _FEATURES, ".batch", end=1),
        node("Concat", ".batch .tau_width", ".tau_shape", axis=0),
        node("ConstantOfShape", ".tau_shape", "heads/tau_feat"),
    ]
    calibration = [
        helper.make_node("Gather", [probs, "clip/first"], ["clip/p_end"], axis=1),
        node("Clip", ".p_end .low .high", ".p"),
        node("Sub", ".one .p", ".not_p"),
        node("Div", ".p .not_p", ".odds"),
        node("Log", ".odds", ".log_odds"),
        node("Mul", ".log_odds .slope", ".scaled"),
        node("Add", ".scaled .intercept", ".calibrated"),
        node("Sigmoid", ".calibrated", _OUTPUT),
    ]
    graph = helper.make_graph(
        [*encoder.graph.node, *into_heads, *prefixed.node, *calibration],
        "clip_end",
        [helper.make_tensor_value_info(_FEATURES, onnx.TensorProto.FLOAT, ["batch", MELS, COLUMNS])],
        [helper.make_tensor_value_info(_OUTPUT, onnx.TensorProto.FLOAT, ["batch", 1])],
        [*encoder.graph.initializer, *prefixed.initializer, *constants],
    )
    return helper.make_model(graph, opset_imports=encoder.opset_import, ir_version=encoder.ir_version)
