"""The commands that judge or make a scorer: `eval`, `fit`, `train` and `export`."""

from typing import Annotated

from cyclopts import Parameter

from harness.cli.flags import FLATTENED, Json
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
    from harness.cli import output

    with output.progress_bars() as progress:
        if clips is None:
            from harness.evaluating.evaluate import run_eval
            from harness.reports.evaluation import eval_report

            found, report = run_eval(options, progress), eval_report
        else:
            from harness.evaluating.clips import PIPECAT_TEST_SET, run_clips
            from harness.reports.evaluation import clips_report

            source = clips[0] if clips else PIPECAT_TEST_SET
            found, report = run_clips(source, options, progress), clips_report
    if json:
        output.show_json(found)
    else:
        output.show(report(found))


def fit(*, options: Annotated[FitOptions, FLATTENED] = FitOptions(), json: Json = False) -> None:
    """Find the quickest rule that splits few enough pauses, and check it on held-out conversations."""
    from harness.cli import output
    from harness.fitting.fit import run_fit
    from harness.reports.fitting import fit_report, pipecat_lines

    with output.progress_bars() as progress:
        fitted = run_fit(options, progress)
    if json:
        output.show_json(fitted)
    else:
        output.show(fit_report(fitted))
        # Printed as it is, since code that is wrapped can't be pasted.
        print(f"\nIn a Pipecat bot:\n\n{pipecat_lines(fitted)}")
    if fitted["earlier_rule_file"]:
        output.say(f"The rule that was in {fitted['rule_file']} is now in {fitted['earlier_rule_file']}")
    output.say(f"Saved in {fitted['rule_file']}")


def train(*, options: Annotated[TrainOptions, FLATTENED] = TrainOptions(), json: Json = False) -> None:
    """Train heads on a model's encoder, fit their tables, and write a folder that --model takes."""
    from harness.cli import output
    from harness.reports.fitting import train_report
    from harness.training.train import run_train

    with output.progress_bars() as progress:
        trained = run_train(options, progress)
    if json:
        output.show_json(trained)
    else:
        output.show(train_report(trained))
    output.say(f"Saved in {trained['folder']}")


def export(*, options: Annotated[ExportOptions, FLATTENED] = ExportOptions(), json: Json = False) -> None:
    """Write a model as one calibrated ONNX file that Pipecat's LocalSmartTurnAnalyzerV3 runs."""
    from harness.cli import output
    from harness.reports.fitting import export_report
    from harness.training.export import run_export

    with output.progress_bars() as progress:
        exported = run_export(options, progress)
    if json:
        output.show_json(exported)
    else:
        output.show(export_report(exported))
    output.say(f"Saved in {exported['file']}")
