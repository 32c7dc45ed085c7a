"""How long a bot's further calls take to make their stop strategy. It should be under 1 ms."""

import statistics
import timeit
from functools import partial

from analyzers import StreamingEOTAnalyzer, StreamingEOTParams, TurnAnalyzerEagerUserTurnStopStrategy
from analyzers.models import BUILT_IN


def make(model: str) -> TurnAnalyzerEagerUserTurnStopStrategy:
    params = StreamingEOTParams.from_rule("far15", eager="far15_gen30", model=model)
    return TurnAnalyzerEagerUserTurnStopStrategy(turn_analyzer=StreamingEOTAnalyzer(params=params))


for model in sorted(BUILT_IN.keys() - {"published"}):
    first, *further = timeit.repeat(partial(make, model), number=1, repeat=200)
    print(f"{model}: first {first * 1000:.0f} ms, then {statistics.median(further) * 1000:.2f} ms (median)")
