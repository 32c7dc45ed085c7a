"""Labelling a batch of calls or AMI meetings. One that fails is named, and the rest go on."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.base.outputs import write_output, writing_to
from harness.base.pool import Task, core_count, local_pool
from harness.base.progress import Progress, no_progress
from harness.errors import BadInput
from harness.options import ImportOptions
from harness.sources.import_sources import Found, Sources, short_names, why_none
from scenarios.audio import probe
from scenarios.cells import listed
from scenarios.errors import ScenarioError
from scenarios.files import drafted
from scenarios.importers.ami import Participant, hear_meeting, open_annotations, split_of
from scenarios.importers.calls import UNEQUAL_TRACKS, Heard, Request, check_call, hear_call, lined_up
from scenarios.importers.pairing import Call, sort_into_calls, speaker_key
from scenarios.importers.stamps import write_delayed
from scenarios.labelling.outcome import Labelled, Rules, label_conversation
from scenarios.labelling.silero import SileroCopy
from scenarios.labelling.speech import Conversation
from scenarios.recordings import RecordingFinder
from scenarios.silence import Silence
from scenarios.words import encode_words, words_path


def import_calls(
    sources: Sources, request: Request, rules: Rules, options: ImportOptions, progress: Progress
) -> Found:
    calls, skipped = sort_into_calls(
        sources.recordings,
        sources.files,
        users=request.users,
        ignored=options.ignore,
        by_channel=request.channel is not None,
        chosen=sources.chosen,
        only_given=bool(options.labels and sources.recordings),
    )
    if sources.needs_labels:
        unlabelled = [file for call in calls if not call.labels for file in call.recordings.values()]
        calls = [call for call in calls if call.labels]
        if calls or not skipped:
            skipped += [(file, "no labels that could be read are named like it") for file in unlabelled]
    # A transcript doesn't rename a recording's silences, so that corrections to them still apply.
    places = [call.labels.place if call.labels and call.labels.exact else call.place for call in calls]
    tasks = []
    for call, name in zip(calls, short_names(places), strict=True):
        try:
            check_call(call, request)
            tasks.append(Task(partial(_import_call, call, name, request, rules), name))
        except ScenarioError as error:
            skipped.append(_skip(call, str(error)))
    _check_users(calls, request.users, would_run=bool(tasks))
    if tasks and any(file.exists() for call in calls for file in call.recordings.values()):
        found = _run_all(tasks, len(tasks), options.jobs, progress)
    else:
        found = _run_all(tasks, len(tasks), 1, no_progress)
    found.skipped[:0] = skipped
    return found


def _skip(call: Call, reason: str) -> tuple[Path, str]:
    """A call goes by its recording, or else by its label file, which may cover other calls too."""
    recording = next(iter(call.recordings.values()))
    if recording.exists() or not call.labels:
        return recording, reason
    file = call.labels.files[0]
    return file, reason if call.place.name in file.name else f"in {call.place.name}, {reason}"


def _check_users(calls: Sequence[Call], users: Sequence[str], *, would_run: bool) -> None:
    """A name that no call has is a mistake in the command, and not in one of the calls."""
    known = {speaker_key(name): name for call in calls for name in call.recordings if name}
    for call in calls:
        known |= call.labels.speakers if call.labels else {}
    if (known or would_run) and (unknown := [user for user in users if speaker_key(user) not in known]):
        found = listed(known.values()) or "not named by any file"
        raise BadInput(f"there is no speaker {listed(unknown)}; correct --user. The speakers are {found}")


def _import_call(call: Call, name: str, request: Request, rules: Rules) -> Found:
    read = [file for labels in (call.labels, call.transcript) if labels for file in labels.files]
    try:
        heard = _hear_lined_up(call, request)
        found = Found(conversations=1, other_party=heard.other_party)
        found.add(
            _within_audio(label_conversation(Conversation(name, heard.speakers, heard.users), rules), heard)
        )
        if found.silences:
            _save_audio_and_words(found, heard, read, request.audio_dir)
        elif heard.splits:
            found.dropped = []  # A reviewer would have nothing to listen to.
    except ScenarioError as error:
        return Found(skipped=[_skip(call, str(error))])
    users = [user.speaker for user in heard.users]
    for speaker in heard.speakers:
        key = speaker.name, any(speaker is user for user in users)
        found.speech_s[key] = sum(region.seconds for region in speaker.regions)
        found.appearances[key] = 1
    if not found.silences:
        found.skipped.append(_skip(call, why_none(found)))
    if found.left_out["past_audio"]:
        heard.notes.append(
            "Some labels lie past the end of their recording; check that the two belong together"
        )
    found.remarks += [(note, name) for note in heard.notes]
    return found


def _hear_lined_up(call: Call, request: Request) -> Heard:
    call, copies = lined_up(call, request)
    for path, (track, delay_s) in copies.items():
        _write_once(path, partial(write_delayed, track, delay_s))
    heard = hear_call(call, request)
    if copies:
        heard.notes = [note for note in heard.notes if note != UNEQUAL_TRACKS]
        heard.notes.append(
            "The tracks were lined up by the times in their names, so reply times may be a second out; "
            "a recording with a channel for each party is exact"
        )
    return heard


def _write_once(path: Path, write: Callable[[Path], None]) -> None:
    if not path.exists():
        with writing_to(path), drafted(path) as draft:
            write(draft)


def _within_audio(labelled: Labelled, heard: Heard) -> Labelled:
    sources = {
        user.audio: split.mix if (split := heard.splits.get(user.audio)) else user.audio
        for user in heard.users
    }
    lengths = {audio: probe(source).duration_s for audio, source in sources.items() if source.exists()}

    def fits(silence: Silence) -> bool:
        end = silence.t + (0 if silence.is_turn_end else silence.gap_s or 0)
        return end <= lengths.get(silence.audio, end) + 0.001

    kept = list(filter(fits, labelled.silences))
    left_out = labelled.left_out + Counter(past_audio=len(labelled.silences) - len(kept))
    return Labelled(kept, left_out, [dropped for dropped in labelled.dropped if fits(dropped[0])])


def _save_audio_and_words(found: Found, heard: Heard, read: Sequence[Path], audio_dir: Path) -> None:
    """Nothing that is there is replaced."""
    for path, split in heard.splits.items():
        _write_once(path, split.write)
    if heard.splits:
        heard.notes.append(f"The others were replaced by room tone, in copies under {audio_dir}")
    for recording in {user.audio for user in heard.users} & heard.words.keys():
        content = encode_words(sorted(heard.words[recording], key=lambda word: word.start))
        path = words_path(recording)
        if not os.path.lexists(path):
            if not os.access(recording.parent, os.W_OK):
                path = words_path(_linked(found, recording, content, audio_dir))
            write_output(path, content)
        elif path not in read and (not path.is_file() or path.read_bytes() != content):
            heard.notes.append(
                "Replays will use the words file that was there; delete it to have it rewritten"
            )


def _linked(found: Found, recording: Path, words: bytes, audio_dir: Path) -> Path:
    """Words must lie beside their recording, so one in a read-only folder is replayed through a link."""
    link = audio_dir / f"import-{hashlib.sha256(bytes(recording) + words).hexdigest()[:10]}" / recording.name
    if not os.path.lexists(link):
        with writing_to(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(recording)

    def moved(silence: Silence) -> Silence:
        return replace(silence, audio=link) if silence.audio == recording else silence

    found.silences = list(map(moved, found.silences))
    found.dropped = [(moved(silence), reason) for silence, reason in found.dropped]
    if recording in found.other_party:
        found.other_party[link] = found.other_party.pop(recording)
    return link


def import_meetings(sources: Sources, rules: Rules, options: ImportOptions, progress: Progress) -> Found:
    (source,) = sources.files
    folder = options.ami_dir.expanduser() if options.ami_dir else source if source.is_dir() else source.parent
    if not folder.is_dir():
        raise BadInput(f"--ami-dir {folder} is not a folder; name the one with the headset recordings")
    finder = RecordingFinder(folder)
    with open_annotations(source) as annotations:
        wanted = sorted(name for name in annotations.headsets if options.split in (None, split_of(name)))
        headsets = {
            name: [finder.find_headset(name, number) for number in annotations.headsets[name].values()]
            for name in wanted
            if annotations.has(name)
        }
        if not headsets:
            raise BadInput(
                f"{source} has no words and segments for any meeting asked for; check it and --split"
            )
        skipped: list[int] = []

        def task(name: str) -> Task[Found]:
            try:
                participants = annotations.read(name)
            except ScenarioError as error:
                return Task(partial(Found, skipped=[(source / name, str(error))]), name)
            skipped.extend(participant.skipped for participant in participants)
            return Task(
                partial(_import_meeting, source / name, participants, headsets[name], options.silero, rules),
                name,
            )

        found = _run_all(map(task, headsets), len(headsets), options.jobs, progress)
    if absent := [name for name in wanted if name not in headsets]:
        found.notes.append(f"Meetings whose words or segments are missing were left out: {listed(absent)}")
    if sum(skipped):
        found.notes.append(
            f"As in the published labels, {sum(skipped)} segments that don't start and end with a timed word "
            "were passed over"
        )
    if any("word-times" in silence.tags for silence in found.silences):
        found.notes.append(
            "Rows tagged word-times had no headset recording, and word times hide most pauses; "
            "import again with the recordings in --ami-dir"
        )
    return found


def _import_meeting(
    place: Path,
    participants: Sequence[Participant],
    headsets: Sequence[Path],
    silero: SileroCopy,
    rules: Rules,
) -> Found:
    found = Found(conversations=1)
    try:
        found.add(label_conversation(hear_meeting(place.name, participants, headsets, silero), rules))
    except ScenarioError as error:
        return Found(skipped=[(place, str(error))])
    if not found.silences:
        found.skipped.append((place, why_none(found)))
    return found


def _run_all(tasks: Iterable[Task[Found]], count: int, jobs: int | None, progress: Progress) -> Found:
    found, step = Found(), progress("Finding speech", count)
    workers = min(count, jobs or core_count())
    with ExitStack() as stack:
        if workers > 1:
            results = stack.enter_context(local_pool(workers)).in_order(tasks)
        else:
            results = (task.work() for task in tasks)
        for result in results:
            found.merge(result)
            step()
    return found
