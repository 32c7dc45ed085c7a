"""The same silences on both clocks, and each that differs: `python benchmarks/clocks.py [SET] [LIMIT]`."""

import sys
import tempfile

from harness.api import replay
from harness.store.read import load_run
from harness.store.summary import check_clocks


def main(scenarios: str = "bundled", limit: str = "60") -> None:
    with tempfile.TemporaryDirectory() as out:
        settings = {"analyzer": "far15+far15_gen30", "scenarios": scenarios, "limit": int(limit), "paced": 0}
        for fast, real in zip(
            *(replay(clock=clock, out=out, **settings) for clock in ("fast", "real")), strict=True
        ):
            check = check_clocks(fast.outcomes, real.outcomes)
            same = check["silences"] - len(check["differing"])
            print(
                f"{fast.name}: {same} of {check['silences']} the same; "
                f"commits {check['median_commit_gap_s'] * 1000:.1f} ms apart at the median; "
                f"frames at worst {real.summary['late_ms_p99']} ms late (p99)"
            )
            for result in (fast, real):
                for labels, log in load_run(result.folder).blocks():
                    if labels["id"] in check["differing"]:
                        scores = [
                            f"{each['p']:.3f} at {each['at']:.2f}" for each in log if each["event"] == "score"
                        ]
                        print(f"  {labels['id']} {result.summary['clock']}: {', '.join(scores)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
