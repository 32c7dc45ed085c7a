"""The page of `replay review`, and each silence as it draws and plays it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypedDict

import numpy as np

from harness.reports.page import render
from harness.reports.page.audio import Clip, mp3_clip
from harness.reviewing.review import Item, Kind, Review
from scenarios.audio import SAMPLE_RATE, Samples, in_frames, read_audio, to_samples
from scenarios.corrections import Track, Verdict
from scenarios.labelling.outcome import REASONS
from scenarios.silence import Label, Silence, Word
from scenarios.words import read_words, words_path

_BEFORE_S, _AFTER_S, _LONGEST_AFTER_S = 6.0, 4.0, 12.0
_PEAK_STEP_S = 0.02
# Quiet calls are raised to be heard, but not so far that room tone passes for speech.
_MOST_GAIN = 30


class Side(TypedDict):
    peaks: list[int]
    # Each word's start and end from the end of speech, and its text.
    words: list[tuple[float, float, str]]


class Drawn(TypedDict):
    """Times are from the end of speech. `sides` has the user, and then the other party if it was recorded."""

    id: str
    kind: Kind
    label: Label
    verdict: Verdict | None
    leftOut: str
    score: float | None
    text: str
    start: float
    end: float
    gap: float | None
    reply: float | None
    peakStep: float
    sides: list[Side]
    clip: Clip


class ReviewPage:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._words = lru_cache(16)(lambda path: read_words(path) if path.exists() else [])

    def html(self) -> str:
        return render("review.html", name=self._review.manifest.name)

    def drawn(self, item: Item) -> Drawn:
        silence = item.silence
        onsets = [at for at in (silence.gap_s, silence.b_onset_s) if at is not None]
        start = -min(_BEFORE_S, silence.t)
        end = float(np.clip(min(onsets, default=0) + 2, _AFTER_S, _LONGEST_AFTER_S))
        tracks = [[(silence.audio, silence.channel)], self._review.other_party(silence)]
        sides = [_heard(side, silence.t + start, silence.t + end) for side in tracks if side]
        mixed = np.clip(0.7 * np.sum(sides, axis=0), -1, 1)
        return Drawn(
            id=silence.id,
            kind=item.kind,
            label=silence.label,
            verdict=item.verdict,
            leftOut=item.left_out and REASONS.get(item.left_out, "the last import didn't find it"),
            score=self._review.scores.get(silence.id),
            text=silence.text,
            start=start,
            end=end,
            gap=silence.gap_s,
            reply=silence.b_onset_s,
            peakStep=_PEAK_STEP_S,
            sides=[
                Side(peaks=_peaks(samples), words=_timed(words, silence.t, start, end))
                for samples, words in zip(sides, self._said(silence, tracks[1]), strict=False)
            ],
            clip=mp3_clip((mixed * 32767).astype(np.int16), SAMPLE_RATE, start),
        )

    def _said(self, silence: Silence, others: Sequence[Track]) -> tuple[list[Word], list[Word]]:
        """The user's words and the other side's. Without channels, the user is whoever spoke last."""
        words = self._words(words_path(silence.audio))
        speaker = next((word.speaker for word in reversed(words) if word.middle < silence.t), None)
        users: list[Word] = []
        apart = {words_path(recording) for recording, _ in others} - {words_path(silence.audio)}
        theirs = [word for path in apart for word in self._words(path)]
        for word in words:
            by_channel = word.channel is not None and silence.channel is not None
            is_users = word.channel == silence.channel if by_channel else word.speaker == speaker
            (users if is_users else theirs).append(word)
        return users, theirs


def _timed(words: Sequence[Word], t: float, start: float, end: float) -> list[tuple[float, float, str]]:
    return [(word.start - t, word.end - t, word.word) for word in words if start <= word.start - t < end]


def _heard(tracks: Sequence[Track], start_s: float, end_s: float) -> Samples:
    first, stop = to_samples(start_s), to_samples(start_s) + to_samples(end_s - start_s)
    mixed = np.zeros(stop - first, np.float32)
    for recording, channel in tracks:
        samples = read_audio(recording, first, stop, channel=channel)
        mixed[: len(samples)] += samples
    return mixed / max(float(np.abs(mixed).max()), 1 / _MOST_GAIN)


def _peaks(samples: Samples) -> list[int]:
    frames = in_frames(np.abs(samples), to_samples(_PEAK_STEP_S))
    return (100 * frames.max(axis=1)).round().astype(int).tolist()
