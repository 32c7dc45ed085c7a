"""`replay eval`."""

from typing import Annotated

from cyclopts import Parameter

from harness.cli.flags import FLATTENED, Json
from harness.offline.options import EvalOptions

Clips = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=(0, 1),
        allow_repeating=False,
        help="Run Pipecat's clip benchmark instead, on a parquet file, a folder of them, or hf:OWNER/NAME. "
        "With no value, on Pipecat's test set (downloads up to 4.8 GB). --model may then be an ONNX file.",
    ),
]


def eval(
    *, options: Annotated[EvalOptions, FLATTENED] = EvalOptions(), clips: Clips = None, json: Json = False
) -> None:
    """Score a set offline, with no pipeline: AUC, each rule's figures, and eot-bench's operating points."""
    from harness.cli import output

    with output.progress_bars() as progress:
        if clips is None:
            from harness.offline.evaluation import run_eval
            from harness.reports.eval_report import eval_report

            found, report = run_eval(options, progress), eval_report
        else:
            from harness.offline.clip_files import PIPECAT_TEST_SET
            from harness.offline.clips import run_clips
            from harness.reports.clips_report import clips_report

            source = clips[0] if clips else PIPECAT_TEST_SET
            found, report = run_clips(source, options, progress), clips_report
    if json:
        output.show_json(found)
    else:
        output.show(report(found))
