"""Imports that find the speech in the audio: bare calls, and AMI meetings."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial

from harness.base.pool import Task, core_count, local_pool
from harness.base.progress import Progress
from harness.errors import BadInput
from harness.options import ImportOptions
from harness.sources.import_sources import Found, Sources, probe_user, short_names, some
from scenarios.audio import probe
from scenarios.errors import ScenarioError
from scenarios.importers.ami import hear_meeting, open_annotations, split_of
from scenarios.importers.calls import hear_call
from scenarios.labelling.outcome import Labelled, Rules, label_conversation
from scenarios.labelling.speech import Conversation
from scenarios.recordings import RecordingFinder

_MAX_CHANNELS = 16

_Hearing = tuple[str, Callable[[], Conversation]]


def import_calls(
    sources: Sources, channel: int | None, rules: Rules, options: ImportOptions, progress: Progress
) -> Found:
    hearings: list[_Hearing] = []
    faults = []
    for name, audio in zip(short_names(sources.files), sources.files, strict=True):
        try:
            channels = probe(audio).channels
            if not 2 <= channels <= _MAX_CHANNELS:
                raise BadInput(
                    f"{name} has {channels} channel{'s' * (channels > 1)}, and telling speakers apart takes "
                    f"2 to {_MAX_CHANNELS}; record each party on a channel, or give --labels and --user"
                )
            probe_user(audio, channel)
        except (BadInput, ScenarioError) as error:
            faults.append((name, str(error)))
        else:
            hearings.append((name, partial(hear_call, name, audio, channels, channel or 0, options.silero)))
    if faults:
        others = [name for name, _ in faults[1:]]
        raise BadInput(faults[0][1] + (f". Also check {some(others)}" if others else ""))
    return _label_all(hearings, len(hearings), rules, options.jobs, progress)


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
        for headset in (file for files in headsets.values() for file in files if file.is_file()):
            probe(headset)
        skipped: list[int] = []

        def hearing(name: str) -> _Hearing:
            participants = annotations.read(name)
            skipped.extend(participant.skipped for participant in participants)
            return name, partial(hear_meeting, name, participants, headsets[name], options.silero)

        found = _label_all(map(hearing, headsets), len(headsets), rules, options.jobs, progress)
    if absent := [name for name in wanted if name not in headsets]:
        found.notes.append(f"Meetings whose words or segments are missing were left out: {some(absent)}")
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


def _label_all(
    hearings: Iterable[_Hearing], count: int, rules: Rules, jobs: int | None, progress: Progress
) -> Found:
    tasks = (Task(partial(_label, hear, rules), name) for name, hear in hearings)
    found, step = Found(conversations=count), progress("Finding speech", count)
    workers = min(count, jobs or core_count())
    with ExitStack() as stack:
        if workers > 1:
            results = stack.enter_context(local_pool(workers)).in_order(tasks)
        else:
            results = (task.work() for task in tasks)
        for labelled in results:
            found.add(labelled)
            step()
    return found


def _label(hear: Callable[[], Conversation], rules: Rules) -> Labelled:
    return label_conversation(hear(), rules)
