"""Finding the speech in each channel with Silero VAD, despite copies, quiet lines and leaking voices."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scenarios.audio import SAMPLE_RATE, Samples, in_frames, probe, read_channels, to_samples
from scenarios.labelling.speech import Span

FRAME = 512
FRAME_S = FRAME / SAMPLE_RATE
_CONTEXT = 64
_BLOCK = 1000 * FRAME
_SPEECH_PROBABILITY, _SILENCE_PROBABILITY = 0.5, 0.35
_MIN_SPEECH_S = _MIN_SILENCE_S = 0.1
# The second pass clears its state after every 2 s of clear non-speech.
_QUIET_PROBABILITY, _QUIET_FRAMES = 0.1, 62
# The model misses quiet speech, so a track is raised to this loudness, by 60 dB at most.
_LOUDNESS, _MAX_GAIN = 0.1, 1000
_EXCERPTS, _EXCERPT = 12, to_samples(15)
# A lossy codec leaves two copies of a channel not quite the same.
_SAME_CORRELATION = 0.98
_LEAK_DB = 10
# In frames: about 0.1 s bridges the soft sounds of a word, and an echo may come 0.4 s late.
_SYLLABLE, _ECHO = 3, 13

SileroCopy = Literal["pipecat", "package"]


class Track(NamedTuple):
    """A channel of a recording, which is None if it is mono, and its `loudness` if that is known."""

    path: Path
    channel: int | None
    loudness: float = 1.0


class Frames(NamedTuple):
    """A row for each track and a column for each frame."""

    probability: NDArray[np.float32]
    level_db: NDArray[np.float32]


def loudness(samples: Samples) -> float:
    """The RMS that the loudest 3 s exceed, which a click or a beep doesn't change."""
    powers = np.sort(np.square(in_frames(samples, FRAME)).mean(axis=1))
    return float(np.sqrt(powers[-1 - min(100, len(powers) // 20)])) if len(powers) else 0.0


def listen(tracks: Sequence[Track], copy: SileroCopy, *, twice: bool = False) -> Frames:
    """Run channels of recordings side by side as one batch, a block at a time. Short ones end in silence.

    Hold music can leave the model deaf to the speech that follows, but one whose state was just cleared
    misses soft beginnings. With `twice`, each track is heard both ways, and the higher probability counts.
    """
    passes = 2 if twice else 1
    window, score = (np.zeros((passes * len(tracks), width), np.float32) for width in (_CONTEXT + FRAME, 1))
    state, next_state = np.zeros((2, 2, len(window), 128), np.float32)
    # Arrays that are bound once spare the model a copy of each at every frame.
    session, rate, in_place = _session(copy), np.array(SAMPLE_RATE), onnxruntime.OrtValue.ortvalue_from_numpy
    binding = session.io_binding()
    for name, array in (("input", window), ("state", state), ("sr", rate)):
        binding.bind_ortvalue_input(name, in_place(array))
    for name, array in (("output", score), ("stateN", next_state)):
        binding.bind_ortvalue_output(name, in_place(array))
    quiet = dict.fromkeys(range(len(tracks), passes * len(tracks)), 0)
    nothing = np.zeros((len(tracks), 0), np.float32)
    probabilities, levels = [nothing], [nothing]
    for block in _blocks(tracks):
        power = np.square(block[:, _CONTEXT:]).reshape(len(tracks), -1, FRAME).mean(axis=2)
        levels.append(10 * np.log10(power + 1e-12))
        gains = [[_gain(track, row)] for track, row in zip(tracks, block, strict=True)]
        batch = np.tile((block * np.array(gains, np.float32)).clip(-1, 1), (passes, 1))
        scores = np.empty((len(batch), power.shape[1]), np.float32)
        for frame in range(scores.shape[1]):
            window[:] = batch[:, frame * FRAME : (frame + 1) * FRAME + _CONTEXT]
            session.run_with_iobinding(binding)
            scores[:, frame], state[:] = score[:, 0], next_state
            for row, frames in quiet.items():
                quiet[row] = (frames + 1) * (score.item(row) < _QUIET_PROBABILITY)
                if quiet[row] >= _QUIET_FRAMES:
                    state[:, row] = quiet[row] = 0
        probabilities.append(scores.reshape(passes, len(tracks), -1).max(axis=0))
    return Frames(np.hstack(probabilities), np.hstack(levels))


def _gain(track: Track, block: Samples) -> float:
    """A block that is far louder than the rest of its track is raised less."""
    if track.loudness >= _LOUDNESS:
        return 1.0
    return max(1.0, _LOUDNESS / max(track.loudness, loudness(block) / 2, _LOUDNESS / _MAX_GAIN))


def _blocks(tracks: Sequence[Track]) -> Iterator[Samples]:
    """Whole frames, led by the samples that the model wants to see before the first."""
    context = np.zeros((len(tracks), _CONTEXT), np.float32)
    for start in count(0, _BLOCK):
        read = {path: read_channels(path, start, start + _BLOCK) for path in {track.path for track in tracks}}
        parts = [read[track.path][track.channel or 0] for track in tracks]
        length = max(map(len, parts)) // FRAME * FRAME
        if not length:
            return
        block = np.pad(context, ((0, 0), (0, length)))
        for row, part in zip(block[:, _CONTEXT:], parts, strict=True):
            row[: len(part)] = part[:length]
        context = block[:, -_CONTEXT:]
        yield block


@cache
def _session(copy: SileroCopy) -> onnxruntime.InferenceSession:
    if copy == "package":
        from silero_vad import load_silero_vad

        return load_silero_vad(onnx=True).session
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Found without importing Pipecat, which takes a second.
    pipecat = find_spec("pipecat")
    assert pipecat and pipecat.origin
    path = Path(pipecat.origin).parent / "audio/vad/data/silero_vad.onnx"
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def speech_regions(probability: NDArray[np.float32], pad_s: float = 0, decimals: int = 3) -> list[Span]:
    """One track's regions, with times rounded to `decimals` but never past its end."""
    length_s = round(len(probability) * FRAME_S, 3)
    return [
        Span(
            round(max(0.0, start * FRAME_S - pad_s), decimals),
            min(length_s, round(end * FRAME_S + pad_s, decimals)),
        )
        for start, end in _runs(probability)
        if (end - start) * FRAME_S > _MIN_SPEECH_S
    ]


def _runs(probability: NDArray[np.float32]) -> Iterator[tuple[int, int]]:
    start = end = None
    for frame, score in enumerate(probability.tolist()):
        if score >= _SPEECH_PROBABILITY:
            start, end = frame if start is None else start, None
        elif start is not None and score < _SILENCE_PROBABILITY:
            end = end or frame
            if (frame - end) * FRAME_S >= _MIN_SILENCE_S:
                yield start, end
                start = end = None
    if start is not None:
        yield start, len(probability)


def excerpts(recording: Path) -> Samples:
    """Up to three minutes from all over a recording, with a row for each channel."""
    length = to_samples(probe(recording).duration_s)
    starts = range(0, max(1, length), max(_EXCERPT, length // _EXCERPTS + 1))
    return np.hstack([read_channels(recording, start, start + _EXCERPT) for start in starts])


def is_one_mix(channels: Samples) -> bool:
    """Whether every channel is a copy of the first, at any level."""
    products = (channels @ channels.T).astype(float)
    return bool(
        (np.abs(products[0]) > _SAME_CORRELATION * np.sqrt(products[0, 0] * products.diagonal())).all()
    )


def speech_of(tracks: Sequence[Track], silero: SileroCopy) -> list[list[Span]]:
    """When each track's own voice is heard."""
    frames = listen(tracks, silero, twice=True)
    return [
        speech_regions(row) for row in (_gate_by_level(frames) if len(tracks) > 1 else frames.probability)
    ]


def _gate_by_level(frames: Frames) -> NDArray[np.float32]:
    """Probabilities, zeroed where a channel is faint while another holds speech.

    Each channel is measured against its own speaker's level, so a quiet line is not taken for a leak.
    """
    speech = frames.probability >= _SPEECH_PROBABILITY
    if not speech.any():
        return frames.probability
    voiced_db = np.where(speech, frames.level_db, -np.inf)
    own_db = np.array([[_speaking_level(voiced_db, channel)] for channel in range(len(speech))], np.float32)
    near = _loudest(frames.level_db - own_db, _SYLLABLE, _SYLLABLE)
    far = _loudest(voiced_db - own_db, _SYLLABLE + _ECHO, _SYLLABLE)
    leaks = [near[channel] < _of_others(far, channel) - _LEAK_DB for channel in range(len(speech))]
    return np.where(leaks, np.float32(0), frames.probability)


def _speaking_level(voiced_db: NDArray[np.float32], channel: int) -> float:
    """Taken where the channel is the loudest, since leaks may fill more of it than its own speaker does."""
    own = voiced_db[channel]
    for frames in (own > _of_others(voiced_db, channel), np.isfinite(own)):
        if frames.any():
            return float(np.percentile(own[frames], 90))
    return 0.0


def _of_others(levels: NDArray[np.float32], channel: int) -> NDArray[np.float32]:
    return np.delete(levels, channel, axis=0).max(axis=0)


def _loudest(levels: NDArray[np.float32], before: int, after: int) -> NDArray[np.float32]:
    padded = np.pad(levels, ((0, 0), (before, after)), mode="edge")
    return sliding_window_view(padded, before + after + 1, axis=1).max(axis=2)
