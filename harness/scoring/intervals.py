"""95 % intervals for one run's figures, treating silences as independent."""

import math
from collections.abc import Sequence

import numpy as np

Interval = tuple[float, float]

_Z = 1.959964


def rate_interval(count: float, total: float) -> Interval:
    """Wilson's interval, which stays sensible at zero events."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return (centre - reach if count else 0.0), (centre + reach if count < total else 1.0)


def percentile_interval(values: Sequence[float], share: float) -> Interval:
    """The values whose ranks bound the percentile, whatever the distribution. Never wider than the data."""
    ordered = np.sort(values)
    low, high = rate_interval(share * len(ordered), len(ordered))
    ranks = np.clip([math.floor(low * len(ordered)) - 1, math.ceil(high * len(ordered))], 0, len(ordered) - 1)
    return float(ordered[ranks[0]]), float(ordered[ranks[1]])


def mean_interval(values: Sequence[float]) -> Interval | None:
    if len(values) < 2:
        return None
    mean, reach = float(np.mean(values)), _Z * float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return mean - reach, mean + reach
