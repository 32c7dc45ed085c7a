"""Timed transcripts: the JSON of Deepgram, AssemblyAI and Whisper, words files, WebVTT and SRT."""

import html
import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from scenarios.cells import MAX_SECONDS, parse_channel
from scenarios.errors import ScenarioError
from scenarios.importers.label_formats import Entry, cut_short, parse_time, read_lines, spoken_words
from scenarios.labelling.speech import Span
from scenarios.table import Faults, read_bytes

_Time = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
_TIMING = re.compile(r"([\d:]+(?:[.,]\d+)?)\s*-->\s*([\d:]+(?:[.,]\d+)?)(?:\s.*)?")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
# WebVTT's <v Ann>, WhisperX's [SPEAKER_00]:, Deepgram's [speaker 0] and the usual Ann:
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s([^<>]*)>")
_NAME = re.compile(
    r"(?:-|>>)?\s*(?:\[([^\[\]]{1,40})\]:|\[(speaker[ _]?\w+)\]|([^\W\d][\w.'-]*(?: [\w.'-]+){0,2}):(?!\S))",
    re.I,
)


class _Piece(Struct):
    """A word, or a segment that may hold words. WhisperX leaves a word that it can't align without times."""

    start: _Time | None = None
    end: _Time | None = None
    word: str | None = None
    punctuated_word: str | None = None
    text: str | None = None
    speaker: str | int | None = None
    channel: str | int | None = None
    words: "list[_Piece] | None" = None


class _Channel(Struct):
    alternatives: list[_Piece]


class _Results(Struct):
    channels: list[_Channel]


class _Response(Struct):
    """`results` is Deepgram's, `segments` Whisper's and `utterances` AssemblyAI's. Both have `words`."""

    results: _Results | None = None
    segments: list[_Piece] | None = None
    utterances: list[_Piece] | None = None
    words: list[_Piece] | None = None
    error: object = None
    err_msg: object = None


def read_json(path: Path) -> list[Entry]:
    try:
        document = json.loads(read_bytes(path))
        if isinstance(document, list):
            return list(_entries(msgspec.convert(document, list[_Piece], strict=False)))
        return list(_response_entries(msgspec.convert(document, _Response, strict=False)))
    except ScenarioError as error:
        raise ScenarioError(f"{path}: {error}") from error
    except json.JSONDecodeError as error:
        raise ScenarioError(
            f"{path}, line {error.lineno}: not JSON, or cut short ({error.msg}): export it again"
        ) from error
    except (msgspec.ValidationError, UnicodeDecodeError, RecursionError) as error:
        raise ScenarioError(f"{path} is not a transcript ({error}): save the whole response") from error


def _response_entries(response: _Response) -> Iterator[Entry]:
    if response.results:
        channels = response.results.channels
        for number, channel in enumerate(channels):
            words = (channel.alternatives[0].words or []) if channel.alternatives else []
            for entry in _entries(words):
                # Speakers are counted afresh in each channel.
                yield entry._replace(speaker=str(number), channel=number) if len(channels) > 1 else entry
    elif response.words and response.words[0].word is None:
        yield from _assemblyai_entries(response.words, response.utterances)
    elif response.utterances:
        yield from _assemblyai_entries([], response.utterances)
    elif response.words and not any(segment.speaker is not None for segment in response.segments or ()):
        yield from _entries(response.words)
    elif response.segments:
        yield from _entries(response.segments)
    elif response.error or response.err_msg:
        raise ScenarioError("it holds the service's error, not a transcript: transcribe the call again")
    else:
        raise ScenarioError("it has no timed words: give Deepgram's, AssemblyAI's or Whisper's, with times")


def _assemblyai_entries(words: list[_Piece], utterances: list[_Piece] | None) -> Iterator[Entry]:
    """Its times are in milliseconds, and its channels count from 1."""
    has_speakers = any(word.speaker is not None for word in words)
    for entry in _entries(words if has_speakers else utterances or words):
        span = Span(entry.span.start / 1000, entry.span.end / 1000, entry.span.text)
        yield entry._replace(span=span, channel=entry.channel - 1 if entry.channel else None)


def _entries(pieces: list[_Piece], within: _Piece = _Piece()) -> Iterator[Entry]:
    end = within.start
    for piece in pieces:
        if any(word.start is not None for word in piece.words or ()):
            yield from _entries(piece.words or [], piece)
            continue
        start = end if piece.start is None else piece.start
        end = start if piece.end is None and piece.start is None else piece.end
        written = piece.punctuated_word or piece.word or piece.text
        if start is None or end is None or end < start:
            raise ScenarioError(f"{written or 'an entry'!r:.80} needs a start, and an end after it")
        speaker = within.speaker if piece.speaker is None else piece.speaker
        channel = within.channel if piece.channel is None else piece.channel
        channel = None if channel is None else parse_channel(str(channel))
        if text := spoken_words(written or "", aligned=False):
            name = channel if speaker is None else speaker
            yield Entry("" if name is None else str(name).strip(), Span(start, end, text), channel=channel)


def read_captions(path: Path) -> list[Entry]:
    """WebVTT or SRT. A cue that names nobody goes on with the speaker before it."""
    lines = read_lines(path)
    faults = Faults(path)
    cues: list[tuple[float, float, list[str]]] = []
    blocks = list(_blocks(lines))
    for number, block in blocks:
        timed = [index for index, line in enumerate(block) if "-->" in line]
        if not timed and (_NOT_A_CUE.match(block[0]) or not cues):
            continue
        if number == blocks[-1][0] and _is_unfinished(block, timed, lines[-1]):
            raise cut_short(path)
        with faults.on(number):
            if len(timed) != 1 or not (timing := _TIMING.fullmatch(block[timed[0]])):
                raise ScenarioError(
                    "not a cue: write 00:00:01.000 --> 00:00:02.500, the words, and a blank line"
                )
            start, end = (parse_time("a cue's time", time, {".", ","}) for time in timing.groups())
            if end < start:
                raise ScenarioError("the cue ends before it starts: correct its times")
            cues.append((start, end, block[timed[0] + 1 :]))
    faults.raise_any()
    # Where there are voice tags, words before a colon are just words.
    has_voices = any(_VOICE.search(line) for *_, payload in cues for line in payload)
    entries, speaker = [], ""
    for start, end, payload in cues:
        parts: list[tuple[str, str]] = []
        for name, text in _by_voice(payload) if has_voices else map(_by_name, payload):
            speaker = name or speaker
            if words := spoken_words(text, aligned=False):
                earlier = parts.pop()[1] if parts and parts[-1][0] == speaker else ""
                parts.append((speaker, f"{earlier} {html.unescape(words)}".strip()))
        # Speakers in one cue share its time by the length of their words.
        per_letter = (end - start) / (sum(len(text) for _, text in parts) or 1)
        for name, text in parts:
            entries.append(Entry(name, Span(round(start, 3), round(start + len(text) * per_letter, 3), text)))
            start += len(text) * per_letter
    return entries


def _blocks(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines that are not blank, by the number of the first."""
    for filled, run in groupby(enumerate(lines, start=1), key=lambda line: bool(line[1].strip())):
        if filled:
            numbers, texts = zip(*run, strict=True)
            yield numbers[0], [text.strip() for text in texts]


def _is_unfinished(block: list[str], timed: list[int], last_line: str) -> bool:
    no_words = timed == [len(block) - 1] and bool(last_line or not _TIMING.fullmatch(block[-1]))
    return not timed or no_words or last_line.count("<") > last_line.count(">")


def _by_voice(payload: list[str]) -> Iterator[tuple[str, str]]:
    pieces = ["", *_VOICE.split(" ".join(payload))]
    return zip((html.unescape(name).strip() for name in pieces[::2]), pieces[1::2], strict=True)


def _by_name(line: str) -> tuple[str, str]:
    line = re.sub(r"<[^<>]*>|\{\\[^{}]*\}", "", line)
    named = _NAME.match(line)
    # "My number is: four" is a sentence; a name of several words has a capital or a digit on each.
    name = next(filter(None, named.groups())) if named else ""
    if named and not (named[3] and any(word[0].islower() for word in name.split()[1:])):
        return name.strip(), line[named.end() :]
    return "", line
