"""A run's worst silences, and one silence as a timeline, for the terminal."""

import math
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import groupby

from harness.base.events import PEAK_STEP_S, Event
from harness.errors import BadInput
from harness.reports.explain import (
    Span,
    Timeline,
    describe_score,
    describe_vad_offset,
    explain,
    harm,
    kind_of,
    result_of,
)
from harness.reports.heading import describe_runs
from harness.reports.tables import Cell, Document, Line, Table, shown
from harness.reports.verdict import cautions
from harness.scoring.outcomes import Outcome
from harness.store.read import Run
from harness.store.summary import summarise

_TEXT_TAIL = 60


def _heading(run: Run) -> Document:
    summaries = [summarise(run)]
    warned = (Line(caution, "caution") for caution in cautions(summaries))
    return [Line(run.name, "title"), *describe_runs(summaries), *warned]


def worst_silences(run: Run, count: int) -> Document:
    """Up to `count` of each label. A pause that did no harm is never among the worst."""
    ranked = sorted(run.outcomes, key=lambda each: (harm(each), each.gap_s or 0), reverse=True)
    pauses = [outcome for outcome in ranked if not outcome.is_turn_end and harm(outcome)]
    ends = [outcome for outcome in ranked if outcome.is_turn_end]
    return [
        *_heading(run),
        *_listing("Pauses that went wrong", pauses, count),
        *_listing("Slowest turn ends", ends, count),
        "",
        Line("Times are seconds from the end of speech. To draw one: replay show RUN ID", "note"),
    ]


def _listing(title: str, outcomes: Sequence[Outcome], count: int) -> Document:
    if not outcomes:
        return ["", Line(f"{title}: none", "title")]
    rows: list[list[str | Cell]] = [
        [Cell(each.id, range=_last_words(each.text)), result_of(each), *map(shown, _times(each).values())]
        for each in outcomes[:count]
    ]
    headings = ["Silence, and its last words", "Result", *_times(outcomes[0])]
    return [
        Table(f"{title}: {len(rows)} of {len(outcomes)}", headings, rows, word_columns=(0, 1), narrow=True)
    ]


def _times(outcome: Outcome) -> dict[str, float | None]:
    """Only what happened to this silence: a pause that was held has a later stop, and that a reply."""
    if outcome.is_turn_end:
        return {"Ended": outcome.commit_s, "Reply": outcome.wait_s}
    split = outcome.split and not outcome.cut_short
    return {
        "Pause": outcome.gap_s,
        "Ended": outcome.commit_s if split else None,
        "Reply": outcome.response_s if split and outcome.talk_over else None,
    }


def _last_words(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _TEXT_TAIL else f"…{text[-_TEXT_TAIL:].split(' ', 1)[-1]}"


_LABEL_WIDTH = 8
_LEVELS = " ▁▂▃▄▅▆▇█"
_KEY = "o score under its threshold  * over it  E eager  X cancel  C commit  R reply"
_PHRASES = {
    "vad_start": "the VAD hears speech",
    "vad_stop": "the VAD reports a stop",
    "turn_start": "a turn opens",
    "eager": "eager: a reply is started early",
    "cancel": "cancel: that reply is withdrawn",
    "commit": "commit: the turn ends",
    "reply_ready": "the reply is ready",
    "reply_heard": "the reply is heard",
    "transcript": "a final transcript arrives",
    "llm_call": "the LLM is called",
    "stop_timeout": "Pipecat's stop timeout runs out",
    "reply_end": "the reply is over",
    "reply_interrupted": "the reply is interrupted",
    "server_failure": "the server fails to answer",
}


def silence_timeline(run: Run, silence_id: str, width: int) -> Document:
    outcome = _find(run, silence_id)
    timeline = Timeline.of(outcome, run.blocks()[run.outcomes.index(outcome)], run.llm_latency)
    return [
        *_heading(run),
        "",
        Line(f"{outcome.id}: {kind_of(outcome)}, at {outcome.t:.2f} s; {result_of(outcome)}", "title"),
        *([f'"{outcome.text}"'] if outcome.text else []),
        "",
        *_lanes(timeline, max(20, width - _LABEL_WIDTH)),
        Line(_KEY, "note"),
        "",
        _event_list(timeline),
        "",
        explain(timeline),
        describe_vad_offset(outcome),
    ]


def _find(run: Run, silence_id: str) -> Outcome:
    outcomes = {outcome.id: outcome for outcome in run.outcomes}
    if silence_id in outcomes:
        return outcomes[silence_id]
    nearest = get_close_matches(silence_id, outcomes, n=1)
    hint = f"did you mean {nearest[0]!r}? Its" if nearest else "its"
    raise BadInput(f"{run.folder} has no silence {silence_id!r}; {hint} silences.csv lists them all")


def _lanes(timeline: Timeline, width: int) -> Iterator[Line]:
    outcome = timeline.outcome
    step = (timeline.end - timeline.start) / (width - 1)

    def column(at: float) -> int:
        return min(width - 1, max(0, round((at - timeline.start) / step)))

    def lane(name: str, colour: str, marks: Iterable[tuple[float, str]]) -> Line:
        cells = [" "] * width
        cells[column(0)] = "│"
        for at, mark in marks:
            cells[column(at) : column(at) + len(mark)] = mark
        return Line(name.ljust(_LABEL_WIDTH) + "".join(cells[:width]).rstrip(), "code", colour)

    def filled(spans: Iterable[Span], mark: str) -> list[tuple[float, str]]:
        return [(begin, mark * (column(end) - column(begin) + 1)) for begin, end in spans]

    def marked(name: str, mark: str) -> list[tuple[float, str]]:
        return [(at, mark) for at in timeline.times(name)]

    loudest, levels = max([1, *timeline.peaks]), [0] * width
    for position, peak in enumerate(timeline.peaks):
        at = column(timeline.start + position * PEAK_STEP_S)
        levels[at] = max(levels[at], round(peak / loudest * (len(_LEVELS) - 1)))
    seconds = range(math.ceil(timeline.start), math.floor(timeline.end) + 1)
    quiet_until = timeline.end if outcome.is_turn_end else outcome.gap_s or 0

    yield lane("Seconds", "dim", [(at, str(at)) for at in seconds if at % math.ceil(4 * step) == 0])
    yield lane("Speech", "", [(timeline.start, "".join(_LEVELS[level] for level in levels))])
    yield lane("Silence", "dim", [*filled([(0, quiet_until)], "·"), (0, "│")])
    yield lane("VAD", "cyan", filled(timeline.vad, "━"))
    yield lane(
        "Score", "magenta", [(each["at"], "*" if each["positive"] else "o") for each in timeline.scores]
    )
    yield lane("Eager", "yellow", marked("eager", "E") + marked("cancel", "X"))
    yield lane("Commit", "bold", marked("commit", "C"))
    yield lane("Reply", "green", filled(timeline.llm, "─") + marked("reply_heard", "R"))


def _event_list(timeline: Timeline) -> Table:
    outcome = timeline.outcome
    rows = [(0.0, "label: speech ends")]
    if not outcome.is_turn_end:
        rows.append((outcome.gap_s or 0, "label: the caller goes on"))
    # A rule may weigh one score against a new threshold every 0.1 s. The first and last say it all.
    for _, alike in groupby(timeline.events, key=lambda event: event.get("p", event)):
        first, *rest = alike
        rows += [(event["at"], words) for event in (first, *rest[-1:]) if (words := _in_words(event))]
    rows.sort(key=lambda row: row[0])
    return Table("", ["", ""], [[f"{at:+.2f}", words] for at, words in rows], word_columns=(1,))


def _in_words(event: Event) -> str | None:
    if event["event"] != "score":
        phrase, text = _PHRASES.get(event["event"]), str(event.get("text", ""))
        return f'{phrase}: "{_last_words(text)}"' if text else phrase
    eager_at = event.get("eager_threshold")
    eager = f"; eager from {round(eager_at, 3):g}" if eager_at is not None and eager_at <= 1 else ""
    return f"score {describe_score(event)}{eager}{' (stale)' if event.get('stale') else ''}"
