"""The detector's figures on real speech, each beside its target.

    python benchmarks/targets.py [wait] [auc] [phone] [budget] [roles] [encoder] [cpu] [speed]

`REPLAY_TEST_DATA` names the recordings. With no part named, all are run. The last three are timings,
so want a quiet machine. `budget` and `roles` use no reporting set.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from analyzers.encoders import pipecat_model_path
from analyzers.models import load_model, load_rule_file
from analyzers.network import open_clip_model, shared_network
from analyzers.stream import ScoreStream, pcm_to_floats
from harness.evaluating.scores import Flags, auc, score_set, timer
from harness.fitting.fit import run_fit
from harness.fitting.fitter import Choice, Fitter, Goal
from harness.fitting.folds import deal_folds
from harness.fitting.hearing import NO_BASELINE, Heard, hear_set
from harness.options import AnalyzerOptions, FitOptions
from harness.plan.grid import Configuration, on_set
from harness.running.prepare import prepare_configurations
from harness.scoring.metrics import measure
from harness.sources.lookup import find_set
from scenarios.conditions import parse_condition

DATA = Path(os.environ["REPLAY_TEST_DATA"]).resolve()
FIT, TEST = DATA / "interviews/fit.csv", DATA / "interviews/test.csv"
CALLS, CALLS_B = DATA / "calls/silences.csv", DATA / "calls-b/silences.csv"
SPLITS = 20

Rows = Iterator[tuple[str, str, str]]


def replay(*arguments: object, cache: str = "") -> Any:
    command = [sys.executable, "-m", "harness", *map(str, arguments), "--json"]
    environment = os.environ | ({"REPLAY_CACHE": cache} if cache else {})
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)


def shown(run: Any) -> str:
    return f"{run['split_rate']:.1%}, {run['commit_s']['mean']:.2f} s"


def wait() -> Rows:
    """Splits and mean commit on the test interviews, with a rule fitted on the others.

    The set is replayed twice: with stock and with the rule. Timers are worked out from the first.
    """
    options = FitOptions(scenarios=FIT, stt_latency=[0.3], baseline="none")
    run_fit(options)
    rule, model = load_rule_file(options.out)
    found, asked = find_set(TEST), AnalyzerOptions(analyzer=["stock"], baseline="none", stt_latency=[0.3])
    heard = hear_set(model, found, on_set(prepare_configurations(asked, "fast", 0.0), found, ()))
    flags = "--scenarios", TEST, "--stt-latency", 0.3, "--baseline", "none", "--paced", 0, "--cpu-scale", 0
    (replayed,) = replay("--analyzer", options.out, *flags)["runs"]

    def rate(seconds: float) -> float:
        commit_s = heard.decisions(timer(seconds), heard.p_end[:, :0])[0]
        return heard.vad.splits(commit_s)[heard.vad.judged(commit_s)].mean()

    # The shortest timer, in steps of a frame, that splits no more than the rule did.
    seconds = next((each / 50 for each in range(10, 250) if rate(each / 50) <= replayed["split_rate"]), 5)
    rival = measure(heard.outcomes(timer(seconds), heard.p_end[:, :0]))
    yield "Rule, STT 0.3 s, predicted", shown(measure(heard.outcomes(rule, heard.scores(rule)))), ""
    yield "  replayed", shown(replayed), "10% at most"
    yield f"  timer:{seconds:g}, predicted", shown(rival), ""
    yield "  stock", shown(measure(heard.baseline)), "over twice the splits, and slower"
    share = replayed["commit_s"]["mean"] / rival["commit_s"]["mean"]
    yield "  share of the timer's wait", f"{share:.2f}", "0.5 at most"


def at_first_point(scenarios: str | Path, name: str, tag: str = "") -> str:
    """The AUC that `eval` gives at 0.2 s, of a model or a rule file."""
    rule, model = load_rule_file(Path(name)) if name.endswith(".json") else (None, load_model(name))
    found = find_set(scenarios)
    scores = score_set(model, found, (0.2,)).rows(
        np.array([not tag or tag in each.tags for each in found.silences])
    )
    return f"{auc((scores.asked_once(rule, [0.2]) if rule else scores.p_end)[:, 0], scores.is_end):.3f}"


def ranking() -> Rows:
    for name, scenarios, tag, target in (
        ("interviews", TEST, "", ".88 or more"),
        ("patients", TEST, "patient", ""),
        ("doctors", TEST, "doctor", ""),
        ("calls-b", CALLS_B, "", "no lower than frozen"),
        ("bundled (synthetic)", "bundled", "", ""),
    ):
        aucs = ", ".join(at_first_point(scenarios, each, tag) for each in ("conversation", "frozen"))
        yield f"AUC on {name}: conversation, frozen", aucs, target
    for name, flags in (("with words", []), ("audio alone", ["--pipeline", "turns"])):
        replay("fit", "--scenarios", CALLS, "--baseline", "none", *flags)
        yield (
            f"AUC on calls-b after fit on calls, {name}",
            at_first_point(CALLS_B, "rule.json"),
            ".80 or more",
        )


def phone() -> Rows:
    """At 0.2 s after the label, through the line and back to 16 kHz as the detector takes it."""
    silences, line = find_set(TEST).silences, parse_condition("phone")
    networks = [shared_network(*load_model(name).paths) for name in ("conversation", "frozen")]
    scores = []
    for silence in silences:
        window = line.audio([silence], 3.6, 3.6).window(0, 3.6)
        audio = pcm_to_floats(window.samples[: window.offset + round(0.2 * window.sample_rate)])
        for network in networks:
            stream = ScoreStream(network, [0.2], sample_rate=window.sample_rate, vad_stop_secs=0.2)
            stream.advance(audio, True)
            stream.end_speech()
            scores.append(stream.collect()[0].p_end)
    is_end = np.array([silence.is_turn_end for silence in silences])
    aucs = ", ".join(f"{auc(each, is_end):.3f}" for each in np.reshape(scores, (-1, 2)).T)
    yield "AUC on interviews by phone: conversation, frozen", aucs, "no lower than frozen"


@cache
def heard_as(name: str, scenarios: Path) -> Heard:
    found = find_set(scenarios)
    return hear_set(load_model(name), found, on_set([Configuration(NO_BASELINE, cpu_scale=0)], found, ()))


def part(heard: Heard, kept: Flags) -> Heard:
    """Some silences of a set, without hearing them again."""
    stops, renumbered = kept[heard.row], np.cumsum(kept) - 1
    names = ("slot", "p_end", "p_base", "pooled", "sounds", "frame_s", "stt_s")
    return replace(
        heard,
        silences=list(compress(heard.silences, kept)),
        baseline=list(compress(heard.baseline, kept)),
        vad=heard.vad.rows(kept),
        row=renumbered[heard.row[stops]],
        unheard={renumbered[row]: each for row, each in heard.unheard.items() if kept[row]},
        **{name: getattr(heard, name)[stops] for name in names},
    )


def fitted(name: str, heard: Heard) -> Choice:
    """As `fit` does at a budget of 10%."""
    folds = deal_folds(replace(find_set(FIT), silences=tuple(heard.silences)), cut_conversations=True)
    with threadpool_limits(1):
        return Fitter(load_model(name), heard, folds, Goal({"": 0.1})).fit()


def dealt(heard: Heard, seed: int) -> Flags:
    """The silences of two thirds of the conversations."""
    groups = [silence.group for silence in heard.silences]
    order = np.random.default_rng(seed).permutation(sorted(set(groups)))
    return np.isin(groups, order[: len(order) * 2 // 3])


def roles() -> Rows:
    """What a rule fitted on one kind of caller does to the AUC of each kind, in other conversations."""
    for name in ("conversation", "frozen"):
        interviews, calls = heard_as(name, FIT), heard_as(name, CALLS)
        doctor = np.array(["doctor" in silence.tags for silence in interviews.silences])
        kinds = {
            "doctors": part(interviews, doctor),
            "patients": part(interviews, ~doctor),
            "bank calls": calls,
        }
        aucs = defaultdict(list)
        for seed, (own, heard) in product(range(SPLITS), kinds.items()):
            choice = fitted(name, part(heard, dealt(heard, seed)))
            for other, held in kinds.items():
                before, after, is_end = choice.judge(part(held, ~dealt(held, seed))).ranked
                aucs[own, other].append([auc(each, is_end > 0) for each in (before, after)])
        for (own, other), each in aucs.items():
            measured = "{:.3f} to {:.3f}".format(*np.mean(each, axis=0))
            yield f"AUC on {other}: {name} fitted on {own}", measured, "no lower"


def budget() -> Rows:
    """Mean held-out splits at a 10% budget, over seeded splits by conversation."""
    for name, scenarios, sizes in (("interviews", FIT, (100, 300)), ("bank calls", CALLS, (70,))):
        heard = heard_as("conversation", scenarios)
        for size in sizes:
            rates = []
            for seed in range(SPLITS):
                own = dealt(heard, seed)
                rows = np.random.default_rng(seed).permutation(np.flatnonzero(own))[:size]
                choice = fitted("conversation", part(heard, np.isin(np.arange(len(own)), rows)))
                rates.append(np.mean(choice.judge(part(heard, ~own)).splits[""]))
            yield f"Held-out splits, {size} silences of {name}", f"{np.mean(rates):.1%}", "10% at most"


def encoder() -> Rows:
    sessions = [open_clip_model(path) for path in (pipecat_model_path(), load_model("conversation").paths[0])]
    features, took = np.random.default_rng(0).normal(size=(1, 80, 800)).astype(np.float32), [[], []]
    for _ in range(50):
        for session, own in zip(sessions, took, strict=True):
            began = time.perf_counter()
            session.run(None, {"input_features": features})
            own.append(time.perf_counter() - began)
    stock, ours = (1000 * statistics.median(each) for each in took)
    yield f"Encoder pass: {ours:.1f} ms against {stock:.1f}", f"{stock / ours:.1f}x", "3.5x or more"


def cpu() -> Rows:
    flags = "--scenarios", TEST, "--analyzer", "far15+far15_gen30", "--seconds", 24, "--repeats", 1
    stock, ours = replay("profile", *flags)["runs"]
    share = ours["detector_share"] / stock["detector_share"]
    yield "Detector CPU against stock's", f"{share:.2f}x", "0.6x at most"
    for name, key in (
        ("Memory, MB", "rss_mb"),
        ("Memory added, MB", "rss_added_mb"),
        ("Frame p99, ms", "frame_ms_p99"),
    ):
        yield f"{name}: ours, stock", f"{ours[key]:.2f}, {stock[key]:.2f}", ""


def speed() -> Rows:
    """From empty caches, but for the encoder, which is built once for a machine."""

    def seconds(folder: str, *arguments: object) -> float:
        replay_cache = Path(folder).absolute()
        shutil.copytree(
            load_model("conversation").paths[0].parent, replay_cache / "encoders", dirs_exist_ok=True
        )
        began = time.perf_counter()
        replay(*arguments, "--scenarios", TEST, cache=str(replay_cache))
        return time.perf_counter() - began

    stock_s = seconds("one", "--analyzer", "stock", "--paced", 0, "--out", "timed")
    first_s = seconds("two", "fit")
    yield (
        f"A first fit: {first_s:.0f} s against a stock replay's {stock_s:.0f}",
        f"{first_s / stock_s:.2f}x",
        "1.5x at most",
    )
    yield "Another budget", f"{seconds('two', 'fit', '--max-split', '5%'):.1f} s", "5 s at most"


def main() -> None:
    parts = {
        "wait": wait,
        "auc": ranking,
        "phone": phone,
        "budget": budget,
        "roles": roles,
        "encoder": encoder,
        "cpu": cpu,
        "speed": speed,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for asked in sys.argv[1:] or parts:
            for name, measured, target in parts[asked]():
                print(f"{name:<58}{measured:>16}   {target}", flush=True)


if __name__ == "__main__":
    main()
