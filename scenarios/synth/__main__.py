"""The generator's command line."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators
from rich.console import Console
from rich.progress import track

from scenarios.errors import ScenarioError
from scenarios.synth.plan import plan_split
from scenarios.synth.scripts import Split

app = App(name="python -m scenarios.synth", version_flags=[])


@app.default
def generate(
    *,
    split: Split,
    out: Path,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**31))] = 0,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gt=0))] = None,
) -> None:
    """Make a split of the synthetic scenario set with Piper. Downloads three voices the first time.

    Args:
        split: The split to make.
        out: The folder for SPLIT.csv and the audio in SPLIT/.
        seed: The bundled set has seed 0.
        limit: Make only the first so many silences.
    """
    try:
        from scenarios.synth.render import Cast, render_split
    except ModuleNotFoundError as error:
        raise ScenarioError(
            f"this needs the synth extra ({error.name} is missing): pip install piper-tts"
        ) from error
    scenes = track(plan_split(split, seed)[:limit], f"Speaking {split}", console=Console(stderr=True))
    print(render_split(split, scenes, Cast(seed), out))


if __name__ == "__main__":
    try:
        app()
    except (ScenarioError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
