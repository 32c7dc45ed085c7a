"""The published optimisation, and the choice of epoch."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from analyzers.network import HEADS_INPUTS
from harness.base.progress import Progress
from harness.evaluating.scores import auc
from harness.options import TrainOptions
from harness.training.examples import Examples
from harness.training.heads import Heads, Teacher, predict, tensors

_PEAK_RATE, _WARM_UP, _DECAY = 1e-3, 0.1, 0.01
# The published batch would give a small set only a few steps in all.
_LARGEST_BATCH, _SMALLEST_BATCH, _STEPS_PER_EPOCH = 1024, 16, 200
_LEAST_STEPS = 20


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
