"""Praat TextGrids: an interval tier for each speaker."""

from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from scenarios.errors import ScenarioError
from scenarios.importers.label_text import Entry, check_size, spoken_words
from scenarios.labelling.speech import Span

# Praat's own speech detection gives every file's tier this name.
_UNNAMED = ("silences", "")


def read_textgrid(path: Path) -> list[Entry]:
    check_size(path)
    try:
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="silence")
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = " ".join(str(error).split()).partition(". ")[0][:120]
        raise ScenarioError(
            f"can't read {path} as a TextGrid ({reason}): open it in Praat and save it as a text file"
        ) from error
    return [
        Entry(path.stem if tier.name.strip() in _UNNAMED else tier.name.strip(), Span(start, end, words))
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
        for start, end, label in tier.entries
        if (words := spoken_words(label)) is not None
    ]
