"""Scores and figures that need no pipeline: windows, the score cache, `eval` and the clip benchmark."""
