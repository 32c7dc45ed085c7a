"""Model folders, and the files and named rules that their cards point to."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from analyzers.encoders import Encoder
from analyzers.errors import AnalyzerError
from analyzers.features import COLUMNS, HOP, SAMPLE_RATE
from analyzers.files import sha256_of
from analyzers.published import is_unpinned, model_paths, unpinned_tables
from analyzers.rules import NEVER, PUBLISHED_POINTS, Precision, Rule, RuleFile, Thresholds, read_stored
from analyzers.scorer import Scorer, Vector

CARD_NAME = "model.json"
BUILT_IN = {
    card.parent.name: card.parent for card in sorted(Path(__file__).parent.glob(f"data/*/{CARD_NAME}"))
}
ONE_SHOT = Rule(commit=(0.5, NEVER, NEVER))
# Cards with no hash were all fitted on this file of Pipecat's, Smart Turn v3.2.
_FIRST_PIPECAT_SHA256 = "2bb026316b14a660486a75b1733cd3fbab8c2fd0314dc9af7be49f8cca967e4f"


class Fold(BaseModel):
    """The model as it would be had it not heard these conversations, so that `fit` can use them fairly."""

    conversations: tuple[str, ...]
    scorer: Scorer


class ModelCard(BaseModel):
    """A model folder's `model.json`.

    Attributes:
        encoder: `pipecat` for the file that Pipecat ships, `published`, or an fp32 file in the folder.
        encoder_sha256: The hash of that file when the model was fitted. Any other file is refused.
        precision: The rewrite of that encoder that the heads and tables were fitted on.
        window_s: How much of the last 8 s the encoder reads, if not all.
        heads: A file in the folder, or `published`. Without heads the encoder's own classifier scores.
        points: The silence lengths that the tables are for.
        ask_once: As in `Rule`, for every table.
        hold_s: The same.
        commit: A threshold for each point, by rule name, such as `far15`.
        eager: The same for eager tables, named after their commit rule, such as `far15_gen30`.
        about: What it was trained and fitted on, for the reader.
        conversations: The start of the SHA-256 of each recording that it was trained on.
        kinds: The encoder's mean vector for some kinds of speech, which `fit` tells a set's own from.
    """

    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2] = 1
    encoder: str
    encoder_sha256: str | None = None
    precision: Precision | None = None
    window_s: float | None = Field(default=None, ge=1, le=COLUMNS * HOP / SAMPLE_RATE)
    heads: str | None = None
    points: tuple[float, ...] = PUBLISHED_POINTS
    ask_once: bool = False
    hold_s: float = 0.0
    commit: dict[str, Thresholds] = {}
    eager: dict[str, Thresholds] = {}
    about: dict[str, Any] = {}
    conversations: tuple[str, ...] = ()
    folds: tuple[Fold, ...] = ()
    kinds: dict[str, Vector] = {}

    @model_validator(mode="after")
    def _tables_make_rules(self) -> Self:
        for name, thresholds in (self.commit | self.eager).items():
            if len(thresholds) != len(self.points):
                raise ValueError(
                    f"table {name} has {len(thresholds)} thresholds for {len(self.points)} points"
                )
        self.rule((NEVER,) * len(self.points))
        return self

    def encoded(self) -> bytes:
        """As its file. What is left at its default is left out, so that format 1 stays format 1."""
        fields = {"format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}
        return f"{json.dumps(fields, indent=2)}\n".encode()

    def rule(self, commit: Thresholds, eager: Thresholds | None = None) -> Rule:
        return Rule(
            points=self.points, commit=commit, eager=eager, ask_once=self.ask_once, hold_s=self.hold_s
        )


@dataclass(frozen=True)
class Model:
    """A model by name or folder. Its files are fetched or built only when first asked for."""

    name: str
    folder: Path
    card: ModelCard
    precision: Precision | None

    @property
    def reference(self) -> str:
        """What `load_model` takes to find it again."""
        return self.name if BUILT_IN.get(self.name) == self.folder else str(self.folder)

    @property
    def uses_published_files(self) -> bool:
        return "published" in (self.card.encoder, self.card.heads)

    @property
    def label(self) -> str:
        """The name, and what makes its scores differ from those that the name stands for."""
        precision = "" if self.precision == self.card.precision else f" ({self.precision})"
        return self.name + precision + (" (unpinned)" if self.uses_published_files and is_unpinned() else "")

    @cached_property
    def encoder(self) -> Encoder:
        fitted_on = self.card.encoder_sha256
        if self.card.encoder == "pipecat":
            encoder, fitted_on = Encoder.of_pipecat(self.precision), fitted_on or _FIRST_PIPECAT_SHA256
        else:
            encoder = Encoder.of_fp32_file(self._file(self.card.encoder, 0), self.precision)
        if fitted_on and sha256_of(encoder.source) != fitted_on:
            raise AnalyzerError(
                f"model {self.name} was fitted on another encoder than {encoder.source}; "
                "put the original back, or train the model again"
            )
        window_s = self.card.window_s
        # The encoder takes columns in pairs.
        return replace(encoder, columns=2 * round(window_s * SAMPLE_RATE / HOP / 2)) if window_s else encoder

    @cached_property
    def paths(self) -> tuple[Path, Path | None]:
        """The encoder's and the heads' ONNX files."""
        return self.encoder.build(), self._file(self.card.heads, 1) if self.card.heads else None

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the scores would."""
        heads = self.paths[1]
        return hashlib.sha256(f"{self.encoder.identity()} {heads and sha256_of(heads)}".encode()).hexdigest()

    @property
    def rule_names(self) -> list[str]:
        return [*self.card.commit, "one_shot"]

    def rule(self, name: str, eager: str | None = None) -> Rule:
        """A commit rule, with one of its own eager tables (`far15_gen30`, or just `gen30`)."""
        if name not in self.rule_names:
            raise AnalyzerError(
                f"model {self.label} has no rule {name!r}; choose from {', '.join(self.rule_names)}"
                + ("" if self.card.commit else ", or make one with `replay fit`")
            )
        commit = self.card.commit.get(name)
        if eager is None:
            return ONE_SHOT if commit is None else self.card.rule(commit)
        tables = {table: values for table, values in self.card.eager.items() if table.startswith(f"{name}_")}
        thresholds = tables.get(eager) or tables.get(f"{name}_{eager}")
        if commit is None or thresholds is None:
            raise AnalyzerError(
                f"{name} of model {self.name} has no eager table {eager!r}; "
                + (f"choose from {', '.join(tables)}" if tables else "leave it out, or use far10 or far15")
            )
        return self.card.rule(commit, thresholds)

    def _file(self, name: str, published_index: int) -> Path:
        if name == "published":
            return Path(model_paths()[published_index])
        path = self.folder / name
        if not path.is_file():
            raise AnalyzerError(
                f"{path} is missing from the model folder; copy the whole folder or train it again"
            )
        return path


def load_model(name: str | Path, precision: Precision | None = None) -> Model:
    """A built-in model or a model folder, with its encoder at another precision if one is given."""
    folder = BUILT_IN.get(str(name).lower()) or Path(name).expanduser().resolve()
    if not (folder / CARD_NAME).is_file():
        raise AnalyzerError(
            f"no model {str(name)!r}; choose from {', '.join(BUILT_IN)}, or a folder with a {CARD_NAME}"
        )
    card = read_stored(ModelCard, folder / CARD_NAME, "model card")
    if card.heads == "published" and is_unpinned():
        card = card.model_copy(update=unpinned_tables(card.commit))
    return Model(folder.name, folder, card, precision or card.precision)


def load_rule_file(path: Path, model: Model | None = None) -> tuple[Rule, Model]:
    saved, model = read_rule_file(path, model)
    check_fitted(path, saved, model)
    return saved.rule, model


def read_rule_file(path: Path, model: Model | None = None) -> tuple[RuleFile, Model]:
    """A fitted rule and its model, of which nothing is fetched or checked yet."""
    saved = read_stored(RuleFile, path, "rule file")
    own = saved.model if saved.model in BUILT_IN else path.parent / saved.model
    return saved, model or load_model(own, saved.precision)


def check_fitted(name: object, saved: RuleFile, model: Model) -> None:
    """Any model but the rule's own is refused: its scores mean something else."""
    if model.fingerprint != saved.model_fingerprint:
        raise AnalyzerError(
            f"{name} was fitted on other scores than those of model {model.label}; "
            f"use the model it was fitted for ({saved.model}), or run `replay fit` again"
        )
