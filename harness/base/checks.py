"""Range checks on numbers that users type."""

from harness.errors import BadInput


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    """Passes None. NaN is in no range."""
    if value is not None and not low <= value <= high:
        raise BadInput(f"{flag} {value:g} is out of range; give a value from {low:g} to {high:g}")


def parse_number(what: str, text: str, low: float, high: float) -> float:
    try:
        value = float(text)
    except ValueError:
        raise BadInput(f"{what} needs a number from {low:g} to {high:g}, not {text!r}") from None
    check_range(what, value, low, high)
    return value


def check_jobs(jobs: int | None) -> None:
    check_range("--jobs", jobs, 1, 256)


def check_limit(limit: int | None) -> None:
    check_range("--limit", limit, 1, 10_000_000)
