"""Errors that reach the user as one line."""


class BadInput(ValueError):
    """A request that can't be carried out. The message names the cause and the fix. Exit code 2."""


class RunFailed(RuntimeError):
    """Work that started and could not finish. Exit code 1."""
