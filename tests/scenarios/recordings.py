"""Small recordings for tests."""

import av
import numpy as np
import soundfile
import soxr

RATE = 16_000
CODECS = {"m4a": "aac", "webm": "libopus", "ogg": "libopus", "mp3": "libmp3lame"}


def record(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, samples, rate=48_000, unsent=(0, 0), **options):
    """As FFmpeg writes it, at a varying bit rate, and without the packets of the `unsent` seconds."""
    columns = soxr.resample(samples.astype(np.float32).reshape(len(samples), -1), RATE, rate)
    layout = "mono" if columns.shape[1] == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(columns.reshape(1, -1), "flt", layout)
    frame.rate, frame.pts = rate, 0
    with av.open(str(path), "w", options=options) as container:
        varying = {"abr": "1"} if path.suffix == ".mp3" else {}
        track = container.add_stream(CODECS[path.suffix[1:]], rate, varying, layout=layout)
        packets = track.encode(frame) + track.encode(None)
        container.mux([packet for packet in packets if not unsent[0] < packet.pts / rate < unsent[1]])
    return path


def talk(seconds, *spans, rate=RATE, speech=0.2, floor=0.001):
    """Faint noise, with a tone standing in for speech over each (start, end)."""
    time = np.arange(round(seconds * rate)) / rate
    samples = np.random.default_rng(0).normal(0, floor, len(time))
    for start, end in spans:
        samples += ((start <= time) & (time < end)) * speech * np.sin(2 * np.pi * 313 * time)
    return samples
