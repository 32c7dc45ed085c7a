"""The detector's figures on real speech, each beside its target.

    python benchmarks/targets.py [wait] [auc] [phone] [budget] [roles] [encoder] [cpu] [speed]

`REPLAY_TEST_DATA` names the recordings. With no part named, all are run. The last three are timings,
so want a quiet machine. Only `budget` fits on a reporting set: it deals both sets of bank calls afresh.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from analyzers.encoders import pipecat_model_path
from analyzers.models import load_model, load_rule_file
from analyzers.network import open_clip_model, shared_network
from analyzers.stream import ScoreStream, pcm_to_floats
from harness.evaluating.scores import auc, score_set
from harness.fitting.fit import run_fit
from harness.fitting.hearing import NO_BASELINE, hear_set
from harness.options import FitOptions
from harness.plan.grid import Configuration, on_set
from harness.sources.lookup import find_set
from scenarios.conditions import parse_condition
from scenarios.passes import plan_passes
from scenarios.silence import Silence

DATA = Path(os.environ["REPLAY_TEST_DATA"]).resolve()
FIT, TEST = DATA / "interviews/fit.csv", DATA / "interviews/test.csv"
CALLS, CALLS_B = DATA / "calls/silences.csv", DATA / "calls-b/silences.csv"
SPLITS = 20

Rows = Iterator[tuple[str, str, str]]


def replay(*arguments: object, cache: str = "") -> Any:
    command = [sys.executable, "-m", "harness", *map(str, arguments), "--json"]
    environment = os.environ | ({"REPLAY_CACHE": cache} if cache else {})
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)


def manifest(name: str, silences: Iterable[Silence]) -> Path:
    columns = ("audio", "t", "label", "gap_s", "b_onset_s", "channel", "group", "text", "id")
    with Path(name).open("w", newline="") as file:
        rows = ([*(getattr(each, column) for column in columns), " ".join(each.tags)] for each in silences)
        csv.writer(file).writerows([(*columns, "tags"), *rows])
    return Path(name).absolute()


def shown(run: Any) -> str:
    return f"{run['split_rate']:.1%}, {run['commit_s']['mean']:.2f} s"


def wait() -> Rows:
    """Splits and mean commit in replays of the test interviews, with a rule fitted on the others."""
    for name, flags in (
        ("audio alone", ["--pipeline", "turns"]),
        ("words, STT 0.3 s", ["--stt-latency", 0.3]),
    ):
        fit = replay("fit", "--scenarios", FIT, "--held-out", TEST, *flags)
        on_test = "--scenarios", TEST, "--paced", 0, *flags
        stock, rule = replay("--analyzer", "rule.json", *on_test)["runs"]
        heard = hear_set(
            load_model("conversation"),
            found := find_set(TEST),
            on_set([Configuration(NO_BASELINE, cpu_scale=0)], found, ()),
        )
        # The shortest timer, in steps of a frame, that splits no more than the rule did.
        timers = {seconds: heard.vad.timer(seconds) for seconds in (np.arange(10, 150) / 50).tolist()}
        rates = {key: heard.vad.splits(each)[heard.vad.judged(each)].mean() for key, each in timers.items()}
        seconds = min(key for key, rate in rates.items() if rate <= rule["split_rate"])
        (timer,) = replay("--analyzer", f"timer:{seconds:g}", "--baseline", "none", *on_test)["runs"]
        yield f"Rule ({name}), predicted", shown(fit["held_out"]["fitted"]), ""
        yield "  replayed", shown(rule), "10% at most"
        yield f"  timer:{seconds:g}", shown(timer), ""
        yield "  stock", shown(stock), "over twice the splits, and slower"
        yield (
            "  share of the timer's wait",
            f"{rule['commit_s']['mean'] / timer['commit_s']['mean']:.2f}",
            "0.5 at most",
        )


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


def roles() -> Rows:
    """What a rule fitted on one kind of caller does to another."""
    doctors = manifest("doctors.csv", find_set(FIT).tagged(["doctor"]).silences)
    for name, scenarios, model in (
        ("bank calls", CALLS, "conversation"),
        ("doctors", doctors, "conversation"),
        ("doctors", doctors, "frozen"),
    ):
        replay("fit", "--scenarios", scenarios, "--model", model, "--baseline", "none")
        aucs = ", ".join(at_first_point(TEST, each, "patient") for each in (model, "rule.json"))
        yield f"AUC on patients: {model}, and fitted on {name}", aucs, "no lower"


def budget() -> Rows:
    """Mean held-out splits at a 10% budget, over seeded splits by conversation."""
    for name, sets, sizes in (("interviews", [FIT], (100, 300)), ("bank calls", [CALLS, CALLS_B], (100,))):
        silences = [silence for each in sets for silence in find_set(each).silences]
        for size in sizes:
            rates = []
            for seed in range(SPLITS):
                rng, groups = np.random.default_rng(seed), sorted({silence.group for silence in silences})
                own = set(rng.permutation(groups)[: len(groups) * 2 // 3])
                # Whole passes, whose hearing is then cached from one split to the next.
                passes, fitted_on = [one for one in plan_passes(silences) if one.silences[0].group in own], []
                for place in rng.permutation(len(passes)):
                    fitted_on += passes[place].silences if len(fitted_on) < size else ()
                held_out = manifest("held.csv", (each for each in silences if each.group not in own))
                options = FitOptions(
                    scenarios=manifest("own.csv", fitted_on), held_out=held_out, baseline="none"
                )
                rates.append(run_fit(options)["held_out"]["fitted"]["split_rate"] or 0)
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
    flags = "--scenarios", TEST, "--analyzer", "far15+far15_gen30", "--seconds", 40
    stock, ours = replay("profile", *flags)["runs"]
    yield (
        "Detector CPU against stock's",
        f"{ours['detector_share'] / stock['detector_share']:.2f}x",
        "0.6x at most",
    )


def speed() -> Rows:
    def seconds(cache: str, *arguments: object) -> float:
        began = time.perf_counter()
        replay(*arguments, "--scenarios", TEST, cache=str(Path(cache).absolute()))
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
        for part in sys.argv[1:] or parts:
            for name, measured, target in parts[part]():
                print(f"{name:<58}{measured:>16}   {target}", flush=True)


if __name__ == "__main__":
    main()
