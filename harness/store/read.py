"""Reads a saved run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from analyzers.rules import read_stored
from harness.base.checks import check_range
from harness.base.events import Event
from harness.errors import BadInput
from harness.scoring.outcomes import Outcome, score_silence
from harness.store.record import (
    EVENTS_FILE,
    PACED_FILE,
    RUN_FILE,
    RunRecord,
    count_whole_silences,
    read_whole_silences,
)


@dataclass(frozen=True)
class Run:
    """A run folder, scored at an LLM latency that need not be the one it ran with.

    `only` narrows it to the silences with those ids, in that order.
    """

    folder: Path
    record: RunRecord
    llm_latency: float
    only: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        return self.record.name

    def logs(self, file: str = EVENTS_FILE) -> Iterator[list[Event]]:
        """Each silence's events, in the order they were saved."""
        kept = None if self.only is None else set(self.only)
        logs = (events for events, _ in read_whole_silences(self.folder / file))
        return (events for events in logs if kept is None or events[0]["id"] in kept)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """In manifest order."""
        outcomes = self._score(EVENTS_FILE)
        if self.only is not None:
            by_id = {outcome.id: outcome for outcome in outcomes}
            return [by_id[id] for id in self.only]
        if [outcome.index for outcome in outcomes] != list(range(self.record.scenarios.silences)):
            raise BadInput(
                f"{self.folder} holds {len(outcomes)} of its {self.record.scenarios.silences} silences; "
                "run its command again to finish it"
            )
        return outcomes

    @cached_property
    def paced_outcomes(self) -> list[Outcome]:
        saved, planned = count_whole_silences(self.folder / PACED_FILE), self.record.settings["paced"]
        if saved != planned:
            raise BadInput(
                f"{self.folder} holds {saved} of its {planned} paced silences; "
                "run its command again to finish it"
            )
        return self._score(PACED_FILE)

    def _score(self, file: str) -> list[Outcome]:
        miss_s = self.record.settings["miss_s"]
        scored = (score_silence(events, self.llm_latency, miss_s) for events in self.logs(file))
        return sorted(scored, key=lambda outcome: outcome.index)


def load_run(folder: str | Path, llm_latency: float | None = None) -> Run:
    """A finished run. An unfinished or damaged one is refused."""
    folder = Path(folder).expanduser()
    if not (folder / RUN_FILE).is_file():
        raise BadInput(
            f"{folder} is not a run folder; give one that holds a {RUN_FILE}, such as results/stock-..."
        )
    record = read_stored(RunRecord, folder / RUN_FILE, "run record")
    if record.status != "complete":
        raise BadInput(f"{folder} did not finish ({record.status}); run its command again to resume it")
    check_range("--llm-latency", llm_latency, 0, 30)
    ran_with = record.settings["llm_latency"]
    if llm_latency not in (None, ran_with) and record.settings.get("pipeline") == "agent":
        raise BadInput(
            f"{folder} observed its responses in the agent pipeline, at {ran_with:g} s of LLM latency, so it "
            f"can't be scored at another; replay it with --llm-latency {llm_latency:g}"
        )
    return Run(folder, record, ran_with if llm_latency is None else llm_latency)
