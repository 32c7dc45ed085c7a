"""The error that a bad model, rule or setting raises."""

from pydantic import ValidationError


class AnalyzerError(ValueError):
    """A model, rule or setting that can't be used. The message names the cause and the fix."""


def first_problem(error: ValidationError) -> str:
    """One line from pydantic's many."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message
