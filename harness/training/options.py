"""What a user can ask of `train` and of `export`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Elsewhere the default is a test set, which nothing may be fitted on.
DEFAULT_SET = "bundled-dev"


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """What to train on, and how. The defaults are the published recipe.

    Attributes:
        scenarios: A set's name or a manifest CSV to train on. Repeatable. Default: bundled-dev.
        share: How much of the training each set gets, as 70% or 0.7; one for each set. Default: by size.
        dev: The set that chooses the epoch and fits the tables. Default: a fifth of each set's conversations.
        model: The model whose encoder to use: published, bundled, frozen or a model folder.
            Default: published once fetched, else bundled.
        precision: Run that encoder as int8 or fp32 instead of as it was fitted.
        limit: Take this many silences of each set, a fixed choice with the labels balanced.
        augment: Train on this many altered copies of each silence (speed, reverb, noise, phone band,
            digital silence) instead of the recording itself.
        distil: How strongly to hold the scores to those of the encoder's own classifier. Try 0.5.
        epochs: Passes over the training windows.
        seed: For the first weights and the batches.
        jobs: Worker processes. Default: one for each core.
        out: The model folder to write. It must not exist.
    """

    scenarios: Sequence[str] = ()
    share: Sequence[str] = ()
    dev: str | None = None
    model: str | None = None
    precision: Literal["int8", "fp32"] | None = None
    limit: int | None = None
    augment: int = 0
    distil: float = 0.0
    epochs: int = 8
    seed: int = 0
    jobs: int | None = None
    out: Path = Path("model")


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """Which model to export, and what to calibrate it on.

    Attributes:
        scenarios: A set's name or a manifest CSV to calibrate on. Default: bundled-dev.
        model: published, bundled or a model folder. Default: published once fetched, else bundled.
        precision: Export the model's encoder as int8 or fp32 instead of as it was fitted.
        limit: Take this many silences, a fixed choice with the labels balanced.
        jobs: Worker processes. Default: one for each core.
        out: The ONNX file to write. It must not exist.
    """

    scenarios: str | None = None
    model: str | None = None
    precision: Literal["int8", "fp32"] | None = None
    limit: int | None = None
    jobs: int | None = None
    out: Path = Path("clip-end.onnx")
