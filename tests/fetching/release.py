"""Stand-ins for what the two hosts hold."""

import hashlib
import io
import struct

import numpy as np
import soundfile

from analyzers.published import REPO

HEADER = "meeting,speaker,channel,t,label,gap_s,b_onset_s,a_turn_s\n"
# In recordings of 30 s: windows that overlap, that lie apart, and that each end of the file cuts short.
ROWS = """\
EN2002a,C,2,4.100,incomplete,0.300,3.570,2.700
EN2002a,C,2,10.300,complete,2.900,0.170,5.300
EN2002a,C,2,28.900,incomplete,0.600,,2.200
ES2004a,A,0,12.700,complete,,1.400,3.000
ES2004a,A,0,14.000,incomplete,1.600,52.380,3.000
ES2004a,B,1,17.900,complete,,0.020,1.000
"""
HEADSETS = [("EN2002a", 2), ("ES2004a", 0), ("ES2004a", 1)]


def headset_path(meeting, headset):
    return f"/{meeting}/audio/{meeting}.Headset-{headset}.wav"


def noise(seconds, seed=0, channels=1):
    return np.random.default_rng(seed).integers(-3000, 3000, (int(seconds * 16000), channels), np.int16)


def wav(samples, before=b"", after=b"", rate=16000):
    """`before` and `after` go in chunks on either side of the samples."""
    plain = io.BytesIO()
    soundfile.write(plain, samples, rate, format="WAV", subtype="PCM_16")
    start, _, rest = plain.getvalue()[8:].partition(b"data")
    body = start + _chunk(before) + b"data" + rest + _chunk(after)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def _chunk(content):
    return content and b"JUNK" + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def publish(hub, files, listed=None):
    """Commit the files, with a `SHA256SUMS` of them or of other content. Returns the commit."""
    sums = "".join(f"{sha256(data)}  {name}\n" for name, data in (listed or files).items())
    return hub.commit(REPO, files | {"SHA256SUMS": sums.encode()})
