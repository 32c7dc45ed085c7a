"""Loads saved runs so that they can be compared: the baseline first, on the same silences, named apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from analyzers.errors import AnalyzerError
from harness.base.progress import notify
from harness.errors import BadInput
from harness.store.read import Run, Unfinished, load_run
from harness.store.record import RUN_FILE, folder_stem

# Tried in turn on runs of one name. The first that tells them all apart is added to it.
_DISTINCTIONS: list[Callable[[Run], object]] = [
    lambda run: run.record.settings["condition"],
    lambda run: run.record.model,
    lambda run: run.record.settings["clock"],
    lambda run: run.record.settings["pipeline"],
    lambda run: f"llm={run.llm_latency:g}",
    lambda run: f"stop_secs={run.record.settings['vad']['stop_secs']:g}",
    lambda run: run.folder.absolute().parent.name,
]


def load_runs(
    folders: Iterable[str | Path],
    *,
    llm_latency: float | None = None,
    shared: bool = False,
    baseline: str | Path | None = None,
    gated: bool = False,
    tags: Sequence[str] = (),
) -> list[Run]:
    """The baseline is the first run, unless `baseline` gives another's name or folder, or is `none`.

    A folder of run folders stands for its finished runs, with the baseline of its latest replay first, and
    two such folders are paired by the runs' names. If an exit code is `gated` on them, a run with no finished
    namesake is not skipped. Runs on different silences are refused, unless `shared` narrows them to those
    that all have.
    """
    paths = [Path(folder).expanduser() for folder in folders]
    found = [_runs_in(path, llm_latency, gated) for path in paths]
    pairs = len(paths) == 2 and baseline is None and not any((path / RUN_FILE).exists() for path in paths)
    runs = pairs and _paired(paths, *map(_latest, found))
    runs = runs or _named_apart(list({run.folder.resolve(): run for each in found for run in each}.values()))
    if not runs:
        raise BadInput("no run was given; name run folders, or a folder of them such as results")
    if baseline is not None and str(baseline).lower() != "none":
        runs.insert(0, runs.pop(_position_of(str(baseline), runs)))
    other = next((run for run in runs if run.record.scenarios.hash != runs[0].record.scenarios.hash), None)
    if other and not shared:
        raise BadInput(
            f"{_with_set(runs[0])} and {_with_set(other)} ran on different silences or audio; "
            "name runs of one set, or add --shared to compare them on the silences they share"
        )
    runs = _on_shared_silences(runs) if other else runs
    # The first run's tags decide, so that all are narrowed alike.
    narrowed = runs[0].tagged(tags)
    return [replace(run, only=narrowed.only, tags=narrowed.tags) for run in runs] if tags else runs


def has_baseline(folders: Sequence[str | Path], runs: Sequence[Run], baseline: str | None) -> bool:
    """As `--baseline` says; or else as the replays of one folder had it, or of the second of a pair."""
    if baseline is not None:
        return baseline.lower() != "none"
    if len(folders) > 1 and not runs[0].side:
        return True
    return any(run.record.had_baseline for run in runs if run.side != "before")


def _runs_in(folder: Path, llm_latency: float | None, gated: bool) -> list[Run]:
    inside = [] if (folder / RUN_FILE).exists() else sorted(folder.glob(f"*/{RUN_FILE}"))
    if not inside:
        return [load_run(folder, llm_latency)]
    runs, unusable = [], {}
    for file in inside:
        try:
            run = load_run(file.parent, llm_latency)
            run.check_whole()
            runs.append(run)
        except (Unfinished, AnalyzerError) as error:
            unusable[file.parent] = error
    finished = {folder_stem(run.record) for run in runs}
    for skipped, problem in unusable.items():
        if not runs or (gated and not any(skipped.name.startswith(f"{stem}-") for stem in finished)):
            raise problem
        notify(f"warning: left out: {problem}")

    names = [run.record.settings["analyzer"]["name"] for run in runs]
    latest_first = sorted(runs, key=lambda run: run.record.asked, reverse=True)
    usual = "stock" if any(run.record.had_baseline for run in runs) else None
    baseline = next((run.record.baseline for run in latest_first if run.record.baseline in names), usual)

    def is_rival(run: Run) -> bool:
        return run.record.settings["analyzer"]["name"] != baseline

    # As their replays had them. Runs that don't say are put with clean audio first.
    runs.sort(key=lambda run: (run.situation.condition != "clean", run.record.started, run.name))
    runs.sort(key=lambda run: (run.record.asked, is_rival(run)))
    first = min(runs, key=is_rival)
    return [first, *(run for run in runs if run is not first)]


def _latest(runs: list[Run]) -> list[Run]:
    """Without those that a later run of the same name, condition, model and set replaced."""

    def kind(run: Run) -> object:
        record = run.record
        return run.name, run.situation, record.model, record.scenarios.name, *record.settings["vad"].values()

    latest = {kind(run): run for run in sorted(runs, key=lambda run: (run.record.asked, run.record.started))}
    return _named_apart([latest[each] for each in dict.fromkeys(map(kind, runs))])


def _paired(folders: Sequence[Path], before: list[Run], after: list[Run]) -> list[Run]:
    """The first folder's runs, then the second's, each named for its folder. Empty if they share no name."""
    earlier, later = ({run.name for run in runs} for runs in (before, after))
    if not earlier & later:
        return []
    first, second = (folder.resolve().name for folder in folders)
    if first == second:
        first, second = "before", "after"
    for name in sorted(earlier ^ later):
        notify(f"warning: {name} is only in {folders[name in later]}, so it has no pair")
    partners = {name: f"{name} {first}" for name in earlier}
    return [
        *(replace(_renamed(run, f" {first}"), side="before") for run in before),
        *(
            replace(_renamed(run, f" {second}"), side="after", partner=partners.get(run.name))
            for run in after
        ),
    ]


def _renamed(run: Run, ending: str) -> Run:
    return replace(run, record=run.record.model_copy(update={"name": run.name + ending}))


def _named_apart(runs: list[Run]) -> list[Run]:
    named = list(runs)
    for name in [name for name, count in Counter(run.name for run in runs).items() if count > 1]:
        alike = {position: run for position, run in enumerate(runs) if run.name == name}
        endings = ([f" {tell(run)}" for run in alike.values()] for tell in _DISTINCTIONS)
        numbered = [f" ({number})" for number in range(1, len(alike) + 1)]
        taken = {run.name for run in named}
        free = (each for each in endings if len({name + ending for ending in each} - taken) == len(alike))
        chosen = next(free, numbered)
        for (position, run), ending in zip(alike.items(), chosen, strict=True):
            named[position] = _renamed(run, ending)
    return named


def _position_of(baseline: str, runs: Sequence[Run]) -> int:
    folder = Path(baseline).resolve()
    named = [run for run in runs if run.name == baseline or run.folder.resolve() == folder]
    if named := named or [run for run in runs if run.record.settings["analyzer"]["name"] == baseline]:
        return runs.index(named[0])
    names = ", ".join(run.name for run in runs)
    raise BadInput(f"--baseline {baseline} is not among the runs; give the folder or name of one of: {names}")


def _with_set(run: Run) -> str:
    return f"{run.name} ({run.record.scenarios.silences} of {run.record.scenarios.name})"


def _on_shared_silences(runs: list[Run]) -> list[Run]:
    # Two sets can use one id for different silences.
    first, *others = ([(each.id, each.label, each.t, each.gap_s) for each in run.outcomes] for run in runs)
    common = set(first).intersection(*others)
    if not common:
        raise BadInput("these runs have no silence in common; replay them with the same --scenarios")
    only = tuple(silence[0] for silence in first if silence in common)
    return [replace(run, only=only) for run in runs]
