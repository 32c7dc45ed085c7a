"""Range checks on numbers that users type."""

from typing import NamedTuple

from harness.errors import BadInput


class Range(NamedTuple):
    """The values that a number may have. In `Annotated`, it is checked for a field of any options."""

    low: float
    high: float

    def check(self, flag: str, value: float | None) -> None:
        """Passes None. NaN is in no range."""
        if value is not None and not self.low <= value <= self.high:
            raise BadInput(
                f"{flag} {value:g} is out of range; give a value from {self.low:g} to {self.high:g}"
            )

    def parse(self, what: str, text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            raise BadInput(
                f"{what} needs a number from {self.low:g} to {self.high:g}, not {text!r}"
            ) from None
        self.check(what, value)
        return value
