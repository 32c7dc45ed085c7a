"""What each analyzer does, for a reader who has only the page."""

from collections.abc import Sequence
from typing import Any


def describe_analyzer(analyzer: dict[str, Any]) -> str:
    """From a run's settings."""
    match analyzer:
        case {"kind": "smart-turn", "stop_secs": stop_secs}:
            return (
                "Pipecat's Smart Turn analyzer. It asks its model once, when the VAD stops, and if the "
                f"answer is no it waits {stop_secs:g} s more."
            )
        case {"kind": "timer", "seconds": seconds} | {"rule": {"points": [], "backstop_s": seconds}}:
            return f"No model: it ends the turn after {seconds:g} s of silence."
        case {"kind": "streaming", "rule": {"points": points, "backstop_s": backstop_s} as rule}:
            eager = " On a lower score it starts the reply early, and holds it until the turn ends."
            return (
                f"It asks its model at {_listed(points)} s of silence, and ends the turn on a high enough "
                f"score or else at {backstop_s:g} s.{eager if rule.get('eager') else ''}"
            )
    return f"Kind of analyzer: {analyzer['kind']}."


def _listed(values: Sequence[float]) -> str:
    *first, last = (f"{value:g}" for value in values)
    return f"{', '.join(first)} and {last}" if first else last
