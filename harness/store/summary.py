"""A run as the JSON object that `--json` prints and every table reads."""

from typing import Any

from harness.scoring.metrics import check_clocks, measure
from harness.store.read import Run
from harness.store.record import Cost

Summary = dict[str, Any]


def summarise(run: Run) -> Summary:
    record, paced = run.record, run.paced_outcomes
    clock = record.settings["clock"]
    as_it_ran = run.llm_latency == record.settings["llm_latency"]
    figures = measure(run.outcomes)
    if clock == "fast":
        figures["late_ms_p99"] = measure(paced)["late_ms_p99"]
    return {
        "name": record.name,
        "dir": str(run.folder),
        "scenarios": record.scenarios.name,
        "synthetic": record.scenarios.synthetic,
        "model": record.model,
        "clock": clock,
        "pipeline": record.settings.get("pipeline", "turns"),
        "llm_latency": run.llm_latency,
        "llm_latency_spread": record.settings.get("llm_latency_spread") if as_it_ran else None,
        **figures,
        **(record.cost.model_dump() if record.cost else dict.fromkeys(Cost.model_fields)),
        "clock_check": check_clocks(run.outcomes, paced) if paced and clock == "fast" else None,
        "settings": record.settings,
    }


def figure_at(summary: Summary, path: str) -> Any:
    """The value at a dotted path such as `commit_s.p50`, or None."""
    value: Any = summary
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
