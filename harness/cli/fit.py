"""`replay fit`."""

from typing import Annotated

from harness.cli.flags import FLATTENED, Json
from harness.fitting.options import FitOptions


def fit(*, options: Annotated[FitOptions, FLATTENED] = FitOptions(), json: Json = False) -> None:
    """Find the quickest rule that splits few enough pauses, and check it on held-out conversations."""
    from harness.cli import output
    from harness.fitting.fit import run_fit
    from harness.reports.fit_report import fit_report, pipecat_lines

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
