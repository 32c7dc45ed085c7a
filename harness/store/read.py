"""Reads a saved run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from analyzers.rules import read_stored
from harness.base.events import Block
from harness.base.settings import Situation
from harness.errors import BadInput
from harness.options import LLM_LATENCY
from harness.scoring.outcomes import Outcome, score_silence
from harness.store.record import EVENTS_FILE, PACED_FILE, RUN_FILE, RunRecord, read_blocks

Side = Literal["before", "after"]
T = TypeVar("T")


class Unfinished(BadInput):
    """A run that was stopped, or whose files were cut short."""


@dataclass(frozen=True)
class Run:
    """A run folder, scored at an LLM latency that need not be the one it ran with.

    `only` narrows it to the silences with those ids, in that order, and `tags` are those that chose them.
    `side` is its folder's place where two folders are compared, and `partner` the name of the run that it is
    paired with. `reused` is set by a replay that found it finished.
    """

    folder: Path
    record: RunRecord
    llm_latency: float
    only: tuple[str, ...] | None = None
    side: Side | None = None
    partner: str | None = None
    reused: bool = False
    tags: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def situation(self) -> Situation:
        return Situation.of(self.record.settings, self.llm_latency)

    def tagged(self, tags: Sequence[str]) -> "Run":
        """Narrowed to the silences that have any of these tags, whatever their case."""
        if not (wanted := {tag.lower() for tag in tags}):
            return self
        own = {each.id: {tag.lower() for tag in each.tags} for each in self.outcomes}
        known = sorted(set().union(*own.values()))
        if missing := sorted(wanted.difference(known)):
            advice = (
                f"choose from {', '.join(known[:30])}" if known else "replay a manifest with tags or text"
            )
            raise BadInput(f"no silence of {self.name} has the tag {missing[0]!r}; {advice}")
        return replace(self, only=tuple(id for id in own if own[id] & wanted), tags=tuple(sorted(wanted)))

    def blocks(self) -> list[Block]:
        """In the order of `outcomes`."""
        return self._each_silence(lambda block: block)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """In manifest order."""
        return self._each_silence(self._score)

    @cached_property
    def paced_outcomes(self) -> list[Outcome]:
        outcomes = [self._score(block) for block, _ in read_blocks(self.folder / PACED_FILE)]
        if len(outcomes) != (planned := self.record.settings.get("paced", 0)):
            raise self._unfinished(len(outcomes), f"{planned} paced")
        return outcomes

    def check_whole(self) -> None:
        self.outcomes, self.paced_outcomes  # noqa: B018

    def _each_silence(self, read: Callable[[Block], T]) -> list[T]:
        saved = read_blocks(self.folder / EVENTS_FILE)
        found = [(block.labels["index"], block.labels["id"], read(block)) for block, _ in saved]
        found.sort(key=lambda each: each[0])
        if [index for index, _, _ in found] != list(range(self.record.scenarios.silences)):
            raise self._unfinished(len(found), self.record.scenarios.silences)
        by_id = {id: value for _, id, value in found}
        return [value for _, _, value in found] if self.only is None else [by_id[id] for id in self.only]

    def _score(self, block: Block) -> Outcome:
        return score_silence(block, self.llm_latency, self.record.settings["miss_s"])

    def _unfinished(self, saved: int, planned: object) -> Unfinished:
        return Unfinished(
            f"{self.folder} holds {saved} of its {planned} silences; run its command again to finish it"
        )


def load_run(folder: str | Path, llm_latency: float | None = None) -> Run:
    """A finished run. An unfinished or damaged one is refused."""
    folder = Path(folder).expanduser()
    if not (folder / RUN_FILE).is_file():
        raise BadInput(
            f"{folder} is not a run folder; give one that holds a {RUN_FILE}, such as results/stock-..."
        )
    record = read_stored(RunRecord, folder / RUN_FILE, "run record")
    if record.status != "complete":
        raise Unfinished(f"{folder} did not finish ({record.status}); run its command again to resume it")
    LLM_LATENCY.check("--llm-latency", llm_latency)
    ran_with = record.settings["llm_latency"]
    if llm_latency not in (None, ran_with) and record.settings["pipeline"] == "agent":
        raise BadInput(
            f"{folder} observed its responses in the agent pipeline, at {ran_with:g} s of LLM latency, so it "
            f"can't be scored at another; replay it with --llm-latency {llm_latency:g}"
        )
    return Run(folder, record, ran_with if llm_latency is None else llm_latency)
