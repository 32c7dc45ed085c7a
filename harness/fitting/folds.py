"""Which silences a rule is fitted on, and which it is judged on. No conversation is in both."""

from collections import defaultdict
from functools import cache

import numpy as np

from harness.base.cache import recording_hash
from harness.errors import BadInput
from harness.evaluating.scores import Flags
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


def folds_by_group(found: ScenarioSet) -> list[Flags]:
    """The silences that each fold holds out. Whole groups are dealt, largest first, to the smallest fold."""
    members = defaultdict(list)
    for index, silence in enumerate(found.silences):
        members[silence.group].append(index)
    folds: list[list[int]] = [[] for _ in range(min(FOLDS, len(members)))]
    for group in sorted(members, key=lambda group: (-len(members[group]), group)):
        min(folds, key=len).extend(members[group])
    is_end = np.array([silence.is_turn_end for silence in found.silences])
    held = [np.isin(np.arange(len(is_end)), fold) for fold in folds]
    if any(len(set(is_end[~fold])) < 2 for fold in held):
        raise BadInput(
            f"{found.name} has too few conversations ({len(members)}) to hold some out and still fit on both "
            "turn ends and pauses; add more, name them in a group column, or give --held-out a second set"
        )
    return held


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
