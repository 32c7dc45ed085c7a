"""How often the intervals hold the truth. For the tables in docs/reference/comparing.md:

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
            "rate": resamples.mean_change(*splits, span=1),
            "mean": resamples.mean_change(*times, span=np.ptp(times)),
            "p50": resamples.percentile_change(*times, 0.5),
            "p90": resamples.percentile_change(*times, 0.9),
        }
        for name, (low, high) in intervals.items():
            held[name].append(low - 1e-9 <= truth[name] <= high + 1e-9)
        if not np.any(splits):
            held["no events"].append(held["rate"][-1])
    return {name: float(np.mean(each)) for name, each in held.items() if each}


def single_run_coverage(world, trials):
    """For the first analyzer's own figures."""
    random = np.random.default_rng(1)
    _, _, (times, _) = world.draw(random, (1,) * 300_000)
    truth = (world.split_rates[0], times.mean(), *np.quantile(times, [0.5, 0.9]))
    resamples = Resamples(world.draw(random, world.sizes)[0])
    held = []
    for _ in range(trials):
        _, (splits, _), (times, _) = world.draw(random, world.sizes)
        percentiles = (resamples.percentile(times, share) for share in (0.5, 0.9))
        intervals = (resamples.rate(splits), resamples.mean(times), *percentiles)
        held.append([low <= true <= high for (low, high), true in zip(intervals, truth, strict=True)])
    return dict(zip(STATISTICS, np.mean(held, axis=0).tolist(), strict=True))


if __name__ == "__main__":
    for title, covered in {"Differences": coverage, "One run": single_run_coverage}.items():
        print(title)
        for name, world in WORLDS.items():
            print(name, *(f"{what} {share:.1%}" for what, share in covered(world, 1000).items()), sep=" | ")
