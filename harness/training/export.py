"""`replay export`, from options to one checked ONNX file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from analyzers.graphs import unsign_weights
from analyzers.models import Model
from analyzers.network import shared_network
from harness.errors import BadInput, RunFailed
from harness.fitting.held_out import require_both_labels
from harness.offline.windows import snapshots
from harness.plan.checks import check_jobs
from harness.plan.data import find_model, find_set
from harness.plan.options import DataOptions
from harness.progress import Progress, no_progress
from harness.training.calibration import PUBLISHED, Platt, clip_end_scores, fit_platt
from harness.training.clip_end import clip_end_graph
from harness.training.destination import check_new, drafted
from harness.training.options import DEFAULT_SET, ExportOptions
from scenarios.silence import Silence
from scenarios.window import read_window

_TOLERANCE = 1e-3


def run_export(options: ExportOptions, progress: Progress = no_progress) -> dict[str, Any]:
    """Check everything, calibrate, and save the graph if it works. Returns what `--json` prints."""
    check_jobs(options.jobs)
    out = options.out.expanduser()
    if out.suffix != ".onnx":
        raise BadInput(f"--out {out} must name a .onnx file, which is how --analyzer knows a model file")
    check_new(out)
    model = find_model(DataOptions(model=options.model, precision=options.precision))
    found = find_set(options.scenarios or DEFAULT_SET, options.limit)
    require_both_labels(found)
    encoder, heads = model.paths
    if heads is None:
        raise BadInput(f"model {model.name} has no heads to export; give --model bundled or a trained folder")

    calibration = None
    if model.card.heads == "published" and not options.scenarios:
        platt = PUBLISHED
    else:
        p, is_end = clip_end_scores(model, found, jobs=options.jobs, progress=progress)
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
    return {"file": str(out), "model": model.label, **asdict(platt), "calibration": calibration}


def _check(path: Path, model: Model, platt: Platt, silence: Silence) -> None:
    """The one graph must give what its parts do."""
    window = read_window(silence)
    (snapshot,) = snapshots(window, [(window.offset, 0.0, False)])
    expected = platt(np.array(shared_network(*model.paths).read(snapshot).p_end))
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    found = session.run(None, {"input_features": snapshot.log_mel()[None]})[0].item()
    if not abs(found - expected) <= _TOLERANCE:
        raise RunFailed(f"the exported graph scores {found:.4f} for {expected:.4f}, so it was not saved")
