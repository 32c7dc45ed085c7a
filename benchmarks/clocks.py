"""The same silences on both clocks, and each that differs: `python benchmarks/clocks.py [SET] [ANALYZER]`.

It takes whole passes, those with the most silences in under 50 s first, until it has 60 silences.
"""

import sys
import tempfile
from itertools import chain, islice
from pathlib import Path

from harness.api import replay
from harness.sources.lookup import find_set
from harness.store.read import load_run
from harness.store.summary import check_clocks
from scenarios.manifest import write_manifest
from scenarios.passes import Playback, plan_passes

SILENCES = 60
LONGEST_S = 50


def main(scenarios: str = "bundled", analyzer: str = "far15+far15_gen30") -> None:
    passes = (
        each for each in plan_passes(find_set(scenarios).silences) if Playback().longest_s(each) < LONGEST_S
    )
    with tempfile.TemporaryDirectory() as out:
        manifest = Path(out, "chosen.csv")
        write_manifest(
            manifest, list(islice(chain.from_iterable(each.silences for each in passes), SILENCES))
        )
        [fast], [real] = (
            replay(analyzer=analyzer, baseline="none", scenarios=manifest, paced=0, clock=clock, out=out)
            for clock in ("fast", "real")
        )
        check = check_clocks(fast.outcomes, real.outcomes)
        print(
            f"{fast.name}: {check['silences'] - len(check['differing'])} of {check['silences']} the same; "
            f"commits {(check['median_commit_gap_s'] or 0) * 1000:.1f} ms apart at the median; "
            f"frames at worst {real.summary['late_ms_p99']} ms late (p99)"
        )
        for result in (fast, real):
            for labels, events in load_run(result.folder).blocks():
                if labels["id"] in check["differing"]:
                    scores = [
                        f"{each['p']:.3f} at {each['at']:.2f}" for each in events if each["event"] == "score"
                    ]
                    print(f"  {labels['id']} {result.summary['clock']}: {', '.join(scores)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
