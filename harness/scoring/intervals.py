"""95 % intervals, by resampling whole conversations, since the silences of one are much alike.

Two runs get the same resamples, so what they have in common cancels in their difference. NaN marks a silence
that has no part in a figure.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
Values = NDArray[np.float64]

# Fewer say nothing useful about how conversations vary, so their silences are resampled instead.
LEAST_CONVERSATIONS = 3
_RESAMPLES = 2000
# Unions of independent conversations are independent too, and this many keep large sets quick.
_MOST_CLUSTERS = 128
_TAIL = 0.025
_Z = 1.959964
# A true difference is found four times in five once it is this many times its interval's reach.
_POWER = 1.43


class Resamples:
    """The same for the same groups, every time."""

    def __init__(self, groups: Sequence[str]) -> None:
        names, clusters = np.unique(groups, return_inverse=True)
        self._conversations = len(names)
        if len(names) < LEAST_CONVERSATIONS:
            clusters = np.arange(len(groups))
        merged, self._weights = _draw(int(clusters.max()) + 1)
        self._clusters = merged[clusters]
        sizes = np.bincount(self._clusters)
        # Unequal conversations tell as much as a smaller number of equal ones.
        self._effective = max(2.0, float(sizes.sum() ** 2 / (sizes**2).sum()))

    def rate(self, flags: Values) -> Interval:
        return self._wilson(flags, float(flags.mean()))

    def mean(self, values: Values) -> Interval | None:
        return self.mean_change(np.zeros(len(values)), values, float(np.ptp(values)))

    def percentile(self, values: Values, share: float) -> Interval:
        """Woodruff's: the values at the ranks that bound the share below it. Never wider than the data."""
        ordered, at = np.sort(values), np.quantile(values, share)
        # Where many values tie at the percentile, either side of them may be what varies by conversation.
        lows, highs = zip(
            *(self._wilson(below.astype(float), share) for below in (values < at, values <= at)), strict=True
        )
        ranks = [math.floor(min(lows) * len(values)) - 1, math.ceil(max(highs) * len(values))]
        low, high = ordered[np.clip(ranks, 0, len(values) - 1)].tolist()
        return low, high

    def mean_change(self, before: Values, after: Values, span: float) -> Interval | None:
        """`span` is how far one silence can move. None if there is only one."""
        count = _fewest(before, after)
        if count < 2:
            return None
        spread = float(np.nanstd(self._means(after) - self._means(before)))
        # What never happened in a sample still may: allow for one more silence each way.
        unseen = _student(count) * span * math.sqrt(2) / count
        reach = math.hypot(self._widening * _Z * spread, unseen)
        change = float(np.nanmean(after) - np.nanmean(before))
        return change - reach, change + reach

    def percentile_change(self, before: Values, after: Values, share: float) -> Interval | None:
        """None if there are so few values that the percentile may well lie beyond them all."""
        if max(share, 1 - share) ** _fewest(before, after) > 2 * _TAIL:
            return None
        changes = self._percentiles(after, share) - self._percentiles(before, share)
        change = float(np.nanquantile(after, share) - np.nanquantile(before, share))
        low, high = np.nanquantile(changes, [_TAIL, 1 - _TAIL]) - change
        return change + self._widening * min(0.0, float(low)), change + self._widening * max(0.0, float(high))

    def more_needed(self, change: float, interval: Interval) -> int:
        """About how many more conversations like these would show a change of this size to be real."""
        reach = change - interval[0] if change > 0 else interval[1] - change
        growth = max(1.0, (_POWER * reach / self._widening / change) ** 2)
        # What is left of the widening at the new size costs about three conversations.
        more = math.ceil(self._conversations * (growth - 1) + 3)
        return round(more, 2 - len(str(more)))

    @property
    def _widening(self) -> float:
        """With few clusters the bootstrap's spread is too small, and is itself uncertain."""
        bias = math.sqrt(self._effective / (self._effective - 1))
        return bias * _student(self._effective) / _Z

    def _wilson(self, flags: Values, share: float) -> Interval:
        """Wilson's interval, for as many independent silences as would vary as much as the resamples do."""
        variance = (self._widening * float(np.nanstd(self._means(flags)))) ** 2
        count = min(len(flags), float(flags.var()) / variance if variance > 1e-12 else math.inf)
        centre = (share * count + _Z**2 / 2) / (count + _Z**2)
        reach = _Z * math.sqrt(share * (1 - share) * count + _Z**2 / 4) / (count + _Z**2)
        return (centre - reach if share > 0 else 0.0), (centre + reach if share < 1 else 1.0)

    def _means(self, values: Values) -> Values:
        sums = np.bincount(self._clusters, np.nan_to_num(values))
        counts = np.bincount(self._clusters, ~np.isnan(values))
        with np.errstate(invalid="ignore"):
            return (self._weights @ sums) / (self._weights @ counts)

    def _percentiles(self, values: Values, share: float) -> Values:
        """Bisects every resample's running count at once, so that none is ever laid out in full."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        running = np.cumsum(
            self._clusters[order, None] == np.arange(self._weights.shape[1]), axis=0, dtype=np.int32
        )
        totals = self._weights @ running[-1]
        low, high = np.zeros(_RESAMPLES, int), np.full(_RESAMPLES, len(order) - 1)
        while (low < high).any():
            middle = (low + high) // 2
            reached = np.einsum("ij,ij->i", self._weights, running[middle]) >= share * totals
            low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
        return np.where(totals > 0, values[order[high]], np.nan)


@lru_cache(maxsize=16)
def _draw(count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The cluster that each conversation goes in, and how often each resample takes each cluster."""
    random, clusters = np.random.default_rng(0), min(count, _MOST_CLUSTERS)
    merged = random.permutation(count) % _MOST_CLUSTERS
    return merged, random.multinomial(clusters, [1 / clusters] * clusters, _RESAMPLES)


def _fewest(before: Values, after: Values) -> int:
    return min(int(np.count_nonzero(~np.isnan(values))) for values in (before, after))


def _student(count: float) -> float:
    # Slow to import, and workers that load this module never need it.
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - _TAIL))
