"""`replay export`."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.training.options import ExportOptions


def export(*, options: Annotated[ExportOptions, FLATTENED] = ExportOptions(), json: Json = False) -> None:
    """Write a model as one calibrated ONNX file that Pipecat's LocalSmartTurnAnalyzerV3 runs."""
    from harness.cli import output
    from harness.reports.training_report import export_report
    from harness.training.export import run_export

    with output.progress_bars() as progress:
        exported = run_export(options, progress)
    if json:
        output.show_json(exported)
    else:
        output.show(export_report(exported))
    output.say(f"Saved in {exported['file']}")
