"""Which silences a rule is fitted on, and which it is judged on. No conversation is in both."""

from collections import Counter
from functools import cache

import numpy as np
from numpy.typing import NDArray

from harness.base.cache import recording_hash
from harness.errors import BadInput
from scenarios.ami.samples import parse_ami_set
from scenarios.sets import ScenarioSet
from scenarios.silence import Silence

FOLDS = 5


def require_both_labels(found: ScenarioSet) -> None:
    if len({silence.label for silence in found.silences}) < 2:
        raise BadInput(
            f"{found.name} has only silences labelled {found.silences[0].label}; "
            "fitting needs both turn ends and pauses"
        )


def deal_folds(
    found: ScenarioSet, count: int = FOLDS, *, cut_conversations: bool = False
) -> NDArray[np.intp]:
    """Each silence's fold. Whole groups are dealt, largest first, to the smallest fold.

    With `cut_conversations`, a set that has too few for that is cut into stretches instead.
    """
    sizes = Counter(silence.group for silence in found.silences)
    filled, fold_of = np.zeros(min(count, len(sizes))), {}
    for group in sorted(sizes, key=lambda group: (-sizes[group], group)):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    folds = np.array([fold_of[silence.group] for silence in found.silences])
    is_end = np.array([silence.is_turn_end for silence in found.silences])
    if all(len(set(is_end[folds != fold])) == 2 for fold in range(len(filled))):
        return folds
    if cut_conversations:
        return np.arange(len(folds)) * min(count, len(folds)) // len(folds)
    raise BadInput(
        f"{found.name} has too few conversations ({len(sizes)}) to hold some out and still fit on both "
        "turn ends and pauses; add more, name them in a group column, or give --held-out a second set"
    )


def require_apart(fitted_on: ScenarioSet, held_out: ScenarioSet) -> None:
    """Refuse a second set with a silence or a group of the first, even in a renamed copy of the recording."""
    hash_of = cache(recording_hash)

    # A fetched AMI set has a file for each silence, so only the group tells that two share a meeting.
    both_ami = parse_ami_set(fitted_on.name) and parse_ami_set(held_out.name)

    def marks(silence: Silence) -> set[object]:
        if both_ami:
            return {silence.group}
        return {(hash_of(silence.audio), silence.group), (hash_of(silence.audio), silence.t)}

    seen = set().union(*map(marks, fitted_on.silences))
    if shared := next((silence for silence in held_out.silences if marks(silence) & seen), None):
        raise BadInput(
            f"--held-out {held_out.name} shares conversation {shared.group!r} with {fitted_on.name}; "
            "give a set of other conversations, or leave it out to cross-validate"
        )
