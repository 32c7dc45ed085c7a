"""What was run, in words: the heading above a table, the key to its analyzers, and cautions about it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from harness.base.events import LATE_MS
from harness.base.settings import AnalyzerSettings, Settings
from harness.options import AnalyzerOptions
from harness.plan.grid import VadSettings
from harness.reports.tables import counted, label_counts, listed, set_name
from harness.scoring.metrics import figure_at
from harness.store.summary import Summary
from scenarios.conditions import parse_condition

_BUDGETS = (
    "Names are budgets on the model's own data: far15 may take 15% of pauses for a turn end, and gen30 may "
    "call the LLM in 30%."
)
_WORDS = {
    "file": "timed words",
    "text": "the manifest's text",
    "placeholders": "placeholders (not what was said)",
}
_OVERFLOW = (
    "{} ran on a CPU that overflows its model's int8 products, as x86 without VNNI does. A bot on such a "
    "CPU does the same, and one on any other gets different figures; stock-fp32 does not overflow."
)


def describe_runs(runs: Sequence[Summary]) -> Iterator[str]:
    """Everything but the analyzer that a figure depends on. What has its default may go unsaid."""

    def each(describe: Callable[[Summary], str | None]) -> str:
        return "; ".join(
            value if {*map(_name, users)} == {*map(_name, runs)} else f"{value} for {_who(users, runs)}"
            for value, users in _runs_by(runs, describe).items()
        )

    yield f"Set: {each(_set)}"
    conditions = "; ".join(dict.fromkeys(run["settings"]["condition"] for run in runs))
    yield f"Condition: {conditions}. Level: {each(_level)}. Played: {each(_playback)}"
    yield f"Model: {each(lambda run: run['model']) or 'none'}"
    llm = each(lambda run: _latency(run, "llm_latency"))
    yield f"Clock: {each(_clock)}. LLM latency: {llm}. STT latency: {each(_stt)}"
    if words := each(_words):
        yield f"Words: {words}"
    if changed := each(lambda run: ", ".join(_changed(run["settings"]))):
        yield f"Changed from the defaults: {changed}"


def describe_analyzer(analyzer: AnalyzerSettings) -> str:
    match analyzer:
        case {"kind": "smart-turn", "stop_secs": stop_secs}:
            return f"Pipecat's Smart Turn. Asks its model once; on a no, waits {stop_secs:g} s more."
        case {"kind": "speech-timeout", "seconds": seconds}:
            return f"Pipecat's speech timeout. Waits for words, and {seconds:g} s after the VAD stops."
        case {"kind": "timer", "seconds": seconds} | {"rule": {"points": [], "backstop_s": seconds}}:
            return f"No model. Ends the turn after {seconds:g} s of silence."
        case {"kind": "streaming", "rule": dict(rule)}:
            times = [
                f"{point:g}"
                for point in rule["points"]
                if point <= max(rule["backstop_s"], rule["points"][0])
            ]
            points = listed(times) if len(times) <= 4 else f"{times[0]} to {times[-1]}"
            eager = " A lower score starts the reply early."
            return (
                f"Ends the turn on a high score from its model at {points} s of silence, or else at "
                f"{rule['backstop_s']:g} s.{eager if rule.get('eager') else ''}"
            )
    kind = {
        "plug-in": "Your own code.",
        "http": "Asks a server once in each silence.",
        "grace": "Asks its model once, and waits the longer the lower the score.",
    }.get(analyzer["kind"], f"Of the kind {analyzer['kind']}.")
    return kind + (f" Waits at most {analyzer['stop_secs']:g} s." if analyzer.get("stop_secs") else "")


def analyzer_key(runs: Sequence[Summary]) -> Iterator[str]:
    others = [run for run in runs if _analyzer(run)["kind"] != "timer"]
    for description, users in _runs_by(others, lambda run: describe_analyzer(_analyzer(run))).items():
        yield f"{_who(users, runs)}: {description}"
    if len(others) < len(runs):
        yield "timer:S: No model. Ends the turn after S seconds of silence."
    if any(re.match(r"far\d", _name(run)) for run in runs):
        yield _BUDGETS


def platform_notes(runs: Sequence[Summary]) -> Iterator[str]:
    if names := dict.fromkeys(_name(run) for run in runs if "int8_overflows" in _analyzer(run)):
        yield _OVERFLOW.format(listed(names))


def timing_warnings(run: Summary) -> Iterator[str]:
    if (run["late_ms_p99"] or 0) > LATE_MS:
        yield (
            f"{run['name']}: paced frames ran {run['late_ms_p99']:.0f} ms late (p99), so the machine was "
            "busy or the analyzer blocks the loop; to measure again, close other work and add --fresh"
        )
    if run["clock_check"] and (differing := run["clock_check"]["differing"]):
        yield (
            f"{run['name']}: silence {', '.join(differing)} ended differently in real time, most likely "
            "from a score near its threshold; --clock real replays every silence that way"
        )


def name_among(run: Summary, rivals: Sequence[Summary]) -> str:
    """Its analyzer's name if that tells it from its rivals, whose condition is named already."""
    is_alone = list(map(_name, rivals)).count(_name(run)) == 1
    return _name(run) if is_alone and not run.get("side") else run["name"]


def _analyzer(run: Summary) -> AnalyzerSettings:
    return run["settings"]["analyzer"]


def _name(run: Summary) -> str:
    return _analyzer(run)["name"]


def _runs_by(runs: Sequence[Summary], value_of: Callable[[Summary], str | None]) -> dict[str, list[Summary]]:
    values = list(map(value_of, runs))
    return {
        value: [run for run, its in zip(runs, values, strict=True) if its == value]
        for value in values
        if value
    }


def _who(some: Sequence[Summary], runs: Sequence[Summary]) -> str:
    """An analyzer's name stands for all its runs."""
    partly = {_name(run) for run in runs if run not in some}
    return ", ".join(dict.fromkeys(run["name"] if _name(run) in partly else _name(run) for run in some))


def _set(run: Summary) -> str:
    tagged = f", tagged {' or '.join(run['tags'])}" if run["tags"] else ""
    return f"{set_name(run['scenarios'], run['synthetic'])}{tagged}, {label_counts(run)}"


def _level(run: Summary) -> str:
    as_recorded = parse_condition(run["settings"]["condition"]).as_recorded
    return "the recordings' own" if as_recorded else "evened out"


def _playback(run: Summary) -> str:
    return "one silence at a time" if run["settings"].get("isolated", True) else "whole calls"


def _clock(run: Summary) -> str:
    scale = run["settings"]["cpu_scale"]
    return run["clock"] if scale in (None, 1) else f"fast, compute x{scale:g}"


def _stt(run: Summary) -> str:
    return _latency(run["settings"], "stt_latency") if run["pipeline"] == "agent" else "none (no STT)"


def _words(run: Summary) -> str:
    counts = {source: count for source, count in (run["words"] or {}).items() if count}
    if len(counts) == 1:
        return _WORDS[next(iter(counts))]
    return ", ".join(f"{_WORDS[source]} in {counted(count, 'silence')}" for source, count in counts.items())


def _changed(settings: Settings) -> Iterator[str]:
    usual = VadSettings()._asdict()
    yield from (f"VAD {name} {value}" for name, value in settings["vad"].items() if value != usual[name])
    if settings["frame_ms"] != AnalyzerOptions.frame_ms:
        yield f"frames of {settings['frame_ms']:g} ms"
    if settings.get("voice_latency"):
        yield f"voice latency {_latency(settings, 'voice_latency')}"
    if (fault := settings.get("stt_fault", "none")) != "none":
        yield f"STT fault {fault}"
    if "audio_filter" in settings:
        yield f"audio filter {settings['audio_filter']['name']}"
    if share := settings.get("transcript_change"):
        yield f"{share * 100:g}% of transcripts change"


def _latency(settings: Mapping[str, object], name: str) -> str:
    return "-".join(f"{end:g}" for end in figure_at(settings, f"{name}_spread") or [settings[name]]) + " s"
