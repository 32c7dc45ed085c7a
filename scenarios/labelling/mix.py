"""Several voices in one channel: whose each stretch of speech is, and a recording of the user alone."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import soundfile

from scenarios.audio import SAMPLE_RATE, Samples, probe, read_audio
from scenarios.labelling.speech import Span, Timeline, joined, overlap
from scenarios.window import room_tone

# A transcript's times may be this far out, so a smaller overlap with speech proves nothing.
_SLOP_S = 0.5
# Speech with no words, such as an "um", is the nearest speaker's if there is one this near.
_REACH_S = 3.0
# Around another voice, breath and echo go too; around the user's, the soft ends of words stay.
_OTHERS_PAD_S, _USERS_PAD_S, _FADE_S = 0.25, 0.06, 0.01
_BLOCK_S = 60


def share_out(regions: Sequence[Span], said: Mapping[str, Sequence[Span]]) -> dict[str, list[Span]]:
    """Each speaker's part of the speech that was heard, going by when a transcript has them speak."""
    heard = Timeline(regions)
    claims: dict[Span, list[tuple[Span, str]]] = defaultdict(list)
    for speaker, spans in said.items():
        for span in spans:
            best = heard.closest(span, _SLOP_S)
            for region in {best, *heard.overlapping(span)}:
                if region and (region == best or overlap(region, span) > min(_SLOP_S, region.seconds / 2)):
                    claims[region].append((span, speaker))
    shares: dict[str, list[Span]] = {speaker: [] for speaker in said}
    for region, claimed in claims.items():
        for speaker, part in _divided(region, sorted(claimed)):
            shares[speaker].append(part)
    owners = {part: speaker for speaker, parts in shares.items() for part in parts}
    known = Timeline(owners)
    for region in regions:
        if region not in claims and (nearest := known.closest(region, _REACH_S)):
            shares[owners[nearest]].append(region)
    return {speaker: joined(sorted(parts), 0.001) for speaker, parts in shares.items()}


def _divided(region: Span, claims: list[tuple[Span, str]]) -> list[tuple[str, Span]]:
    """Where voices change within unbroken speech, only the transcript can say when."""
    runs = [
        (speaker, [span for span, _ in run]) for speaker, run in groupby(claims, key=lambda claim: claim[1])
    ]
    edges = [[spans[0].start, max(span.end for span in spans)] for _, spans in runs]
    edges[0][0] = region.start
    max(edges, key=lambda edge: edge[1])[1] = region.end
    parts = [Span(max(start, region.start), min(end, region.end)) for start, end in edges]
    return [(speaker, part) for (speaker, _), part in zip(runs, parts, strict=True) if part.seconds > 0]


@dataclass(frozen=True)
class Split:
    """How to make a stereo recording of a mix: the user on the left, and everyone else on the right."""

    mix: Path
    channel: int | None
    user: Sequence[Span]
    others: Sequence[Span]

    def write(self, path: Path) -> None:
        """Room tone takes the others' place on the left, except where the user speaks over them."""
        info = probe(self.mix)
        rate = 8_000 if info.sample_rate == 8_000 else SAMPLE_RATE
        others, user = _padded(self.others, _OTHERS_PAD_S), _padded(self.user, _USERS_PAD_S)
        background, rng = self._background(rate), np.random.default_rng(0)
        with path.open("wb") as raw, soundfile.SoundFile(raw, "w", rate, 2, "PCM_16", format="FLAC") as file:
            for start in range(0, int(info.duration_s * rate), _BLOCK_S * rate):
                mix = read_audio(self.mix, start, start + _BLOCK_S * rate, channel=self.channel, rate=rate)
                times = np.arange(start, start + len(mix)) / rate
                theirs = _inside(others, times)
                removed = theirs * (1 - _inside(user, times))
                tone = room_tone(len(mix), background, mix, rng)
                file.write(np.column_stack([mix + (tone - mix) * removed, mix * theirs]).clip(-1, 1))

    def _background(self, rate: int) -> Samples:
        """One of the quieter of the longest silences, which are the least likely to hold a breath."""
        speech = _padded([*self.user, *self.others], _OTHERS_PAD_S)
        gaps = sorted((Span(a.end, b.start) for a, b in pairwise(speech)), key=lambda gap: -gap.seconds)[:12]
        stretches = [
            read_audio(
                self.mix, int(start * rate), int(min(end, start + 1) * rate), channel=self.channel, rate=rate
            )
            for start, end, _ in gaps
        ]
        stretches = sorted(filter(len, stretches), key=lambda stretch: float(np.square(stretch).mean()))
        return stretches[len(stretches) // 4] if stretches else np.zeros(0, np.float32)


def _padded(spans: Iterable[Span], seconds: float) -> list[Span]:
    return joined(sorted(Span(span.start - seconds, span.end + seconds) for span in spans), 3 * _FADE_S)


def _inside(spans: Sequence[Span], times: np.ndarray) -> np.ndarray:
    """1 within the spans and 0 between them, with fades."""
    if not len(times):
        return times
    first = bisect_left(spans, times[0] - 1, key=lambda span: span.end)
    near = spans[first : bisect_right(spans, times[-1] + 1, key=lambda span: span.start)]
    corners = [time for start, end, _ in near for time in (start - _FADE_S, start, end, end + _FADE_S)]
    return np.interp(times, corners, [0, 1, 1, 0] * len(near)) if near else np.zeros(len(times))
