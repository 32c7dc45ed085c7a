"""Encoder windows cut from recorded audio, the same as the live analyzer would take."""

from collections.abc import Iterable, Iterator

from analyzers.features import LogMelStream, Snapshot
from analyzers.stream import pcm_to_floats
from scenarios.window import Window

# Where the encoder's window ends, in samples; the silence length there; whether the user is speaking.
Moment = tuple[int, float, bool]


def moment_in_silence(window: Window, tau: float) -> Moment:
    """`tau` seconds after the labelled end of speech."""
    return window.offset + round(tau * window.sample_rate), tau, False


def snapshots(window: Window, moments: Iterable[Moment]) -> Iterator[Snapshot]:
    """One snapshot for each moment, which must come in order of position. The audio is transformed once."""
    stream, streamed = LogMelStream(), 0
    for position, tau, speaking in moments:
        if not streamed <= position <= len(window.samples):
            raise ValueError(f"position {position} is out of order or outside the window")
        stream.append(pcm_to_floats(window.samples[streamed:position].tobytes()))
        streamed = position
        yield stream.snapshot(tau, speaking)
