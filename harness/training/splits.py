"""The sets to train on, and the one that chooses the epoch and fits the tables."""

from dataclasses import replace
from itertools import compress

from harness.errors import BadInput
from harness.fitting.held_out import folds_by_group, require_apart, require_both_labels
from harness.fitting.options import parse_share
from harness.offline.scores import LIVE_POINTS, Flags, length_of
from harness.plan.data import find_set
from harness.training.options import DEFAULT_SET, TrainOptions
from scenarios.sets import ScenarioSet


def find_splits(options: TrainOptions) -> tuple[list[ScenarioSet], ScenarioSet]:
    """The training sets and the dev set, which share no conversation."""
    sets = [find_set(name, options.limit) for name in options.scenarios or [DEFAULT_SET]]
    for found in sets:
        require_both_labels(found)
    if options.dev:
        dev = find_set(options.dev, options.limit)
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
