"""How fast `fit` searches and `eval` scores, each beside its baseline or target.

    python -m benchmarks.fitting [searches] [cached] [commands] [--limit N]

The searches run on made-up scores with the size and pause lengths of AMI's dev split. The commands run on the
bundled set with an empty cache.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, cycle, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from analyzers.features import LogMelStream
from analyzers.network import shared_network
from analyzers.rules import PUBLISHED_BACKSTOP_S, PUBLISHED_POINTS, Thresholds
from harness.base.pool import Task
from harness.evaluating.scores import LIVE_POINTS, Scores, score_set
from harness.fitting import search_published as published
from harness.fitting.fit import run_fit
from harness.fitting.fitter import Fitter, Goal
from harness.fitting.hearing import Heard
from harness.fitting.search_published import STEPS
from harness.options import DataOptions, FitOptions
from harness.sources.lookup import find_model, find_set
from tests.fitting.samples import made_up
from tests.offline.sets import write_manifest

SILENCES, TURN_ENDS, BUDGET = 4400, 734, 0.1


def made_up_scores() -> Scores:
    """An AUC of about 0.76 at every point, and scores that mostly agree from one point to the next."""
    random = np.random.default_rng(0)
    is_end = np.arange(SILENCES) < TURN_ENDS
    bounds, kind = np.array([0.2, 0.5, 1.5, 5.0]), random.choice(3, SILENCES, p=[0.39, 0.48, 0.13])
    lasts_s = np.where(is_end, np.inf, random.uniform(bounds[kind], bounds[kind + 1]))
    shared, own = random.normal(size=(SILENCES, 1)), random.normal(size=(SILENCES, len(LIVE_POINTS)))
    evidence = 0.7**0.5 * shared + 0.3**0.5 * own + is_end[:, None] - 0.5
    p = np.where(lasts_s[:, None] > LIVE_POINTS, 1 / (1 + np.exp(-1.5 * evidence)), np.nan)
    return Scores.of(LIVE_POINTS, np.stack([p, p], axis=-1).tolist(), is_end.tolist(), lasts_s.tolist())


def plain_loop(scores: Scores) -> Thresholds:
    """The published search one triple at a time, with numpy over the silences."""
    p = scores.at(PUBLISHED_POINTS).p_end
    ends, pauses = p[scores.is_end].T.copy(), p[~scores.is_end].T.copy()
    results = []
    for triple in product(STEPS.tolist(), repeat=3):
        thresholds = np.array(triple)[:, None]
        if (pauses >= thresholds).any(axis=0).mean() <= BUDGET:
            latency = np.select(list(ends >= thresholds), PUBLISHED_POINTS, PUBLISHED_BACKSTOP_S)
            results.append((round(latency.mean(), 9), -(latency < PUBLISHED_BACKSTOP_S).mean(), triple))
    return min(results)[2]


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def searches() -> Iterator[tuple[str, str, str]]:
    scores = made_up_scores()
    repeats = [timed(published.fit_commit, scores, BUDGET) for _ in range(9)]
    ours_s, rule = statistics.median(seconds for seconds, _ in repeats), repeats[0][1]
    loop_s, triple = timed(plain_loop, scores)
    if triple != rule.commit:
        sys.exit(f"the loop found {triple}, and the search {rule.commit}")
    yield "Published search, median of 9", f"{ours_s:.4f} s", "under 1 s"
    yield "  a plain loop over the triples", f"{loop_s:.2f} s", ""
    yield "  speed-up", f"{loop_s / ours_s:.0f}x", "100x or more"
    heard = made_up(SILENCES, 0, hidden=0.5, tell=lambda is_end, row: f"{is_end and row % 3 > 0}")
    yield "Learning, search and cross-validation", f"{timed(cross_validate, heard)[0]:.2f} s", "under 5 s"


def cross_validate(heard: Heard) -> None:
    folds = np.array([int(silence.group) % 5 for silence in heard.silences])
    with threadpool_limits(1):
        fitter = Fitter(find_model(DataOptions()), heard, folds, Goal({"": BUDGET}, 0.3))
        fitter.fit()
        for fold in range(5):
            fitter.fit(frozenset([fold])).judge()


def commands(folder: str, limit: int) -> Iterator[tuple[str, str, str]]:
    def replay(*arguments: str) -> None:
        command = [sys.executable, "-m", "harness", *arguments, "--limit", str(limit), "--jobs", "1"]
        subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)

    os.environ["REPLAY_CACHE"] = folder
    model = find_model(DataOptions())
    network, log_mel = shared_network(*model.paths), LogMelStream().snapshot(0.0, False).log_mel()
    eval_s, _ = timed(replay, "eval")
    windows = int((~np.isnan(score_set(model, find_set(None, limit)).p_end)).sum())
    encoder_s, _ = timed(lambda: [network.encode(log_mel) for _ in range(windows)])
    yield f"eval on one core, model {model.label}", f"{eval_s:.1f} s", ""
    yield f"  the encoder alone, {windows} windows", f"{encoder_s:.1f} s", ""
    yield "  ratio", f"{eval_s / encoder_s:.2f}x", "1.2x or less"
    yield "eval again", f"{timed(replay, 'eval')[0]:.2f} s", "under 3 s"
    for name, target in (("fit on one core", ""), ("fit again", "under 5 s")):
        yield name, f"{timed(replay, 'fit', '--max-generations', '30%')[0]:.2f} s", target


def cached_fit(folder: str, count: int) -> Iterator[tuple[str, str, str]]:
    """Copies of a few bundled silences fill the cache, each heard only once."""
    os.environ["REPLAY_CACHE"] = folder
    few, rows = find_set("bundled-dev", 40).silences, []
    for row, silence in zip(range(count), cycle(few)):
        copy = Path(folder) / f"{count}-{row}-{silence.audio.name}"
        shutil.copyfile(silence.audio, copy)
        own = {name: getattr(silence, name) for name in ("t", "label", "gap_s", "text")}
        rows.append({"audio": copy, "group": row // len(few), **own})
    manifest, heard = write_manifest(Path(folder) / f"{count}.csv", rows), {}

    def in_order(tasks: Iterable[Task]) -> Iterator[object]:
        for task in tasks:
            (silence,) = task.work.args[-1].silences
            if (key := (silence.audio.name.split("-", 2)[2], silence.t)) not in heard:
                heard[key] = task.work()
            yield heard[key]

    pool = nullcontext(SimpleNamespace(in_order=in_order))
    with patch("harness.evaluating.cache.local_pool", return_value=pool):
        run_fit(FitOptions(scenarios=manifest, out=Path(folder) / "rule.json"))
    command = [sys.executable, "-m", "harness", "fit", "--scenarios", manifest, "--max-split", "5%"]
    seconds, done = timed(partial(subprocess.run, command, check=True, cwd=folder, capture_output=True))
    if b"Hearing" in done.stderr:
        sys.exit("the second fit did not use the cache")
    yield f"Another budget, {count} silences", f"{seconds:.2f} s", "under 5 s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--limit", type=int, default=160, help="silences for the commands")
    parser.add_argument("parts", nargs="*", help="searches, cached or commands; by default all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "searches": searches(),
            "cached": chain(cached_fit(folder, 616), cached_fit(folder, SILENCES)),
            "commands": commands(folder, options.limit),
        }
        for part in options.parts or parts:
            for name, measured, target in parts[part]:
                print(f"{name:<40}{measured:>10}   {target}", flush=True)


if __name__ == "__main__":
    main()
