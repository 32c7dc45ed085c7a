"""Holding the heads to the encoder's own classifier, which has heard far more voices than they have."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.utils import Extractor
from torch import Tensor

from harness.training.heads import Heads

_INVENTED_PER_REAL = 4


class Teacher:
    """The classifier cut from its encoder, so that it can be asked about any vector at almost no cost."""

    def __init__(self, encoder_onnx: Path) -> None:
        encoder = onnx.load(encoder_onnx)
        probability, self._pooled = (output.name for output in encoder.graph.output[:2])
        classifier = Extractor(encoder).extract_model([self._pooled], [probability])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            classifier.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def loss(self, heads: Heads, pooled: Tensor, context: Tensor, silent: Tensor) -> Tensor:
        """The mean squared gap in log-odds of p_end, on a batch's silent windows and on invented ones.

        Voices that the training set lacks give vectors that it lacks. The invented ones stand in for them.
        """
        if not silent.any():
            return torch.zeros(())
        invented = [_invented(pooled)[silent] for _ in range(_INVENTED_PER_REAL)]
        vectors = torch.cat([pooled[silent], *invented])
        ours = heads.logits(vectors, context[silent].repeat(1 + _INVENTED_PER_REAL, 1))[:, 0]
        probability = self._session.run(None, {self._pooled: vectors.numpy()})[0]
        return (ours - torch.from_numpy(np.ravel(probability)).logit(1e-6)).square().mean()


def _invented(pooled: Tensor) -> Tensor:
    """Points between two of the batch's vectors, pushed in a random direction."""
    first, second = (pooled[torch.randperm(len(pooled))] for _ in range(2))
    between, push = torch.rand(2, len(pooled), 1)
    return first.lerp(second, between) + push * pooled.std(dim=0, correction=0) * torch.randn_like(pooled)
