"""The commands that judge or make a scorer: `eval`, `fit`, `train` and `export`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from harness.cli import FLATTENED, Json, output
from harness.options import EvalOptions, ExportOptions, FitOptions, TrainOptions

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
    from harness.reports.evaluation import clips_report, eval_report

    if clips is None:
        from harness.evaluating.evaluate import run_eval

        output.run_and_show(partial(run_eval, options), eval_report, json)
    else:
        from harness.evaluating.clips import PIPECAT_TEST_SET, run_clips

        output.run_and_show(
            partial(run_clips, clips[0] if clips else PIPECAT_TEST_SET, options), clips_report, json
        )


def fit(*, options: Annotated[FitOptions, FLATTENED] = FitOptions(), json: Json = False) -> None:
    """Find the quickest rule that splits few enough pauses, and check it on held-out conversations."""
    from harness.fitting.fit import run_fit
    from harness.reports.fitting import fit_report

    fitted = output.run_and_show(partial(run_fit, options), partial(fit_report, width=output.width()), json)
    if fitted["earlier_rule_file"]:
        output.say(f"The rule that was in {fitted['rule_file']} is now in {fitted['earlier_rule_file']}")
    output.say(f"Saved in {fitted['rule_file']}")


def train(*, options: Annotated[TrainOptions, FLATTENED] = TrainOptions(), json: Json = False) -> None:
    """Train heads on a model's encoder, fit their tables, and write a folder that --model takes."""
    from harness.reports.fitting import train_report
    from harness.training.train import run_train

    trained = output.run_and_show(partial(run_train, options), train_report, json)
    output.say(f"Saved in {trained['folder']}")


def export(*, options: Annotated[ExportOptions, FLATTENED] = ExportOptions(), json: Json = False) -> None:
    """Write a model as one calibrated ONNX file that Pipecat's LocalSmartTurnAnalyzerV3 runs."""
    from harness.reports.fitting import export_report
    from harness.training.export import run_export

    exported = output.run_and_show(partial(run_export, options), export_report, json)
    output.say(f"Saved in {exported['file']}")
