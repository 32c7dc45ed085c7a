"""How often the intervals hold the true difference. For the table in docs/comparing.md:

python -m tests.comparing.simulation
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from harness.scoring.intervals import Resamples

STATISTICS = ("rate", "mean", "p50", "p90")


@dataclass(frozen=True)
class World:
    """Conversations differ in how hard they are, and in how much the second analyzer helps."""

    sizes: tuple[int, ...]
    split_rates: tuple[float, float] = (0.3, 0.15)
    between: float = 0.4
    # Times that fall only on decision points, as a rule's do.
    stepped: bool = False

    def draw(self, random, sizes):
        groups = np.repeat(np.arange(len(sizes)), sizes)

        def hardness():
            shared = self.between * random.normal(size=len(sizes))[groups]
            return shared + np.sqrt(1 - self.between**2) * random.normal(size=len(groups))

        common = hardness()
        both = [(common + hardness()) / np.sqrt(2) for _ in range(2)]
        splits = [(each < ndtri(rate)) * 1.0 for each, rate in zip(both, self.split_rates, strict=True)]
        if self.stepped:
            steps = np.array([0.2, 0.5, 1.2, 3.0])
            shares = [(0.55, 0.55, 0.7), (0.2, 0.45, 0.92)]
            times = [steps[np.digitize(each, ndtri(cuts))] for each, cuts in zip(both, shares, strict=True)]
        else:
            times = [np.exp(0.6 * both[0]), 0.8 * np.exp(0.4 * both[1])]
        return groups.astype(str), splits, times


WORLDS = {
    "40 conversations of 4": World((4,) * 40),
    "16 conversations of 5": World((5,) * 16),
    "5 conversations of 16": World((16,) * 5),
    "3 conversations of 50": World((50,) * 3),
    "8 conversations, one with half the silences": World((70, *(10,) * 7)),
    "1 conversation of 80": World((80,), between=0),
    "8 of 10, rare splits (2% and 0.2%)": World((10,) * 8, (0.02, 0.002)),
    "8 of 10, times on decision points": World((10,) * 8, stepped=True),
}


def coverage(world, trials):
    """Under `no events`, the same for rates in the trials where neither run had a split."""
    random = np.random.default_rng(1)
    _, _, (before, after) = world.draw(random, (1,) * 300_000)
    truth = {
        "rate": world.split_rates[1] - world.split_rates[0],
        "mean": after.mean() - before.mean(),
        "p50": np.quantile(after, 0.5) - np.quantile(before, 0.5),
        "p90": np.quantile(after, 0.9) - np.quantile(before, 0.9),
    }
    held = {name: [] for name in (*STATISTICS, "no events")}
    resamples = Resamples(world.draw(random, world.sizes)[0])
    for _ in range(trials):
        _, splits, times = world.draw(random, world.sizes)
        intervals = {
            "rate": resamples.mean_interval(*splits, span=1),
            "mean": resamples.mean_interval(*times, span=np.ptp(times)),
            "p50": resamples.percentile_interval(*times, 0.5),
            "p90": resamples.percentile_interval(*times, 0.9),
        }
        for name, (low, high) in intervals.items():
            held[name].append(low - 1e-9 <= truth[name] <= high + 1e-9)
        if not np.any(splits):
            held["no events"].append(held["rate"][-1])
    return {name: float(np.mean(each)) for name, each in held.items() if each}


if __name__ == "__main__":
    for name, world in WORLDS.items():
        print(name, *(f"{what} {share:.1%}" for what, share in coverage(world, 1000).items()), sep=" | ")
