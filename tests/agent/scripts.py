"""Calls with no model and no audio: a scripted analyzer behind a scripted VAD."""

from dataclasses import dataclass

from pipecat.audio.vad.vad_analyzer import VADState

from analyzers.timer import TimerAnalyzer, TimerParams
from harness.base.events import labelled
from harness.pipeline.call import Call
from harness.pipeline.clip import Clip, Cue
from harness.pipeline.fast_clock import run_fast
from harness.pipeline.patches import reusing_sessions
from harness.pipeline.source import VadTape
from harness.plan.analyzers import Timer
from harness.plan.grid import AgentSettings, Configuration, Latency
from harness.scoring.outcomes import score_silence
from scenarios.silence import Silence

FRAME_S = 0.02
VAD_LAG = 10  # frames


class EagerTimer(TimerAnalyzer):
    def __init__(self, commit_s, eager_s):
        super().__init__(params=TimerParams(stop_secs=commit_s))
        self._eager_frames = None if eager_s is None else round(eager_s / FRAME_S) - VAD_LAG
        self._quiet_frames = 0
        self._armed = False

    def append_audio(self, buffer, is_speech):
        self._quiet_frames = 0 if is_speech else self._quiet_frames + 1
        self._armed |= is_speech
        self._stopped = not is_speech
        return super().append_audio(buffer, is_speech)

    async def analyze_end_of_turn(self):
        self._stopped = True
        return await super().analyze_end_of_turn()

    def pop_eager(self):
        due = self._eager_frames is not None and self._quiet_frames >= self._eager_frames
        eager = self._armed and self._stopped and due
        self._armed &= not eager
        return eager


@dataclass(frozen=True)
class Scripted(Timer):
    """Commits at `stop_secs` of silence, and speculates at `eager_s`."""

    eager_s: float | None = None

    def build(self):
        return EagerTimer(self.stop_secs, self.eager_s)


def agent(stt=0.0, voice=0.0, change=0.0):
    return AgentSettings(Latency(stt, stt), Latency(voice, voice), change)


def play(
    lengths, commit_s, eager_s=None, *, silence_id="", analyzer=None, words=None, turn_starts_s=(), **settings
):
    """`lengths` alternates seconds of speech and silence. The first silence is the one that is scored."""
    speaking = [False] * VAD_LAG
    for position, seconds in enumerate(lengths):
        speaking += [position % 2 == 0] * round(seconds / FRAME_S)
    tape = VadTape([(VADState.SPEAKING if each else VADState.QUIET).value for each in speaking], 0.0)
    frames = [(count * FRAME_S, bytes(640)) for count in range(len(speaking))]
    configuration = Configuration(
        analyzer or Scripted("scripted", commit_s, eager_s), cpu_scale=0, **settings
    )
    with reusing_sessions():
        [events] = run_fast(
            Call(
                configuration, Clip(frames, 16000, [Cue(silence_id, lengths[0])], words, turn_starts_s), tape
            ).replay()
        )
    label, gap_s = ("incomplete", lengths[1]) if len(lengths) > 2 else ("complete", None)
    log = labelled(
        0, Silence(id="scripted", audio=None, t=lengths[0], label=label, gap_s=gap_s, group=""), events
    )
    return log, score_silence(log, configuration.llm.mean, configuration.miss_s)


def named(block, name):
    return [event for event in block.events if event["event"] == name]
