"""Optional dependencies."""

import shlex
from importlib.metadata import requires
from importlib.util import find_spec

from packaging.requirements import Requirement

from harness.errors import BadInput


def require(module: str, extra: str) -> None:
    """Refuse, naming the extra to install, unless a top-level module can be imported."""
    if find_spec(module) is None:
        packages = shlex.join(_packages_of(extra))
        raise BadInput(f"this needs the extra turn-replay[{extra}]; to add it, run: pip install {packages}")


def _packages_of(extra: str) -> list[str]:
    """Naming them works whether turn-replay came from a clone, a wheel or a git URL."""
    return [
        f"{each.name}{each.specifier}"
        for each in map(Requirement, requires("turn-replay") or ())
        if each.marker and each.marker.evaluate({"extra": extra})
    ]
