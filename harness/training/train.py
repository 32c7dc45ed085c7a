"""`replay train`, from options to a model folder."""

import shlex
import shutil
from collections import Counter
from dataclasses import fields, replace
from itertools import compress
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from analyzers.files import sha256_of
from analyzers.models import CARD_NAME, Model, ModelCard, load_model
from analyzers.scorer import packed
from harness.base.cache import recording_hash
from harness.base.extras import require
from harness.base.outputs import check_output, drafted
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.evaluating.cache import Workers, conversation_marks
from harness.evaluating.scores import LIVE_POINTS, Flags, length_of
from harness.fitting.folds import deal_folds, require_apart, require_both_labels
from harness.fitting.tables import fit_tables
from harness.options import DEFAULT_SET, DataOptions, TrainOptions, parse_share
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model
from harness.training.examples import AS_RECORDED, encode_set
from harness.training.linear import save_linear, train_linear
from scenarios.sets import ScenarioSet, load_bundled_set

CHOSEN_AT = (0.2, 1.2)
_LINEAR_FOLDS = 10
_HEADS_NAME, _ENCODER_NAME = "heads.onnx", "encoder.onnx"


class Described(TypedDict):
    name: str
    synthetic_speech: bool
    n_complete: int
    n_incomplete: int
    sha256: str


def run_train(options: TrainOptions, progress: Progress = no_progress) -> dict[str, Any]:
    """Check everything, encode, train, fit the tables and save. Returns the folder's name and its card."""
    shares, out, is_linear = parse_shares(options), options.out.expanduser(), options.head == "linear"
    check_output(out)
    if is_linear and (options.dev or options.distil):
        raise BadInput(
            "a linear head is cross-validated and starts from the classifier; leave out --dev and --distil"
        )
    if not is_linear:
        require("torch", "train")
    base = find_model(DataOptions(model=options.model, precision=options.precision))
    base = replace(base, card=base.card.model_copy(update={"window_s": options.window or base.card.window_s}))
    sets, dev = _all_of(options) if is_linear else find_splits(options)
    workers = Workers(options.jobs, progress)

    with drafted(out) as folder:
        folder.mkdir()
        train = _train_linear if is_linear else _train_network
        card = train(base, sets, shares, dev, options, workers, folder / _HEADS_NAME)
        card = card.model_copy(
            update={
                "format": 2,
                "encoder": _encoder_in(folder, base),
                "encoder_sha256": sha256_of(base.encoder.source),
                "precision": base.precision,
                "window_s": base.card.window_s,
                "heads": _HEADS_NAME,
                "about": {**card.about, "command": _command(options)},
                "conversations": tuple(
                    sorted({m for each in sets for m in conversation_marks(each.silences)})
                ),
            }
        )
        (folder / CARD_NAME).write_bytes(card.encoded())
        card = fit_tables(load_model(folder.absolute()), dev, workers)
        (folder / CARD_NAME).write_bytes(card.encoded())
    return {"folder": str(out), **card.model_dump(exclude={"folds", "kinds"})}


def _train_network(
    base: Model,
    sets: list[ScenarioSet],
    shares: list[float],
    dev: ScenarioSet,
    options: TrainOptions,
    workers: Workers,
    path: Path,
) -> ModelCard:
    from harness.training.heads import mean_auc, save_heads, train_heads

    copies = range(1, options.augment + 1)
    examples = [encode_set(base.encoder, found, copies or [AS_RECORDED], None, workers) for found in sets]
    dev_examples = encode_set(base.encoder, dev, [AS_RECORDED, *copies], CHOSEN_AT, workers)
    shares = shares or [len(each) / sum(map(len, examples)) for each in examples]
    trained = train_heads(examples, shares, dev_examples, base.encoder.build(), options, workers.progress)
    difference = save_heads(trained.heads, path, dev_examples[:1024])
    about = {
        "trained_on": _trained_on(sets, [*map(len, examples)], shares),
        "dev": _described(dev),
        "epoch": trained.epoch,
        "dev_auc_by_epoch": [round(value, 4) for value in trained.dev_auc],
        "dev_auc_frozen": round(mean_auc(dev_examples["p_base"], dev_examples), 4),
        "onnx_difference": float(f"{difference:.2g}"),
    }
    return ModelCard(encoder="", about=about)


def _train_linear(
    base: Model,
    sets: list[ScenarioSet],
    shares: list[float],
    joined: ScenarioSet,
    options: TrainOptions,
    workers: Workers,
    path: Path,
) -> ModelCard:
    sizes, at_stop = [len(each.silences) for each in sets], LIVE_POINTS[:1]
    shares = shares or [size / sum(sizes) for size in sizes]
    folds, weights = (
        deal_folds(joined, _LINEAR_FOLDS),
        np.repeat(np.divide(shares, sizes) * sum(sizes), sizes),
    )
    examples = encode_set(base.encoder, joined, range(options.augment + 1), at_stop, workers)
    head = train_linear(examples, joined.silences, folds, weights)
    save_linear(head.scorer, base.encoder.build(), path)

    synthetic = encode_set(
        base.encoder, load_bundled_set(DEFAULT_SET).limited(sum(sizes)), [AS_RECORDED], at_stop, workers
    )
    kinds = {"all": examples, "synthetic": synthetic}
    for tag, count in Counter(tag for silence in joined.silences for tag in silence.tags).most_common(4):
        if sum(sizes) / 4 <= count <= sum(sizes) * 3 / 4:
            kinds[tag] = examples[
                np.array([tag in each.tags for each in joined.silences])[examples["silence"]]
            ]
    windows = np.bincount(np.repeat(range(len(sets)), sizes)[examples["silence"]], minlength=len(sets))
    return ModelCard(
        encoder="",
        about={
            "trained_on": _trained_on(sets, windows.tolist(), shares),
            "penalty": head.penalty,
            "auc": head.auc,
        },
        folds=head.folds,
        kinds={name: packed(each["pooled"].mean(axis=0, dtype=float)) for name, each in kinds.items()},
    )


def _trained_on(sets: list[ScenarioSet], windows: list[int], shares: list[float]) -> list[dict[str, object]]:
    rows = zip(sets, windows, shares, strict=True)
    return [{**_described(found), "windows": count, "share": round(share, 4)} for found, count, share in rows]


def _encoder_in(folder: Path, base: Model) -> str:
    """An encoder that lives in another model's folder is copied, so that either folder can move."""
    if base.card.encoder in ("pipecat", "published"):
        return base.card.encoder
    shutil.copyfile(base.encoder.source, folder / _ENCODER_NAME)
    return _ENCODER_NAME


def _described(found: ScenarioSet) -> Described:
    ends = sum(silence.is_turn_end for silence in found.silences)
    return {
        "name": found.name,
        "synthetic_speech": found.synthetic,
        "n_complete": ends,
        "n_incomplete": len(found.silences) - ends,
        "sha256": found.fingerprint(recording_hash),
    }


def _command(options: TrainOptions) -> str:
    """The flags that were set. A card gets shared, so an absolute path keeps only its last part."""
    words = ["replay", "train"]
    for field in fields(options):
        value = getattr(options, field.name)
        if value != field.default and field.name != "jobs":
            for text in map(str, value if isinstance(value, list | tuple) else [value]):
                words += [f"--{field.name}", Path(text).name if Path(text).is_absolute() else text]
    return shlex.join(words)


def _all_of(options: TrainOptions) -> tuple[list[ScenarioSet], ScenarioSet]:
    """The sets that were named, and all of them as one."""
    sets = [fetch_set(name, options.limit) for name in options.scenarios or [DEFAULT_SET]]
    for found in sets:
        require_both_labels(found)
    silences = tuple(silence for found in sets for silence in found.silences)
    name, synthetic = " and ".join(found.name for found in sets), all(found.synthetic for found in sets)
    return sets, replace(sets[0], name=name, silences=silences, synthetic=synthetic)


def find_splits(options: TrainOptions) -> tuple[list[ScenarioSet], ScenarioSet]:
    """The training sets and the dev set, which share no conversation."""
    sets, joined = _all_of(options)
    if options.dev:
        dev = fetch_set(options.dev, options.limit)
    else:
        parts = [_split(found) for found in sets]
        sets = [kept for kept, _ in parts]
        held = tuple(silence for _, part in parts for silence in part.silences)
        dev = replace(joined, name=f"held-out conversations of {joined.name}", silences=held)
    for found in sets:
        try:
            require_apart(found, dev)
        except BadInput:
            raise BadInput(
                f"{dev.name} shares a conversation with {found.name}, which is trained on; "
                "give --dev a set of other conversations"
            ) from None
    if not _can_judge(dev):
        raise BadInput(f"{dev.name} needs a turn end and a pause longer than {LIVE_POINTS[0]} s to be --dev")
    return sets, dev


def parse_shares(options: TrainOptions) -> list[float]:
    """One for each set, adding up to 1; none if they were left out."""
    shares = [parse_share("--share", text) for text in options.share]
    if shares and (len(shares) != len(options.scenarios) or abs(sum(shares) - 1) > 0.011):
        raise BadInput("give one --share for each --scenarios, adding up to 100%")
    return [share / sum(shares) for share in shares]


def _split(found: ScenarioSet) -> tuple[ScenarioSet, ScenarioSet]:
    def part(rows: Flags) -> ScenarioSet:
        return replace(found, silences=tuple(compress(found.silences, rows)))

    try:
        dealt = deal_folds(found)
    except BadInput:
        raise BadInput(
            f"{found.name} has too few conversations to hold some out; "
            "add more, name them in a group column, or give --dev a second set"
        ) from None
    folds = [dealt == fold for fold in np.unique(dealt)]
    held = next((fold for fold in folds if _can_judge(part(fold))), folds[0])
    return part(~held), part(held)


def _can_judge(dev: ScenarioSet) -> bool:
    return len({silence.label for silence in dev.silences if length_of(silence) > LIVE_POINTS[0]}) == 2
