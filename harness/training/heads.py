"""The published heads in torch, and their ONNX file."""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from analyzers.features import MELS
from analyzers.graphs import POOLED_SIZE
from analyzers.network import HEADS_INPUTS
from harness.errors import RunFailed
from harness.training.examples import Examples

TOLERANCE = 1e-4
_WIDTH = 128
_OPSET = 17


class Heads(nn.Module):
    """From the encoder's vector, the last second and the silence length to p_end and p_eager."""

    def __init__(self) -> None:
        super().__init__()
        self.meaning = nn.Sequential(nn.LayerNorm(POOLED_SIZE), nn.Linear(POOLED_SIZE, _WIDTH), nn.GELU())
        self.mel_norm = nn.LayerNorm(MELS)
        self.gru = nn.GRU(MELS, _WIDTH, batch_first=True)
        self.trunk = nn.Sequential(
            nn.Linear(2 * _WIDTH + 3, _WIDTH),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(_WIDTH, _WIDTH // 2),
            nn.GELU(),
            nn.Linear(_WIDTH // 2, 2),
        )

    def context(self, mel20: Tensor, tau_feat: Tensor) -> Tensor:
        """Everything but the encoder's vector."""
        return torch.cat([self.gru(self.mel_norm(mel20))[1][0], tau_feat], dim=1)

    def logits(self, pooled: Tensor, context: Tensor) -> Tensor:
        return self.trunk(torch.cat([self.meaning(pooled), context], dim=1))

    def forward(self, pooled: Tensor, mel20: Tensor, tau_feat: Tensor) -> Tensor:
        return self.logits(pooled, self.context(mel20, tau_feat)).sigmoid()


def tensors(examples: Examples, *fields: str) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(examples[field].astype(np.float32)) for field in fields)


def predict(heads: Heads, examples: Examples) -> np.ndarray:
    """p_end and p_eager for each example, without dropout."""
    heads.eval()
    parts = np.array_split(examples, 1 + len(examples) // 1024)
    with torch.no_grad():
        return np.concatenate([heads(*tensors(part, *HEADS_INPUTS)).numpy() for part in parts])


def save_heads(heads: Heads, path: Path, examples: Examples) -> float:
    """Write the ONNX file, and return the most that it differs from torch on the examples."""
    expected = predict(heads, examples)
    with warnings.catch_warnings():
        # The tracing exporter, which needs no further package, warns of its age and of every GRU.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            heads,
            tensors(examples[:1], *HEADS_INPUTS),
            path,
            input_names=list(HEADS_INPUTS),
            output_names=["probs"],
            dynamic_axes={name: {0: "batch"} for name in (*HEADS_INPUTS, "probs")},
            opset_version=_OPSET,
            dynamo=False,
        )
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    found = session.run(None, {name: examples[name].astype(np.float32) for name in HEADS_INPUTS})[0]
    difference = float(np.abs(found - expected).max())
    if not difference <= TOLERANCE:
        raise RunFailed(f"the ONNX heads differ from torch's by {difference:.2g}, so no model was saved")
    return difference
