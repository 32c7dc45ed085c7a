"""Recordings as frames at their own rate. A file is read whole, or refused by name.

libsndfile reads plain WAV, FLAC and Ogg, to the very sample. It takes a header's word for the length, so
every other file goes to PyAV, which is slower to load.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile
from numpy.typing import NDArray

from scenarios.errors import ScenarioError

if TYPE_CHECKING:
    import av

MIN_RATE, MAX_RATE = 8_000, 192_000
MAX_HOURS = 100
SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".mp4", ".mov", ".aac", ".webm", ".weba"),
    *(".mka", ".mkv", ".amr", ".3gp", ".wma", ".aif", ".aiff", ".au", ".caf", ".w64"),
)
# Playlists, which name other files and addresses, are not among these.
_CONTAINERS = "wav,flac,ogg,mp3,mov,aac,matroska,amr,asf,aiff,au,caf,w64"
# A writer that can't go back to its header leaves a length near 2 or 4 GB there.
_UNKNOWN_LENGTH = 0x7FF00000
# Timestamps wander by this much. A larger step is time in which nothing was sent.
_JITTER_S = 0.019

Frames = NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False)
class Stream:
    """A recording's audio. `scale` brings it to a full scale of 1, and `comment` is a FLAC file's.

    There is one for each version of a file, so what was read from it can be remembered.
    """

    path: Path
    rate: int
    channels: int
    length: int
    plain: bool
    scale: float = 1.0
    comment: str = ""

    def read(self, start: int, count: int) -> Frames:
        """A row for each frame and a column for each channel; fewer rows at the end."""
        count = max(0, min(count, self.length - start))
        with _explained(self.path):
            frames = (_read_plain if self.plain else _decode)(self, start, count)
        if len(frames) < count - self.rate // 10:
            raise _unreadable(self.path, "part of it is damaged")
        return frames if self.scale == 1 else frames * np.float32(self.scale)


def open_stream(path: Path) -> Stream:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise ScenarioError(f"recording {str(path)!r} not found: correct the path or put the file there")
    if path.suffix.lower() == ".raw":
        raise ScenarioError(f"{path.name!r} has no header to give its format: save it as WAV")
    status = path.stat()
    if not status.st_size:
        raise ScenarioError(f"{path.name!r} is empty: export it again")
    with _explained(path):
        stream = _examine(path.absolute(), status.st_size, status.st_mtime_ns)
    if not MIN_RATE <= stream.rate <= MAX_RATE:
        raise ScenarioError(f"{path.name!r} is sampled at {stream.rate} Hz: use {MIN_RATE} to {MAX_RATE} Hz")
    if stream.length > MAX_HOURS * 3600 * stream.rate:
        raise ScenarioError(f"{path.name!r} claims to be over {MAX_HOURS} hours long: save it again as WAV")
    return stream


@lru_cache(maxsize=2**16)
def _examine(path: Path, *_version: int) -> Stream:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        plain = _is_plain(path, data)
    if not plain:
        return _rescaled(*_measure(path))
    with soundfile.SoundFile(os.fsencode(path)) as file:
        stream = Stream(path, file.samplerate, file.channels, file.frames, plain=True)
        if is_flac := file.format == "FLAC":
            stream = replace(stream, comment=file.comment)
        subtype = file.subtype
    # WebRTC recorders, which write Opus at 48 kHz, leave gaps that only the timestamps show.
    if subtype == "OPUS" and stream.rate == 48_000 and _has_gaps(path):
        return _measure(path)[0]
    # Its pages or chunks have shown any other file to be whole.
    if is_flac and not len(stream.read(max(0, stream.length - stream.rate), 1)):
        raise _cut_short(path)
    return _rescaled(stream, subtype in ("FLOAT", "DOUBLE"))


def _is_plain(path: Path, data: mmap.mmap) -> bool:
    if data[:4] == b"RIFF":
        return _is_plain_wav(path, data)
    if data[:4] == b"OggS":
        if data.find(b"OggS\0\2", 1) > 0:
            raise ScenarioError(f"{path.name!r} is several Ogg streams in one file: save it again as WAV")
        page = data.rfind(b"OggS\0")
        sizes = data[page + 27 : page + 27 + sum(data[page + 26 : page + 27])]
        if page + 27 + len(sizes) + sum(sizes) > len(data):
            raise _cut_short(path)
        return True
    # A FLAC file that was written to a pipe has a length of 0.
    return data[:4] == b"fLaC" and int.from_bytes(data[21:26]) % 2**36 > 0


def _is_plain_wav(path: Path, data: mmap.mmap) -> bool:
    """Whether its chunks account for the whole file, and hold PCM, float, A-law or mu-law."""
    at, plain = 12, False
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        past_end = at + 8 + size > len(data)
        if name == b"data" and past_end and size < _UNKNOWN_LENGTH:
            raise _cut_short(path)
        if past_end or name == b"RIFF" or not name.replace(b" ", b"").replace(b"_", b"").isalnum():
            return False
        if name == b"fmt ":
            plain = int.from_bytes(data[at + 8 : at + 10], "little") in (1, 3, 6, 7, 0xFFFE)
        at += 8 + size + size % 2
    return plain


def _rescaled(stream: Stream, is_float: bool) -> Stream:
    """Programs that turn 16-bit samples into floats often forget to divide them."""
    loud = sounding = 0
    for start in range(0, stream.length if is_float else 0, 2**20):
        frames = stream.read(start, 2**20)
        loud += int(np.count_nonzero((np.abs(frames) > 8) & np.isfinite(frames)))
        sounding += int(np.count_nonzero(frames))
    return replace(stream, scale=2**-15) if loud > sounding / 100 else stream


def _read_plain(stream: Stream, start: int, count: int) -> Frames:
    with soundfile.SoundFile(os.fsencode(stream.path)) as file:
        file.seek(min(start, stream.length))
        return file.read(count, dtype="float32", always_2d=True)


@contextmanager
def _open_audio(path: Path) -> Iterator[tuple["av.container.InputContainer", "av.AudioStream"]]:
    import av

    options = {"format_whitelist": _CONTAINERS, "ignore_length": "1"}
    try:
        with av.open(path, options=options) as container:
            if len(tracks := container.streams.audio) != 1:
                raise ScenarioError(f"{path.name!r} has {len(tracks)} audio tracks: save each as a file")
            if not tracks[0].codec_context:
                raise _unreadable(path, "unknown codec")
            yield container, tracks[0]
    except av.FFmpegError as error:
        raise _unreadable(path, error.strerror) from error


def _packet_times(path: Path) -> Iterator[tuple[float, float]]:
    with _open_audio(path) as (container, track):
        unit = float(track.time_base or 0)
        for packet in container.demux(track):
            if packet.pts is not None:
                yield packet.pts * unit, (packet.pts + (packet.duration or 0)) * unit


def _has_gaps(path: Path) -> bool:
    return any(start - end > _JITTER_S for (_, end), (start, _) in pairwise(_packet_times(path)))


def _measure(path: Path) -> tuple[Stream, bool]:
    """By its packets, and whether it holds floats. A length in the header can only show a cut."""
    end_s = max((end for _, end in _packet_times(path)), default=0.0)
    with _open_audio(path) as (container, track):
        length_s = max(0.0, end_s - _start_s(track))
        # A video's picture may outlast its sound.
        stated_s = 0 if container.streams.video else (container.duration or 0) / 1e6
        if track.duration:
            stated_s = float(track.duration * (track.time_base or 0))
        if _states_length(path, container.format.name):
            if stated_s > end_s + 1:
                raise _cut_short(path)
            # The encoder filled up its last packets.
            length_s = stated_s if 0 < length_s - stated_s < 0.2 else length_s
        codec = track.codec_context
        stream = Stream(path, codec.rate, codec.channels, round(length_s * codec.rate), plain=False)
        return stream, codec.name.startswith("pcm_f")


def _states_length(path: Path, container: str) -> bool:
    """For the others, PyAV guesses a length from the size of the file."""
    if container != "mp3":
        return container.startswith(("mov", "aiff", "flac", "matroska"))
    with path.open("rb") as file:
        header = file.read(10)
        if header.startswith(b"ID3"):
            file.seek(10 + sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:]))))
        return bool(re.search(b"Xing|Info|VBRI", file.read(50)))


def _decode(stream: Stream, start: int, count: int) -> Frames:
    """Each frame goes where its timestamp puts it, so a gap or a damaged packet is silence."""
    frames = np.zeros((count, stream.channels), np.float32)
    with _open_audio(stream.path) as (container, track):
        zero_s, at = _start_s(track), None
        if start:
            container.seek(int((zero_s + start / stream.rate) / (track.time_base or 1)), stream=track)
        for frame in _converted(container, track):
            timed = (at or 0) if frame.time is None else round((frame.time - zero_s) * stream.rate)
            at = timed if at is None or abs(timed - at) > _JITTER_S * stream.rate else at
            if at >= start + count:
                break
            part = frame.to_ndarray().reshape(-1, stream.channels)[max(0, start - at) : start + count - at]
            frames[max(0, at - start) :][: len(part)] = part
            at += frame.samples
    return frames


def _converted(
    container: "av.container.InputContainer", track: "av.AudioStream"
) -> Iterator["av.AudioFrame"]:
    """Floats at the track's first rate and layout, which joined files may change."""
    import av

    wanted, form = ("flt", track.codec_context.layout, track.codec_context.rate), None
    for packet in container.demux(track):
        with suppress(av.InvalidDataError):  # Such as the tags between joined MP3s.
            for frame in packet.decode():
                if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                    resampler = av.AudioResampler(*wanted)
                yield from resampler.resample(frame)


def _start_s(track: "av.AudioStream") -> float:
    return float((track.start_time or 0) * (track.time_base or 0))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise _unreadable(path, error.error_string.rstrip(".")) from error
    except OSError as error:
        raise _unreadable(path, error.strerror) from error


def _unreadable(path: Path, reason: str | None) -> ScenarioError:
    return ScenarioError(f"can't read {path.name!r} ({reason}): export it again, as WAV if you can")


def _cut_short(path: Path) -> ScenarioError:
    return ScenarioError(f"{path.name!r} is cut short: copy or export it again")
