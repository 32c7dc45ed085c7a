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


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    Range(low, high).check(flag, value)


def check_jobs(jobs: int | None) -> None:
    check_range("--jobs", jobs, 1, 256)


def check_limit(limit: int | None) -> None:
    check_range("--limit", limit, 1, 10_000_000)
