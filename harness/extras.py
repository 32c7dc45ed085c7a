"""Optional dependencies."""

from importlib.util import find_spec

from harness.errors import BadInput


def require(module: str, extra: str) -> None:
    """Refuse, naming the extra to install, unless a top-level module can be imported."""
    if find_spec(module) is None:
        raise BadInput(
            f'this needs the {extra} extra; in the turn-replay folder, run: pip install ".[{extra}]"'
        )
