"""`replay train`, from options to a model folder."""

import shlex
import shutil
from dataclasses import fields, replace
from itertools import compress
from pathlib import Path
from typing import Any

from analyzers.files import sha256_of
from analyzers.models import CARD_NAME, Model, ModelCard, load_model
from harness.base.cache import recording_hash
from harness.base.extras import require
from harness.base.outputs import check_output, drafted
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.evaluating.cache import Workers
from harness.evaluating.scores import LIVE_POINTS, Flags, length_of
from harness.fitting.folds import folds_by_group, require_apart, require_both_labels
from harness.fitting.tables import fit_tables
from harness.options import DEFAULT_SET, DataOptions, TrainOptions, parse_share
from harness.sources.fetch import fetch_set
from harness.sources.lookup import find_model
from harness.training.examples import AS_RECORDED, encode_set
from scenarios.sets import ScenarioSet

CHOSEN_AT = (0.2, 1.2)
_HEADS_NAME, _ENCODER_NAME = "heads.onnx", "encoder.onnx"


def run_train(options: TrainOptions, progress: Progress = no_progress) -> dict[str, Any]:
    """Check everything, encode, train, fit the tables and save. Returns what `--json` prints."""
    shares = parse_shares(options)
    out = options.out.expanduser()
    check_output(out)
    require("torch", "train")
    base = find_model(DataOptions(model=options.model, precision=options.precision))
    sets, dev = find_splits(options)

    from harness.training.heads import mean_auc, save_heads, train_heads

    workers = Workers(options.jobs, progress)
    copies = range(1, options.augment + 1)
    examples = [encode_set(base.encoder, found, copies or [AS_RECORDED], None, workers) for found in sets]
    dev_examples = encode_set(base.encoder, dev, [AS_RECORDED, *copies], CHOSEN_AT, workers)
    shares = shares or [len(each) / sum(map(len, examples)) for each in examples]
    trained = train_heads(examples, shares, dev_examples, base.encoder.build(), options, progress)

    with drafted(out) as folder:
        folder.mkdir()
        difference = save_heads(trained.heads, folder / _HEADS_NAME, dev_examples[:1024])
        about = {
            "trained_on": [
                _described(found) | {"windows": len(each), "share": round(share, 4)}
                for found, each, share in zip(sets, examples, shares, strict=True)
            ],
            "dev": _described(dev),
            "command": _command(options),
            "epoch": trained.epoch,
            "dev_auc_by_epoch": [round(value, 4) for value in trained.dev_auc],
            "dev_auc_frozen": round(mean_auc(dev_examples["p_base"], dev_examples), 4),
            "onnx_difference": float(f"{difference:.2g}"),
        }
        encoder = _encoder_in(folder, base)
        _save(
            ModelCard(
                encoder=encoder,
                encoder_sha256=sha256_of(base.encoder.source),
                precision=base.precision,
                heads=_HEADS_NAME,
                about=about,
            ),
            folder,
        )
        card = fit_tables(load_model(folder.absolute()), dev, workers)
        _save(card, folder)
    return {"folder": str(out), **card.model_dump()}


def _encoder_in(folder: Path, base: Model) -> str:
    """An encoder that lives in another model's folder is copied, so that either folder can move."""
    if base.card.encoder in ("pipecat", "published"):
        return base.card.encoder
    shutil.copyfile(base.encoder.source, folder / _ENCODER_NAME)
    return _ENCODER_NAME


def _described(found: ScenarioSet) -> dict[str, Any]:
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


def _save(card: ModelCard, folder: Path) -> None:
    (folder / CARD_NAME).write_text(f"{card.model_dump_json(indent=2, exclude_none=True)}\n", "utf-8")


def find_splits(options: TrainOptions) -> tuple[list[ScenarioSet], ScenarioSet]:
    """The training sets and the dev set, which share no conversation."""
    sets = [fetch_set(name, options.limit) for name in options.scenarios or [DEFAULT_SET]]
    for found in sets:
        require_both_labels(found)
    if options.dev:
        dev = fetch_set(options.dev, options.limit)
    else:
        parts = [_split(found) for found in sets]
        sets = [kept for kept, _ in parts]
        dev = ScenarioSet(
            f"held-out conversations of {' and '.join(found.name for found in sets)}",
            tuple(silence for _, held in parts for silence in held.silences),
            all(found.synthetic for found in sets),
        )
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
        folds = folds_by_group(found)
    except BadInput:
        raise BadInput(
            f"{found.name} has too few conversations to hold some out; "
            "add more, name them in a group column, or give --dev a second set"
        ) from None
    held = next((fold for fold in folds if _can_judge(part(fold))), folds[0])
    return part(~held), part(held)


def _can_judge(dev: ScenarioSet) -> bool:
    return len({silence.label for silence in dev.silences if length_of(silence) > LIVE_POINTS[0]}) == 2
