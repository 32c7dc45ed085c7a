"""Times the intervals of one comparison as the set grows: python benchmarks/compare_speed.py"""

import time

import numpy as np

from harness.base.events import labelled
from harness.comparing.differences import outcome_differences
from harness.scoring.outcomes import Outcome, score_silence
from scenarios.sets import load_bundled_set


def made_up_run(count: int, seed: int) -> list[Outcome]:
    """Each silence is a conversation of its own, which is the most work."""
    silences = load_bundled_set("bundled").silences
    outcomes = []
    for index, at in enumerate(np.random.default_rng(seed).uniform(0.2, 3, count).tolist()):
        events = [
            {"event": "turn_start", "at": -2},
            {"event": "vad_stop", "at": 0.2, "stop_secs": 0.2},
            {"event": "commit", "at": at, "confirmed": False},
            {"event": "end", "at": 3.6},
        ]
        log = labelled(index, silences[index % len(silences)], events)
        log[0]["group"] = str(index)
        outcomes.append(score_silence(log, 0.8, 3.2))
    return outcomes


if __name__ == "__main__":
    for count in (500, 5_000, 50_000):
        runs = made_up_run(count, 0), made_up_run(count, 1)
        began = time.process_time()
        outcome_differences(*runs)
        print(f"{count:>6} silences: {time.process_time() - began:.2f} s of CPU")
