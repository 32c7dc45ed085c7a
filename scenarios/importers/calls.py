"""Who speaks when in a call, from whichever of audio, labels and a transcript it has.

Channels or tracks tell the speakers apart if there are any, and otherwise the labels or the transcript do.
The edges of speech come from labels, or else from the audio, or else from the transcript.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, groupby
from pathlib import Path

import numpy as np

from scenarios.audio import probe
from scenarios.cells import listed
from scenarios.errors import ScenarioError
from scenarios.importers.label_formats import Entry
from scenarios.importers.pairing import USUAL_USERS, Call, Labels, names_party, speaker_key, stems_of
from scenarios.importers.stamps import started_after
from scenarios.labelling.mix import Split, share_out
from scenarios.labelling.silero import SileroCopy, Track, excerpts, is_one_mix, loudness, speech_of
from scenarios.labelling.speech import Span, Speaker, Timeline, User, overlap
from scenarios.recordings import readable
from scenarios.words import Word, spread

MAX_CHANNELS = 16
UNEQUAL_TRACKS = "The tracks differ in length, and were taken to start together"
# With less than this share of their words heard in a channel, a speaker is not in it.
_AUDIBLE = 0.2
# A word further than this from any speech was not heard.
_NEAR_S = 1.0
# Captions have no end mark, so only the speech that follows them can show a cut.
_MAX_UNCAPTIONED_S = 5.0


@dataclass(frozen=True)
class Request:
    """Who the user is, by name or by channel, and the folder for recordings that are split from a mix."""

    users: Sequence[str]
    channel: int | None
    silero: SileroCopy
    audio_dir: Path


@dataclass
class Heard:
    """A call's speakers, and the files that its users' silences need.

    Attributes:
        splits: The recordings still to be written.
        words: The transcript of each recording.
        other_party: For a user's track, the other side's.
    """

    speakers: list[Speaker]
    users: list[User]
    splits: dict[Path, Split] = field(default_factory=dict)
    words: dict[Path, list[Word]] = field(default_factory=dict)
    other_party: dict[Path, tuple[Path, int | None]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def check_call(call: Call, request: Request) -> None:
    """Refuse, with a `ScenarioError`, a call whose headers and labels show that it can't be labelled."""
    _check(call, request, _tracks(call, request.channel))


def lined_up(call: Call, request: Request) -> tuple[Call, dict[Path, tuple[Path, float]]]:
    """The call on its user's clock, and the copies that this takes, each with its track and delay."""
    users = [] if "" in call.recordings else _user_tracks(call, _tracks(call, None), request)
    first = next((file for party, file in call.recordings.items() if readable(party) in users), None)
    delays = {party: first and started_after(file, first) for party, file in call.recordings.items()}
    recordings, copies = dict(call.recordings), {}
    for party, delay_s in delays.items():
        if delay_s:
            recordings[party] = _copy_path(request.audio_dir, call.recordings[party], delay_s)
            copies[recordings[party]] = call.recordings[party], delay_s

    def moved(labels: Labels | None) -> Labels | None:
        """Only a track's own file is on that track's clock."""
        if not labels or not copies:
            return labels
        own = {stem for file in labels.files for stem in stems_of(file)}
        by = {
            speaker_key(party): delays[party] for party, file in call.recordings.items() if file.stem in own
        }
        entries = [
            entry._replace(span=Span(entry.span.start + delay_s, entry.span.end + delay_s, entry.span.text))
            for entry in labels.entries
            if entry.span.start + (delay_s := by.get(speaker_key(entry.speaker)) or 0) >= 0
        ]
        return replace(labels, entries=entries)

    return Call(call.place, recordings, moved(call.labels), moved(call.transcript)), copies


def hear_call(call: Call, request: Request) -> Heard:
    labels, recording = call.labels, call.recordings.get("")
    tracks = _tracks(call, request.channel)
    if labels and recording and not recording.exists():
        return _as_written(call, labels, request, tracks)
    tracks = _distinct(tracks)
    _check(call, request, tracks)
    named_for_user = recording and any(names_party(recording.stem, user) for user in request.users)
    if labels and labels.exact and (len(tracks) > 1 or named_for_user):
        return _as_written(call, labels, request, tracks)
    speech = dict(zip(tracks, speech_of(list(tracks.values()), request.silero), strict=True))
    voiced = [name for name, regions in speech.items() if regions]
    if labels and not voiced:
        heard = _as_written(call, labels, request, tracks)
        if not labels.exact:
            heard.notes.append("No speech was heard, so the transcript's own times were used")
        return heard
    if labels and not labels.exact:
        _check_fit(labels, list(chain(*speech.values())), whole=bool(recording))
    if labels and len(voiced) == 1 and (len(tracks) == 1 or (request.users and len(labels.speakers) > 1)):
        return _from_one_channel(call, labels, request, tracks[voiced[0]], speech[voiced[0]])
    if len(voiced) == 1:
        raise ScenarioError("only one channel or track has speech, and a turn end takes a reply")
    return _from_channels(call, request, tracks, speech)


def _tracks(call: Call, channel: int | None) -> dict[str, Track]:
    """By party, or by channel number."""
    if "" not in call.recordings:
        return {readable(party): Track(file, None) for party, file in call.recordings.items()}
    recording = call.recordings[""]
    if not recording.exists():
        return {"": Track(recording, channel)}
    count = probe(recording).channels
    if count > MAX_CHANNELS:
        raise ScenarioError(f"its {count} channels are over the limit of {MAX_CHANNELS}: keep the parties'")
    if count > 1 and (channel or 0) >= count:
        raise ScenarioError(f"it has no channel {channel}: --user-channel counts its {count} from 0")
    return {str(number): Track(recording, number if count > 1 else None) for number in range(count)}


def _distinct(tracks: dict[str, Track]) -> dict[str, Track]:
    """With their loudness. Channels that are copies count as one, the loudest."""
    distinct = {}
    for path, group in groupby(tracks, key=lambda name: tracks[name].path):
        names, sample = list(group), excerpts(path)
        levels = [loudness(row) for row in sample]
        if len(sample) == 1 or is_one_mix(sample):
            distinct[names[0]] = Track(path, levels.index(max(levels)) if levels[1:] else None, max(levels))
        elif len(names) == 1:
            raise ScenarioError(f"{path.name} is in stereo, not one party's track: give --user-channel")
        else:
            distinct |= {name: tracks[name]._replace(loudness=levels[int(name)]) for name in names}
    return distinct


def _check(call: Call, request: Request, tracks: dict[str, Track]) -> None:
    labels, first = call.labels, next(iter(tracks.values()))
    is_chosen = len(tracks) > 1 and _user_tracks(call, tracks, request)
    if len(tracks) == 1 and first.path.exists() and not (labels and labels.speakers):
        raise _one_channel(first, labels)
    if labels and (labels.exact or len(tracks) == 1 or (request.users and labels.speakers and not is_chosen)):
        _users(labels, request)
    elif not is_chosen:
        raise _which_track(call, tracks)


def _one_channel(track: Track, labels: Labels | None) -> ScenarioError:
    what = "it has 1 channel" if track.channel is None else "its channels are copies of one mix"
    if labels:
        return ScenarioError(
            f"{what}, and {labels.files[0].name} names no speakers: transcribe with diarisation"
        )
    return ScenarioError(
        f"{what}, so the parties can't be told apart: add a transcript with speakers, or a track for each "
        "party, named like call_user.wav and call_bot.wav"
    )


def _which_track(call: Call, tracks: dict[str, Track]) -> ScenarioError:
    if "" not in call.recordings:
        return ScenarioError(f"its tracks are {listed(tracks)}: name the user's with --user")
    return ScenarioError(
        f"it has {len(tracks)} channels: name the user's with --user-channel (0 is left, 1 right)"
    )


def _user_tracks(call: Call, tracks: dict[str, Track], request: Request) -> list[str]:
    if "" in call.recordings:
        return [name for name in tracks if name == str(request.channel)]
    wanted = {speaker_key(user) for user in request.users or USUAL_USERS}
    return [name for name in tracks if speaker_key(name) in wanted]


def _users(labels: Labels, request: Request) -> list[str]:
    """The keys of the labels' speakers who are users."""
    speakers = labels.speakers
    if not speakers:
        raise ScenarioError(
            "the transcript names no speakers: give its recording, with a channel for each party"
        )
    if len(speakers) == 1:
        raise ScenarioError(
            f"it labels only {listed(speakers.values())}, and a turn end takes a reply: "
            "give the other speaker's labels too, in a file named alike"
        )
    wanted = {speaker_key(user) for user in request.users}
    if not wanted and request.channel is not None:
        wanted = {speaker_key(entry.speaker) for entry in labels.entries if entry.channel == request.channel}
    if users := [key for key in speakers if key in wanted]:
        return users
    fix = f"it has no speaker {listed(request.users)}" if request.users else "name the user with --user"
    raise ScenarioError(f"its speakers are {listed(speakers.values())}: {fix}")


def _said(entries: Iterable[Entry]) -> dict[str, list[Span]]:
    said = defaultdict(list)
    for entry in entries:
        said[speaker_key(entry.speaker)].append(entry.span)
    return {key: sorted(spans) for key, spans in said.items()}


def _labelled_speakers(call: Call, labels: Labels) -> dict[str, Speaker]:
    said = _said(labels.entries)
    speakers = {key: Speaker.from_spans(name, said[key]) for key, name in labels.speakers.items()}
    if not call.transcript:
        return speakers
    words = _by_overlap(call.transcript.entries, {key: speaker.regions for key, speaker in speakers.items()})
    return {key: _speaker(speaker.name, speaker.regions, words[key]) for key, speaker in speakers.items()}


def _as_written(call: Call, labels: Labels, request: Request, tracks: dict[str, Track]) -> Heard:
    speakers, keys = _labelled_speakers(call, labels), _users(labels, request)
    by_key = {speaker_key(name): track for name, track in tracks.items() if "" not in call.recordings}
    chosen = _user_tracks(call, tracks, request) if len(tracks) > 1 else list(tracks)
    heard = Heard(list(speakers.values()), [])
    for key in keys:
        if key not in by_key and not chosen:
            raise _which_track(call, tracks)
        track = by_key.get(key) or tracks[chosen[0]]
        heard.users.append(User(speakers[key], track.path, track.channel))
        if (call.transcript or not labels.exact) and track.path.exists():
            words = heard.words.setdefault(track.path, [])
            words += _words(speakers[key].name, speakers[key].words, track.channel)
    heard.other_party = _other_tracks(heard.users, tracks)
    return heard


def _from_channels(
    call: Call, request: Request, tracks: dict[str, Track], speech: dict[str, list[Span]]
) -> Heard:
    entries = call.labels.entries if call.labels else []
    placed = _by_track(call, entries, speech)
    speakers = {name: _speaker(name, regions, placed[name]) for name, regions in speech.items()}
    names = _user_tracks(call, tracks, request)
    if call.labels and not names:
        said, timelines = _said(entries), {name: Timeline(regions) for name, regions in speech.items()}
        homes = (
            {name: timelines[name].covered(said[key]) for name in tracks}
            for key in _users(call.labels, request)
        )
        names = sorted({max(home, key=home.__getitem__) for home in homes})
    users = [User(speakers[name], tracks[name].path, tracks[name].channel) for name in names]
    heard = Heard(list(speakers.values()), users, other_party=_other_tracks(users, tracks))
    for name, track in tracks.items():
        if words := _words(name, _timed_words(placed[name], speech[name]), track.channel):
            heard.words.setdefault(track.path, []).extend(words)
    lengths = [probe(track.path).duration_s for track in tracks.values()]
    if max(lengths) - min(lengths) > 1:
        heard.notes.append(UNEQUAL_TRACKS)
    return heard


def _from_one_channel(
    call: Call, labels: Labels, request: Request, track: Track, speech: list[Span]
) -> Heard:
    said, names, timeline = _said(labels.entries), labels.speakers, Timeline(speech)
    present = {key: said[key] for key in names if _is_audible(said[key], timeline)}
    shares = share_out(speech, present)
    speakers = _labelled_speakers(call, labels)
    if not labels.exact:
        speakers |= {key: _speaker(names[key], regions, said[key]) for key, regions in shares.items()}
    words = {key: _timed_words(said[key], speakers[key].regions) for key in names if not labels.exact}
    words = words or {key: list(speaker.words) for key, speaker in speakers.items() if call.transcript}
    heard = Heard(list(speakers.values()), [])
    for key in _users(labels, request):
        if key not in present:
            raise ScenarioError(
                f"{names[key]!r} is not heard in it: check that the labels are this recording's"
            )
        user = User(speakers[key], track.path, track.channel)
        if others := [other for other in present if other != key]:
            mine = Timeline([*shares[key], *user.speaker.regions])
            theirs = [span for other in others for span in (*shares[other], *said[other])]
            unclaimed = [region for region in speech if not mine.overlapping(region)]
            split = Split(track.path, track.channel, user.speaker.regions, sorted(theirs + unclaimed))
            path = _copy_path(request.audio_dir, split.mix, (replace(split, mix=Path()), words))
            user = User(user.speaker, path, 0)
            heard.splits[user.audio] = split
        heard.users.append(user)
        for who in words.keys() & present.keys():
            channel = user.channel if who == key else 1
            heard.words.setdefault(user.audio, []).extend(_words(names[who], words[who], channel))
    return heard


def _copy_path(folder: Path, recording: Path, changes: object) -> Path:
    """Named for all that goes into it, so that it never replaces what an earlier manifest plays."""
    with recording.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(repr(changes).encode())
    return folder / f"import-{digest.hexdigest()[:10]}" / f"{readable(recording.stem)}.flac"


def _other_tracks(users: Iterable[User], tracks: dict[str, Track]) -> dict[Path, tuple[Path, int | None]]:
    return {
        user.audio: (track.path, track.channel)
        for user in users
        for track in tracks.values()
        if track.path != user.audio
    }


def _check_fit(transcript: Labels, speech: Sequence[Span], *, whole: bool) -> None:
    """`whole` is whether it is of the whole call, and not of one party."""
    name, said = transcript.files[0].name, [entry.span for entry in transcript.entries]
    if not _is_audible(said, Timeline(speech)):
        raise ScenarioError(f"the words of {name} are not heard in it: check that they are this recording's")
    end = max(span.end for span in said)
    unsaid_s = sum(region.seconds for region in speech if region.start > end)
    if whole and transcript.kind in (".vtt", ".srt") and unsaid_s > _MAX_UNCAPTIONED_S:
        raise ScenarioError(f"{name} is cut short: the speech goes on after {end:.0f} s; export it again")


def _is_audible(said: Sequence[Span], speech: Timeline) -> bool:
    heard = sum(speech.covered([span]) >= span.seconds / 5 for span in said)
    return heard >= _AUDIBLE * len(said)


def _by_track(call: Call, entries: Sequence[Entry], speech: dict[str, list[Span]]) -> dict[str, list[Span]]:
    """The words in each channel or track: the one that they name, or else the one in which they are heard."""
    names = {speaker_key(name): name for name in speech}
    homes = [
        names.get(str(entry.channel) if "" in call.recordings else speaker_key(entry.speaker))
        for entry in entries
    ]
    placed = _by_overlap([entry for entry, home in zip(entries, homes, strict=True) if not home], speech)
    for entry, home in zip(entries, homes, strict=True):
        if home:
            placed[home].append(entry.span)
    return {name: sorted(spans) for name, spans in placed.items()}


def _by_overlap(entries: Sequence[Entry], speech: Mapping[str, Sequence[Span]]) -> dict[str, list[Span]]:
    """The words of each party, going by who is heard when they are said."""
    timelines = {name: Timeline(regions) for name, regions in speech.items()}
    covered = {
        key: {name: timeline.covered(spans) for name, timeline in timelines.items()}
        for key, spans in _said(entries).items()
    }
    placed: dict[str, list[Span]] = {name: [] for name in speech}
    for speaker, span, *_ in entries:
        nearest = {name: timeline.closest(span, _NEAR_S) for name, timeline in timelines.items()}
        shared = {name: overlap(span, region) if region else -_NEAR_S for name, region in nearest.items()}
        # A diariser errs, so its speaker only settles whose a word is while both or neither speak.
        rivals = [name for name in speech if shared[name] > max(0, *shared.values()) / 2] or list(speech)
        placed[max(rivals, key=(covered[speaker_key(speaker)] if speaker else shared).__getitem__)].append(
            span
        )
    return {name: sorted(spans) for name, spans in placed.items()}


def _timed_words(said: Iterable[Span], regions: Sequence[Span]) -> list[Span]:
    """A span for each word. The words of a cue are spread over the speech within it."""
    timeline, words = Timeline(regions), []
    for span in said:
        if " " not in span.text:
            words.append(span)
            continue
        parts = [
            Span(max(r.start, span.start), min(r.end, span.end)) for r in timeline.overlapping(span)
        ] or [span]
        ends = list(accumulate(part.seconds for part in parts))
        for word in spread(span.text, 0, ends[-1]):
            index = min(len(parts) - 1, int(np.searchsorted(ends, word.middle)))
            part, shift = parts[index], parts[index].end - ends[index]
            words.append(
                Span(max(part.start, word.start + shift), min(part.end, word.end + shift), word.word)
            )
    return words


def _speaker(name: str, regions: Sequence[Span], said: Sequence[Span]) -> Speaker:
    """Each word goes to the stretch of speech that it is nearest, since a transcript's times are loose."""
    timeline, texts = Timeline(regions), defaultdict(list)
    for word in _timed_words(said, regions):
        texts[timeline.closest(word, _NEAR_S)].append(word)
    speaker = Speaker.from_spans(
        name,
        (Span(region.start, region.end, " ".join(word.text for word in texts[region])) for region in regions),
    )
    return replace(speaker, words=[_within(word, region) for region in regions for word in texts[region]])


def _within(word: Span, region: Span) -> Span:
    start = min(max(word.start, region.start), region.end - 0.002)
    return Span(start, max(min(word.end, region.end), start + 0.001), word.text)


def _words(speaker: str, spans: Iterable[Span], channel: int | None) -> list[Word]:
    return [Word(word.text, word.start, word.end, channel, speaker) for word in _timed_words(spans, [])]
