"""95 % intervals: for one run's figures, and for differences between two by resampling conversations.

Both runs get the same resamples, so what they have in common cancels. NaN marks a silence that has no part
in a figure.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Interval = tuple[float, float]
Values = NDArray[np.float64]

# Fewer say nothing useful about how conversations vary, so their silences are resampled instead.
LEAST_CONVERSATIONS = 3
_RESAMPLES = 2000
# Unions of independent conversations are independent too, and this many keep large sets quick.
_MOST_CLUSTERS = 128
_TAIL = 0.025
_Z = 1.959964


class Resamples:
    """The same for the same groups, every time."""

    def __init__(self, groups: Sequence[str]) -> None:
        random = np.random.default_rng(0)
        names, clusters = np.unique(groups, return_inverse=True)
        if len(names) < LEAST_CONVERSATIONS:
            clusters = np.arange(len(groups))
        self._clusters = (random.permutation(clusters.max() + 1) % _MOST_CLUSTERS)[clusters]
        sizes = np.bincount(self._clusters)
        self._count = len(sizes)
        self._weights = random.multinomial(self._count, [1 / self._count] * self._count, _RESAMPLES)
        # Unequal conversations tell as much as a smaller number of equal ones.
        self._effective = max(2.0, float(sizes.sum() ** 2 / (sizes**2).sum()))

    def mean_interval(self, before: Values, after: Values, span: float) -> Interval | None:
        """`span` is how far one silence can move. None if there is only one."""
        count = _fewest(before, after)
        if count < 2:
            return None
        spread = float(np.nanstd(self._means(after) - self._means(before)))
        # What never happened in a sample still may: allow for one more silence each way.
        unseen = _student(count) * span * math.sqrt(2) / count
        reach = math.hypot(self._widening * _student(math.inf) * spread, unseen)
        change = float(np.nanmean(after) - np.nanmean(before))
        return change - reach, change + reach

    def percentile_interval(self, before: Values, after: Values, share: float) -> Interval | None:
        """None if there are so few values that the percentile may well lie beyond them all."""
        if max(share, 1 - share) ** _fewest(before, after) > 2 * _TAIL:
            return None
        changes = self._percentiles(after, share) - self._percentiles(before, share)
        change = float(np.nanquantile(after, share) - np.nanquantile(before, share))
        low, high = np.nanquantile(changes, [_TAIL, 1 - _TAIL]) - change
        return change + self._widening * min(0.0, float(low)), change + self._widening * max(0.0, float(high))

    @property
    def _widening(self) -> float:
        """With few clusters the bootstrap's spread is too small, and is itself uncertain."""
        bias = math.sqrt(self._effective / (self._effective - 1))
        return bias * _student(self._effective) / _student(math.inf)

    def _means(self, values: Values) -> Values:
        sums = np.bincount(self._clusters, np.nan_to_num(values))
        counts = np.bincount(self._clusters, ~np.isnan(values))
        with np.errstate(invalid="ignore"):
            return (self._weights @ sums) / (self._weights @ counts)

    def _percentiles(self, values: Values, share: float) -> Values:
        """Bisects every resample's running count at once, so that none is ever laid out in full."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        running = np.cumsum(self._clusters[order, None] == np.arange(self._count), axis=0, dtype=np.int32)
        totals = self._weights @ running[-1]
        low, high = np.zeros(_RESAMPLES, int), np.full(_RESAMPLES, len(order) - 1)
        while (low < high).any():
            middle = (low + high) // 2
            reached = np.einsum("ij,ij->i", self._weights, running[middle]) >= share * totals
            low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
        return np.where(totals > 0, values[order[high]], np.nan)


def _fewest(before: Values, after: Values) -> int:
    return min(int(np.count_nonzero(~np.isnan(values))) for values in (before, after))


def _student(count: float) -> float:
    return float(stdtrit(count - 1, 1 - _TAIL))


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
