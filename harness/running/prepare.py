"""What a plan needs from outside before it can run: models fetched, plug-ins loaded, servers checked."""

import asyncio
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from analyzers.compat import STOP_TIMEOUT_S
from analyzers.models import BUILT_IN, check_fitted
from analyzers.network import shared_network
from harness.base.pool import Task, local_pool
from harness.base.progress import notify
from harness.errors import BadInput
from harness.options import AnalyzerOptions
from harness.plan.analyzers import Analyzer, ClipAnalyzer, Remote, SmartTurn, Streaming
from harness.plan.grid import Clock, Configuration, plan_grid
from harness.plan.names import choose_analyzers, choose_filters
from harness.plan.plugins import Plugin
from harness.running.worker import load_pipecat
from scenarios.silence import Silence
from scenarios.words import words_path

# Importing a large framework and loading a model from a cold disk.
_LOADING_S = 300


def prepare_configurations(
    options: AnalyzerOptions, clock: Clock | None, cpu_scale: float = 1.0
) -> list[Configuration]:
    """The grid, the baseline first. Whatever can't be had is bad input, found before any run is opened."""
    analyzers = choose_analyzers(options)
    # A mistake in the settings must not wait for a download.
    plan_grid(analyzers, options, clock)
    filters = [each and _inspected(each, as_filter=True) for each in choose_filters(options)]
    return plan_grid([prepared(analyzer) for analyzer in analyzers], options, clock, cpu_scale, filters)


def prepared(analyzer: Analyzer) -> Analyzer:
    if isinstance(analyzer, SmartTurn) and analyzer.stop_secs > STOP_TIMEOUT_S:
        notify(
            f"warning: Pipecat's stop timeout ends {analyzer.name}'s turns after {STOP_TIMEOUT_S:g} s, "
            "as in a bot. For a longer backstop, set user_turn_stop_timeout in a plug-in"
        )
    match analyzer:
        case ClipAnalyzer() if analyzer.file != "stock":
            return replace(analyzer, file=analyzer.path)
        case Streaming():
            if analyzer.model.name not in BUILT_IN:
                shared_network(*analyzer.model.paths)
            if analyzer.rule_file:
                check_fitted(f"{analyzer.name}.json", analyzer.rule_file, analyzer.model)
        case Remote():
            return replace(analyzer, served_model=_served_model(analyzer))
        case Plugin():
            return _inspected(analyzer)
    return analyzer


def warn_of_placeholders(configurations: Sequence[Configuration], silences: Sequence[Silence]) -> None:
    """Pipecat's own stop strategies wait for words without reading them, so they need no warning."""
    analyzers = (each.analyzer for each in configurations if each.agent)
    readers = dict.fromkeys(each.name for each in analyzers if each.reads_words)
    if readers and (wordless := [silence for silence in silences if not silence.words_from]):
        notify(
            f"warning: {len(wordless)} of {len(silences)} silences have no words, so {' and '.join(readers)} "
            "will hear placeholders (word1 word2); add a text column, or files such as "
            f"{words_path(wordless[0].audio).name} beside the recordings"
        )


def _inspected(plugin: Plugin, as_filter: bool = False) -> Plugin:
    def work() -> Plugin:
        load_pipecat()
        from harness.pipeline.inspection import inspected, inspected_filter

        return inspected_filter(plugin) if as_filter else inspected(plugin)

    with local_pool(1) as pool:
        return pool.submit(Task(work, f"loading {plugin.name}", _LOADING_S))()


def _served_model(server: Remote) -> str | None:
    from analyzers.server.client import ServerFailure, TurnClient

    try:
        # On a thread, since the caller may be inside an event loop, as a notebook is.
        with ThreadPoolExecutor(1) as thread:
            model = thread.submit(asyncio.run, TurnClient(str(server.root)).check_health()).result().model
    except ServerFailure as failure:
        if server.grace:
            return None
        raise BadInput(
            f"{server.root.origin()} failed its health check ({failure}); "
            "check the address, or start a server with `replay serve`"
        ) from None
    # Another server may give a path here, which a run must not keep.
    return model if model and re.fullmatch(r"[\w.-]{1,64}", model) else None
