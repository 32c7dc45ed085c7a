"""The published heads in torch: the network, its training and its ONNX file."""

import math
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from analyzers.features import MELS
from analyzers.graphs import classifier_of
from analyzers.network import HEADS_INPUTS, POOLED_SIZE
from harness.base.progress import Progress
from harness.errors import RunFailed
from harness.evaluating.scores import auc
from harness.options import TrainOptions
from harness.training.examples import Examples

_PEAK_RATE, _WARM_UP, _DECAY = 1e-3, 0.1, 0.01
# The published batch would give a small set only a few steps in all.
_LARGEST_BATCH, _SMALLEST_BATCH, _STEPS_PER_EPOCH = 1024, 16, 200
_LEAST_STEPS = 20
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


_INVENTED_PER_REAL = 4


class Teacher:
    """The classifier cut from its encoder, so that it can be asked about any vector at almost no cost."""

    def __init__(self, encoder_onnx: Path) -> None:
        classifier = classifier_of(onnx.load(encoder_onnx))
        self._pooled = classifier.graph.input[0].name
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


@dataclass(frozen=True)
class Trained:
    """The heads after their best epoch, counted from 1, and every epoch's mean AUC on dev."""

    heads: Heads
    epoch: int
    dev_auc: list[float]


def train_heads(
    sets: Sequence[Examples],
    shares: Sequence[float],
    dev: Examples,
    encoder_onnx: Path,
    options: TrainOptions,
    progress: Progress,
) -> Trained:
    """Each batch is drawn with replacement from the sets, in the given shares."""
    # The matrices are small, and one thread gives the same sums on every run.
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    count = sum(map(len, sets))
    size = int(np.clip(count // _STEPS_PER_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH))
    steps = max(math.ceil(count / size), math.ceil(_LEAST_STEPS / options.epochs))

    heads = Heads()
    teacher = Teacher(encoder_onnx) if options.distil else None
    optimiser = torch.optim.AdamW(heads.parameters(), weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _PEAK_RATE, total_steps=steps * options.epochs, pct_start=_WARM_UP
    )
    best, history = heads, []
    advance = progress("Training", options.epochs)
    for _ in range(options.epochs):
        heads.train()
        for _ in range(steps):
            drawn = zip(sets, rng.multinomial(size, shares), strict=True)
            batch = np.concatenate([each[rng.integers(len(each), size=n)] for each, n in drawn])
            optimiser.zero_grad()
            _loss(heads, batch, teacher, options.distil).backward()
            torch.nn.utils.clip_grad_norm_(heads.parameters(), 1.0, error_if_nonfinite=True)
            optimiser.step()
            schedule.step()
        history.append(mean_auc(predict(heads, dev)[:, 0], dev))
        if history[-1] == max(history):
            best, epoch = deepcopy(heads), len(history)
        advance()
    return Trained(best, epoch, history)


def mean_auc(scores: np.ndarray, examples: Examples) -> float:
    """Over the silence lengths at which there are both turn ends and pauses."""
    at_length = (examples["tau"] == tau for tau in np.unique(examples["tau"]))
    found = (auc(scores[rows], examples["targets"][rows, 0] == 1) for rows in at_length)
    return fmean(value for value in found if value is not None)


def balanced_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy over the targets that are not NaN, with positives weighted to match the negatives."""
    logits, targets = logits[~targets.isnan()], targets[~targets.isnan()]
    if not len(targets):
        return logits.sum()
    weight = ((1 - targets).sum() / targets.sum()).clamp(0.1, 10)
    return binary_cross_entropy_with_logits(logits, targets, pos_weight=weight)


def _loss(heads: Heads, batch: Examples, teacher: Teacher | None, distil: float) -> Tensor:
    pooled, mel20, tau_feat, targets = tensors(batch, *HEADS_INPUTS, "targets")
    context = heads.context(mel20, tau_feat)
    logits = heads.logits(pooled, context)
    loss = balanced_loss(logits[:, 0], targets[:, 0]) + balanced_loss(logits[:, 1], targets[:, 1])
    if teacher:
        loss = loss + distil * teacher.loss(heads, pooled, context, silent=tau_feat[:, 2] == 0)
    return loss
