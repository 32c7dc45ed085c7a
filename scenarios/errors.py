"""The error that bad scenario input raises."""


class ScenarioError(ValueError):
    """A manifest, recording or label file that can't be used. The message names the cause and the fix."""
