"""`replay train`."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.training.options import TrainOptions


def train(*, options: Annotated[TrainOptions, FLATTENED] = TrainOptions(), json: Json = False) -> None:
    """Train heads on a model's encoder, fit their tables, and write a folder that --model takes."""
    from harness.cli import output
    from harness.reports.training_report import train_report
    from harness.training.train import run_train

    with output.progress_bars() as progress:
        trained = run_train(options, progress)
    if json:
        output.show_json(trained)
    else:
        output.show(train_report(trained))
    output.say(f"Saved in {trained['folder']}")
