"""The error that a bad model, rule or setting raises."""


class AnalyzerError(ValueError):
    """A model, rule or setting that can't be used. The message names the cause and the fix."""
