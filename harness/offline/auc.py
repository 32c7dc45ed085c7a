"""The area under the ROC curve."""

import numpy as np
from numpy.typing import NDArray


def auc(scores: NDArray[np.floating], is_end: NDArray[np.bool_]) -> float | None:
    """How often a turn end outscores a pause, ties counting half. NaNs are left out; None without both."""
    scored = ~np.isnan(scores)
    ends, pauses = scores[scored & is_end], np.sort(scores[scored & ~is_end])
    if not len(ends) or not len(pauses):
        return None
    outscored = np.searchsorted(pauses, ends, "left") + np.searchsorted(pauses, ends, "right")
    return float(outscored.mean() / 2 / len(pauses))
