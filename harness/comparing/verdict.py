"""Which configurations are worth choosing between."""

from collections.abc import Sequence

from harness.store.summary import Summary


def with_trade_offs(runs: Sequence[Summary]) -> list[Summary]:
    """Adds `best_trade_off`: no run in the same condition is as good on both counts and better on one.

    The counts are splits and mean response time. It is None for a run that lacks either.
    """
    points = [(run["settings"]["condition"], _point(run)) for run in runs]

    def is_best(condition: str, point: tuple[float, float]) -> bool:
        rivals = (rival for its, rival in points if its == condition and rival and rival != point)
        return not any(rival[0] <= point[0] and rival[1] <= point[1] for rival in rivals)

    return [
        run | {"best_trade_off": point and is_best(condition, point)}
        for run, (condition, point) in zip(runs, points, strict=True)
    ]


def _point(run: Summary) -> tuple[float, float] | None:
    splits, response = run["split_rate"], run["response_s"]["mean"]
    # Rounded as the table rounds it, so that a millisecond of compute decides nothing.
    return None if splits is None or response is None else (splits, round(response, 2))
