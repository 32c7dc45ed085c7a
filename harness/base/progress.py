"""How long jobs report their progress, without knowing who is watching."""

from collections.abc import Callable

# Takes a stage's name and size, and gives a function to call after each step.
Progress = Callable[[str, int], Callable[[], None]]


def no_progress(stage: str, steps: int) -> Callable[[], None]:
    return lambda: None
