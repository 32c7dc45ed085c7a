"""Scores and figures that need no pipeline: `eval`, the clip benchmark and the score cache."""
